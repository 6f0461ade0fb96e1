import fc from 'fast-check';
import { expect, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { createMemory } from '../index.js';
import { estimateTokens } from '../models/tokens.js';
import { fitHistory } from './conversations.js';

const scripted = await scriptedAgents({});
const chat = { conversation: 'c' };

test('history and files outlive a restart, and the model is told what did not', async () => {
  const store = await scratchStore();
  const first = scripted(
    [python('x = 1\nopen("out", "w").write("o")\nfinal_answer(x)'), python('final_answer(x)')],
    { store },
  );
  await first.agent.run('First.', { ...chat, files: [{ name: 'in', data: 'i' }] });
  await first.agent.run('Second.', chat);
  expect(first.told(1)).toMatch(/variables and files from before are still there.*Second\./s);

  const check = python('final_answer(["x" in globals(), open("in").read() + open("out").read()])');
  for (const task of ['Third.', 'Fourth.']) {
    const { agent, model, told } = scripted([check], { store: await scratchStore(store.path) });
    expect((await agent.run(task, chat)).answer).toEqual([false, 'io']);
    expect(JSON.stringify(model.requests[0])).toMatch(/First\..*You answered: 1.*Second\./);
    expect(told(0)).toMatch(/are lost\. These files are still there: "in", "out"/);
  }
});

test("another agent's turn, or clearing the memory, ends the variables", async () => {
  const memory = createMemory();
  const has = python('final_answer("x" in globals())');
  const { agent, model } = scripted([python('x = 1\nfinal_answer(0)'), has, has], { memory });
  await agent.run('One.', chat);
  await scripted([has], { memory }).agent.run('Two.', chat);
  expect((await agent.run('Three.', chat)).answer).toBe(false);

  await memory.clear('c');
  await agent.run('Four.', chat);
  expect(model.requests[2]).toHaveLength(2);
});

test("a paused turn resumes with an earlier turn's variables, after a restart too", async () => {
  const store = await scratchStore();
  const { tools, made } = shopTools();
  const first = scripted(
    [
      python('import random\nn = quote(random.random())\nfinal_answer(0)'),
      python('paid = pay(n)\nfinal_answer(1)'),
    ],
    { tools, store },
  );
  await first.agent.run('Quote.', chat);
  const paused = await first.agent.run('Pay.', chat);

  const { agent } = scripted([python('final_answer(round(paid - n))')], {
    tools,
    store: await scratchStore(store.path),
  });
  expect((await agent.resume(paused.runId, deciding(paused))).answer).toBe(1);
  expect((await agent.run('How much more?', chat)).answer).toBe(1);
  expect(made).toHaveLength(2);
  expect((await store.memory.load('c')).map(({ entries }) => entries.at(-1)?.text)).toEqual(
    [0, 1, 1].map((answer) => `You answered: ${answer}`),
  );
});

test.each([
  ['used the clock', 'import time\ntotal = 0\nfinal_answer(time.time_ns())', false],
  ['was deleted', 'total = 0\nfinal_answer(0)', true],
])(
  'if an earlier turn %s, the approved call is made, and no stale value is used',
  async (_, second, deletes) => {
    const { tools, made } = shopTools();
    const store = await scratchStore();
    const cells = [
      'total = 10\nfinal_answer(0)',
      second,
      'pay(1)\nquote(total)',
      'final_answer(0)',
    ];
    const { agent, model } = scripted(cells.map(python), { tools, store });
    await agent.run('One.', chat);
    const { runId } = await agent.run('Two.', chat);
    const paused = await agent.run('Three.', chat);
    if (deletes) await store.deleteRun(runId);

    await agent.resume(paused.runId, deciding(paused));
    expect(made).toEqual(['pay 1']);
    expect(JSON.stringify(model.requests[3])).toMatch(/earlier tasks are lost.*NameError/);
  },
);

test('a file that was moved away does not come back after a restart', async () => {
  const store = await scratchStore();
  const cells = ['open("a", "w").close()', 'import os\nos.rename("a", "b")\nfinal_answer(0)'];
  await scripted(cells.map(python), { store }).agent.run('One.', chat);
  const { agent } = scripted([python('import os\nfinal_answer(os.listdir())')], { store });
  expect((await agent.run('Two.', chat)).answer).toEqual(['b']);
});

test('earlier turns fit their budget, newest first, and each begins with its task', () => {
  const turn = fc.array(fc.nat(3000), { minLength: 1, maxLength: 5 });
  const property = fc.property(fc.array(turn, { maxLength: 12 }), fc.nat(4000), (sizes, budget) => {
    const turns = sizes.map((each, number) => ({
      runId: String(number),
      entries: each.map((size, index) => ({
        kind: index ? ('reply' as const) : ('task' as const),
        text: `${number} ${'x'.repeat(size)}`,
      })),
    }));
    const kept = fitHistory(turns, budget);
    const tasks = kept.filter(({ kind }) => kind === 'task').map(({ text }) => text.split(' ')[0]);
    expect(kept.reduce((sum, { text }) => sum + estimateTokens(text), 0)).toBeLessThanOrEqual(
      budget,
    );
    expect(tasks).toEqual(turns.slice(turns.length - tasks.length).map(({ runId }) => runId));
    expect(kept[0]?.kind ?? 'task').toBe('task');
    expect(fitHistory(turns, 1e9)).toEqual(turns.flatMap(({ entries }) => entries));
  });
  fc.assert(property, { seed: 6 });
});

test('maxHistoryTokens bounds what the model is shown', async () => {
  const replies = Array(3).fill(python('final_answer(0)'));
  const { agent, model } = scripted(replies, { maxHistoryTokens: 200 });
  for (const task of ['Old', 'Recent', 'Now'])
    await agent.run(`${task} ${'word '.repeat(90)}`, chat);
  expect(JSON.stringify(model.requests[2]).match(/Old|Recent|Now/g)).toEqual(['Recent', 'Now']);
});
