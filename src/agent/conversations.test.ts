import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { createMemory, type Memory, tool } from '../index.js';

const scripted = await scriptedAgents({});
const chat = { conversation: 'c' };

const set = (n: number) => python(`n = ${n}\nopen("n", "w").write("${n}")\nprint("set ${n}")`);
const DONE = python('final_answer(0)');
const LOOK = python('final_answer([n, int(open("n").read())])');

test('history, variables and files outlive a restart', async () => {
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
    expect((await agent.run(task, chat)).answer).toEqual([true, 'io']);
    expect(JSON.stringify(model.requests[0])).toMatch(/First\..*You answered: 1.*Second\./);
    expect(told(0)).toMatch(/variables and files from before are still there/);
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

test('resuming an older turn leaves the conversation its variables', async () => {
  const { tools } = shopTools();
  const cells = [
    'n = 1\npay(1)\nn = 9\nfinal_answer(n)',
    'n += 1\nfinal_answer(n)',
    'final_answer(n)',
  ];
  const { agent, model } = scripted(cells.map(python), { tools, store: await scratchStore() });
  const paused = await agent.run('One.', chat);
  expect((await agent.run('Two.', chat)).answer).toBe(2);
  expect((await agent.resume(paused.runId, deciding(paused))).answer).toBe(9);
  expect((await agent.run('Three.', chat)).answer).toBe(2);
  expect(JSON.stringify(model.requests[2])).toMatch(/answered: 9.*not in yours.*Two\./);
});

test('an aborted turn leaves its finished cells, its files and its kernel to the next', async () => {
  const stop = new AbortController();
  const tools = [
    tool({ name: 'halt', description: '', execute: () => new Promise(() => stop.abort()) }),
  ];
  const cells = [
    'lazy = (n for n in [7])',
    'open("half", "w").close()\nhalt()',
    'import os\nfinal_answer([next(lazy), os.listdir()])',
  ];
  const { agent, told } = scripted(cells.map(python), { tools });
  await expect(agent.run('One.', { ...chat, signal: stop.signal })).rejects.toThrow();
  expect((await agent.run('Two.', chat)).answer).toEqual([7, ['half']]);
  expect(told(2)).toMatch(/stopped before its end/);
});

test('an upload lasts though its turn ran no code', async () => {
  const store = await scratchStore();
  const files = [{ name: 'in', data: 'i' }];
  await scripted(['Hm.', 'Noted.'], { store }).agent.run('Keep this.', { ...chat, files });
  const { agent } = scripted([python('final_answer(open("in").read())')], { store });
  expect((await agent.run('Read it.', chat)).answer).toBe('i');
});

describe('a kernel between turns', () => {
  const MAKE = python('n = 1\nlazy = (n for _ in [0])\nopen("n", "w").write("1")\nfinal_answer(0)');

  test.each([
    ['its time is up', { afterMs: 1 }],
    ['others need the memory', { memoryMb: 1 }],
  ])('sleeps when %s, and wakes with no store', async (_, limits) => {
    const { agent, told } = scripted([MAKE, DONE, LOOK], { sleep: limits });
    await agent.run('One.', chat);
    await agent.run('Other.', { conversation: 'other' });
    await sleep(20);
    expect((await agent.run('Two.', chat)).answer).toEqual([1, 1]);
    expect(told(2)).toMatch(/could not be brought back.*- lazy: .*Two\./s);
  });

  const local = { sandbox: { backend: 'local' } } as const;

  test.each(['os.getpid()', 'os.getppid()'])('wakes after %s was killed', async (which) => {
    const { agent, told } = scripted(
      [MAKE, python(`import os\nfinal_answer(${which})`), LOOK],
      local,
    );
    await agent.run('One.', chat);
    const pid = Number((await agent.run('Which?', chat)).answer);
    process.kill(pid, 'SIGKILL');
    expect((await agent.run('Two.', chat)).answer).toEqual([1, 1]);
    expect(told(2)).toContain('- lazy: ');
  });

  test('lets no process run, until the next', async () => {
    const start =
      'import subprocess, time\nchild = subprocess.Popen("while :; do date +%s%N >> log; sleep 0.01; done", shell=True)\ntime.sleep(0.1)\nfinal_answer(0)';
    const look =
      'time.sleep(0.2)\ntimes = [int(line) for line in open("log")]\nfinal_answer(max(b - a for a, b in zip(times, times[1:])) / 1e6)';
    const { agent } = scripted([start, look].map(python), local);
    await agent.run('One.', chat);
    await sleep(1500);
    expect((await agent.run('Two.', chat)).answer).toBeGreaterThan(1000);
  });
});

describe.each(['a store', 'no store', 'a memory with no replace'])('`from`, with %s', (form) => {
  async function threeTurns(more: string[]) {
    const { replace: _, ...memory }: Memory = createMemory();
    const options =
      form === 'no store'
        ? {}
        : { store: await scratchStore(), ...(form !== 'a store' && { memory }) };
    const made = scripted([set(1), set(2), DONE, set(3), DONE, set(4), DONE, ...more], options);
    for (const runId of ['first', 'second', 'third'])
      await made.agent.run(`The ${runId}.`, { ...chat, runId });
    const seen = () =>
      JSON.stringify(made.model.requests.at(-1))
        .match(/The (first|second|third)\./g)
        ?.join(' ');
    return { ...made, seen };
  }

  test('branches from a step, and leaves the conversation alone', async () => {
    const { agent, seen } = await threeTurns([LOOK, LOOK, LOOK]);
    const branch = { conversation: 'b' };
    expect(
      (await agent.run('Look', { ...branch, from: { runId: 'first', step: 1 } })).answer,
    ).toEqual([1, 1]);
    expect((await agent.run('Look', branch)).answer).toEqual([1, 1]);
    expect(seen()).toBe('The first.');
    expect((await agent.run('Look', chat)).answer).toEqual([4, 4]);
  });

  test('rewinds, and can go back to a turn that it left behind', async () => {
    const { agent, seen } = await threeTurns([LOOK, LOOK, LOOK]);
    expect((await agent.run('Look', { ...chat, from: { runId: 'first' } })).answer).toEqual([2, 2]);
    expect((await agent.run('Look', chat)).answer).toEqual([2, 2]);
    expect(seen()).toBe('The first.');
    expect((await agent.run('Look', { ...chat, from: { runId: 'third' } })).answer).toEqual([4, 4]);
    expect(seen()).toBe('The first. The second. The third.');
  });

  test('refuses a place that is not there, and changes nothing', async () => {
    const { agent, seen } = await threeTurns([DONE, LOOK]);
    await agent.run('Other', { conversation: 'other' });
    for (const [options, message] of [
      [{ ...chat, from: { runId: 'none' } }, /no run "none"/],
      [{ ...chat, from: { runId: 'first', step: 4 } }, /finished 3 step/],
      [{ conversation: 'other', from: { runId: 'first' } }, /name a new conversation/],
    ] as const) {
      await expect(agent.run('Look', options)).rejects.toThrow(message);
    }
    expect([(await agent.run('Look', chat)).answer, seen()]).toEqual([
      [4, 4],
      'The first. The second. The third.',
    ]);
  });
});

test('a file that was moved away does not come back after a restart', async () => {
  const store = await scratchStore();
  const cells = ['open("a", "w").close()', 'import os\nos.rename("a", "b")\nfinal_answer(0)'];
  await scripted(cells.map(python), { store }).agent.run('One.', chat);
  const { agent } = scripted([python('import os\nfinal_answer(os.listdir())')], { store });
  expect((await agent.run('Two.', chat)).answer).toEqual(['b']);
});

test('with a maxHistoryTokens of 0, earlier turns are not shown', async () => {
  const { agent, model } = scripted([DONE, DONE], { maxHistoryTokens: 0 });
  for (const task of ['Old', 'Now']) await agent.run(task, chat);
  expect(JSON.stringify(model.requests[1]).match(/Old|Now/g)).toEqual(['Now']);
});
