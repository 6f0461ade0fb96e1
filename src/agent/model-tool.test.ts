import { expect, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { modelTool } from '../index.js';
import { scriptedModel } from '../testing.js';

const scripted = await scriptedAgents();

const LABEL = '{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}';
const askAll = (count: number) =>
  `import asyncio\nrows = await asyncio.gather(*(ask_model.aio(f"Row {n}", ${LABEL}) for n in range(${count})))`;

test('a thousand rows are asked about a few at a time, and every token is counted', async () => {
  let [open, most] = [0, 0];
  const label = async ([{ content }]) => {
    most = Math.max(most, ++open);
    await new Promise(setImmediate);
    open--;
    return `\`\`\`json\n{"n": ${/\d+/.exec(content)}}\n\`\`\``;
  };
  const store = await scratchStore();
  const tools = [modelTool({ model: scriptedModel(Array(1000).fill(label)), concurrency: 5 })];
  const code = `${askAll(1000)}\nfinal_answer([row["n"] for row in rows] == list(range(1000)))`;
  const { answer, usage } = await scripted([python(code)], { tools, store }).agent.run('Go.', {
    runId: 'r',
  });

  const spent = (await store.getEvents('r')).filter((event) => event.usage);
  expect([answer, spent.length, most > 1 && most <= 5]).toEqual([true, 1001, true]);
  expect(usage.totalTokens).toBe(spent.reduce((sum, event) => sum + event.usage.totalTokens, 0));
});

test("the run's budget stops the calls that still wait", async () => {
  const model = scriptedModel(Array(500).fill('{"n": 1}'));
  const options = { tools: [modelTool({ model })], budget: { tokens: 2000 } };
  const { status, usage } = await scripted([python(askAll(500))], options).agent.run('Go.');
  expect(status).toBe('budget');
  expect(usage.totalTokens).toBeLessThan(2500);
});

test('a run that is resumed in a new agent neither asks again nor forgets the tokens', async () => {
  const model = scriptedModel(['Sunny.']);
  const options = { tools: [modelTool({ model }), shopTools().pay], store: await scratchStore() };
  const first = scripted(
    [python('mood = ask_model("Mood?")\npay(1)\nfinal_answer(mood)')],
    options,
  );
  const paused = await first.agent.run('Go.', { runId: 'r' });
  await first.agent.close();

  const result = await scripted([], options).agent.resume('r', deciding(paused));
  expect(result).toMatchObject({ answer: 'Sunny.', usage: paused.usage });
  model.assertDone();
});

test.each([
  [['Four.', '{"n": "4"}', '{"n": 4}'], LABEL, { n: 4 }],
  [['90210'], '{"type": "string"}', '90210'],
  [['<reasoning>Why.</reasoning>'], 'None', '<reasoning>Why.</reasoning>'],
  [['positive'], '{"enum": ["positive", "negative"]}', 'positive'],
  [['No.', 'No.', 'No.'], LABEL, expect.stringContaining('did not match the schema')],
  [[{ text: 'Half', finish: 'length' }], 'None', expect.stringContaining('cut off')],
  [[`${'a'.repeat(60)}!`], '{"pattern": "^(a+)+$"}', expect.stringContaining('too long to check')],
  [[], '{"$ref": "#/nowhere"}', expect.stringContaining('points to nothing')],
])('the replies %j to the schema %s give %j', async (replies, schema, expected) => {
  const model = scriptedModel(replies);
  const code = `try: value = ask_model("Well?", ${schema})\nexcept ToolError as error: value = str(error)\nfinal_answer(value)`;
  const { agent } = scripted([python(code)], { tools: [modelTool({ model })] });
  expect((await agent.run('Go.')).answer).toEqual(expected);
  model.assertDone();
});
