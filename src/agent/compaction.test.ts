import { expect, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { collect, scratchStore } from '../../test/support/stores.js';
import { estimatePromptTokens } from '../models/model.js';

const scripted = await scriptedAgents();

const isForSummary = (messages) => messages[0].content.startsWith('<record>');
const textOf = (messages) => messages.map(({ content }) => content).join('\n');
const tooLong = () => Object.assign(new Error('prompt is too long'), { statusCode: 400 });

/** A model that answers with `reply`, and whose summaries keep the rules that it is shown. */
function summariser(reply, { contextTokens = Infinity, summary = undefined } = {}) {
  return Array(400).fill((messages) => {
    if (estimatePromptTokens(messages) > contextTokens) return tooLong();
    if (!isForSummary(messages)) return reply(messages);
    return summary ?? `Rules: ${[...new Set(textOf(messages).match(/RULE-\w+/g))].join(', ')}`;
  });
}

async function chat(agent, turns: number, options = {}) {
  const events = [];
  for (let turn = 0; turn < turns; turn++) {
    const task = `Question ${turn}. ${turn === 3 ? 'RULE-later ' : ''}${'Detail. '.repeat(100)}`;
    events.push(...(await collect(agent.stream(task, { conversation: 'c', ...options }))));
  }
  return events;
}

test('a long conversation keeps its rules, files and variables, within its budget', async () => {
  const store = await scratchStore();
  const replies = summariser(() => 'Words. '.repeat(100));
  const options = { calling: 'tool', maxHistoryTokens: 2000, store } as const;
  const first = scripted(
    [{ calls: ['rates = {}\nopen("made.txt", "w").close()'] }, 'Noted.'],
    options,
  );
  await first.agent.run('RULE-first', {
    conversation: 'c',
    files: [{ name: 'q3.csv', data: 'a' }],
  });
  const { agent, model } = scripted(replies, options);
  const events = await chat(agent, 25);

  const last = model.requests.at(-1);
  expect(textOf(last)).toMatch(/Rules: RULE-first, RULE-later/);
  expect(textOf(last)).toMatch(
    /Files in the working folder: .*made\.txt.*\nVariables.*rates \(dict\)/,
  );
  expect(textOf(last)).toContain('"q3.csv"');
  expect(textOf(last)).toContain('Question 23.');
  expect(Math.max(...model.requests.map(estimatePromptTokens))).toBeLessThan(3000);

  const summaries = events.filter(({ type }) => type === 'summary');
  expect(summaries.length).toBeLessThan(12);
  const { runId, usage } = summaries[0];
  const ofRun = events.filter((event) => event.runId === runId);
  const reply = ofRun.find(({ type }) => type === 'reply');
  expect(ofRun.at(-1).result.usage.totalTokens).toBe(usage.totalTokens + reply.usage.totalTokens);
  expect((await store.getEvents(runId)).map(({ type }) => type)).toContain('summary');
});

test('one long task is summarised too, and keeps its task and its latest output', async () => {
  let step = 0;
  const reply = () => (++step < 12 ? { calls: [`print("step${step}", "x" * 1500)`] } : 'Done.');
  const { agent, model } = scripted(summariser(reply), { calling: 'tool', maxHistoryTokens: 1500 });
  expect(await agent.run('RULE-own: work.')).toMatchObject({ answer: 'Done.', steps: 12 });

  const asked = model.requests.filter((messages) => !isForSummary(messages)).map(textOf);
  expect(asked.length).toBeLessThan(model.requests.length);
  for (const [index, text] of asked.entries()) {
    expect(text).toContain('RULE-own: work.');
    if (index > 0) expect(text).toContain(`step${index} ${'x'.repeat(1500)}`);
  }
});

test('a context that turns out to be small is summarised to fit', async () => {
  const replies = summariser(() => 'Words. '.repeat(100), { contextTokens: 2500 });
  const { agent, model } = scripted(replies, { calling: 'tool' });
  await chat(agent, 14);
  expect(textOf(model.requests.at(-1))).toMatch(/Rules: RULE-later.*Question 13/s);
});

test('a task that is itself too long fails with no summary made', async () => {
  const replies = summariser(() => 'Fine.', { contextTokens: 2500 });
  const { agent, model } = scripted(replies, { calling: 'tool' });
  await chat(agent, 2);
  const running = agent.run('Long. '.repeat(5000), { conversation: 'c' });
  await expect(running).rejects.toMatchObject({ code: 'model-context' });
  expect(model.requests.filter(isForSummary)).toEqual([]);
  expect((await agent.run('And now?', { conversation: 'c' })).answer).toBe('Fine.');
});

test('a summary that comes back empty loses neither the start nor the end', async () => {
  const replies = summariser(() => python('final_answer(1)'), { summary: '' });
  const { agent, model } = scripted(replies, { maxHistoryTokens: 1000 });
  await chat(agent, 12);
  expect(textOf(model.requests.at(-1))).toMatch(/Question 0\..*Question 10\./s);
});

test('a rewind to before a summary has the turns as they were', async () => {
  const replies = summariser(() => 'Words.');
  const { agent, model } = scripted(replies, { calling: 'tool', maxHistoryTokens: 1000 });
  const [{ runId }] = await chat(agent, 8);
  await agent.run('Again.', { conversation: 'c', from: { runId } });
  expect(textOf(model.requests.at(-1))).not.toMatch(/summary|Question 1/);
});

test("a summary's tokens count against the budget", async () => {
  const options = { calling: 'tool', maxHistoryTokens: 1000, budget: { tokens: 500 } } as const;
  const { agent } = scripted(
    summariser(() => 'Words.'),
    options,
  );
  const events = await chat(agent, 6);
  const after = events[events.findIndex(({ type }) => type === 'summary') + 1];
  expect(after).toMatchObject({ type: 'run-end', result: { status: 'budget' } });
});

test('a picture that was just made is shown, though a summary comes between', async () => {
  let step = 0;
  const plot = () => `open("p${step}.png", "wb").write(bytes.fromhex("89504e470${step}"))`;
  const reply = () => (++step < 7 ? { calls: [plot()] } : 'Done.');
  const { agent, model } = scripted(summariser(reply), { calling: 'tool', maxHistoryTokens: 2000 });
  await agent.run('Plot.');
  const shown = model.requests
    .flat()
    .flatMap(({ images = [] }) => images.map(({ data }) => data[4]));
  expect([model.requests.some(isForSummary), new Set(shown).size]).toEqual([true, 6]);
});

test('a rule in the middle of a long message reaches the summary', async () => {
  const replies = summariser(() => 'Words.');
  const { agent, model } = scripted(replies, { calling: 'tool', maxHistoryTokens: 1000 });
  await agent.run(`${'Before. '.repeat(700)}RULE-middle ${'After. '.repeat(900)}`, {
    conversation: 'c',
  });
  await agent.run('Next.', { conversation: 'c' });
  expect(textOf(model.requests.at(-1))).toContain('Rules: RULE-middle');
});
