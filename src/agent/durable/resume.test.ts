import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../../test/support/agents.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { collect, deciding, scratchStore, shopTools } from '../../../test/support/stores.js';
import { type AgentOptions, type RunOptions, tool } from '../../index.js';

const scripted = await scriptedAgents({ limits: { timeoutMs: 2000 } });

const wait = tool({
  name: 'wait',
  description: '',
  input: z.object({ ms: z.int() }),
  execute: ({ ms }) => sleep(ms, ms),
});

/** Runs cells until they pause. `again` gives a new agent on the same file, as after a restart. */
async function pause(cells: string[], options: AgentOptions = {}, runOptions: RunOptions = {}) {
  const shop = shopTools();
  const store = await scratchStore();
  const fence =
    options.language === 'typescript' ? (code: string) => `\`\`\`ts\n${code}\n\`\`\`` : python;
  const common = { tools: shop.tools, ...options };
  const paused = await scripted(cells.map(fence), { ...common, store }).agent.run('Go.', {
    runId: 'r',
    ...runOptions,
  });
  const again = async (more: string[] = [], changed: AgentOptions = {}) =>
    scripted(more.map(fence), { ...common, store: await scratchStore(store.path), ...changed });
  return { ...shop, store, paused, again };
}

describe('an approval', () => {
  test('with no handler and no store is denied', async () => {
    const { tools, made } = shopTools();
    const { agent, told } = scripted([python('pay(1)'), 'No.'], { tools });
    await agent.run('Go.');
    expect([told(1), made]).toEqual([expect.stringContaining('nobody is there'), []]);
  });

  test('that is asked for inline is not asked for again, and a handler that throws denies', async () => {
    const onApproval = vi
      .fn()
      .mockReturnValueOnce({ approved: true })
      .mockRejectedValueOnce(new Error('no line'));
    const { tools, made } = shopTools();
    const store = await scratchStore();
    const cell = 'pay(1)\ntry: pay(2)\nexcept ToolError as error: why = str(error)';
    const first = scripted([python(cell), new Error('down')], { tools, store, onApproval });
    await expect(first.agent.run('Go.', { runId: 'r' })).rejects.toThrow('down');
    expect(await store.getRun('r')).toMatchObject({
      status: 'failed',
      error: expect.stringContaining('down'),
    });

    const { agent } = scripted([python('final_answer(why)')], { tools, store, onApproval });
    expect(await agent.resume('r')).toMatchObject({
      answer: expect.stringContaining('denied: no line'),
      steps: 2,
    });
    expect([made, onApproval.mock.calls.length]).toEqual([['pay 1'], 2]);
  });

  test('pauses once its siblings have settled, and each can be decided on its own', async () => {
    const slow = vi.fn(() => sleep(400, 'slept'));
    const shop = shopTools();
    const tools = [...shop.tools, tool({ name: 'slow', description: '', execute: slow })];
    const cell =
      'import asyncio\nr = await asyncio.gather(pay.aio(1), slow.aio(), pay.aio(2), return_exceptions=True)\nfinal_answer(list(map(str, r)))';
    const { paused, again } = await pause([cell], { tools });
    const [one, two] = Object.keys(deciding(paused).approvals);
    expect(paused).toMatchObject({
      approvals: [{ tool: 'pay', input: { n: 1 } }, { input: { n: 2 } }],
    });

    const { agent } = await again();
    const still = await agent.resume('r', { approvals: { [String(two)]: { approved: true } } });
    expect([still, shop.made]).toMatchObject([
      { status: 'paused', approvals: [{ id: one }] },
      ['pay 2'],
    ]);
    const { answer } = await agent.resume(
      'r',
      deciding(still, { approved: false, reason: 'dear' }),
    );
    expect(answer).toEqual(['the call to pay was denied: dear', 'slept', '3']);
    expect([shop.made, slow.mock.calls.length]).toEqual([['pay 2'], 1]);
  });

  test('is not held up by code that polls meanwhile', async () => {
    const cell =
      'import asyncio\ntask = asyncio.create_task(pay.aio(1))\nwhile not task.done():\n    await quote.aio(0)\nfinal_answer(task.result())';
    const { paused, again } = await pause([cell]);
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toBe(2);
  });

  test('does not cover arguments that a schema fills in anew', async () => {
    const execute = vi.fn();
    const input = z.object({ at: z.number().default(() => performance.now()) });
    const send = tool({ name: 'send', description: '', input, needsApproval: true, execute });
    const { paused, again } = await pause(['send()'], { tools: [send] });
    const { agent, told } = await again(['final_answer(0)']);
    await agent.resume('r', deciding(paused));
    expect([told(0), execute.mock.calls]).toEqual([expect.stringContaining('lost'), []]);
  });

  test('works in TypeScript, with the same random numbers', async () => {
    const cells = [
      'const n = await quote({ n: Math.random() })',
      'final_answer(await pay({ n }) - n)',
    ];
    const { paused, again, made } = await pause(cells, { language: 'typescript' });
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toBeCloseTo(1);
    expect(made).toHaveLength(2);
  });
});

describe('a replay', () => {
  test('keeps input files and those of a stopped cell, and appends nothing twice', async () => {
    const cells = [
      'kept = 1\nopen("a", "a").write("1")\nprint(object())',
      'kept = 2\nquote(9)\nopen("a", "a", buffering=1).write("2\\n")\nimport os\nos._exit(1)',
      'open("a", "a", buffering=1).write("3\\n")\npay(1)\nfinal_answer([kept, open("a").read()])',
    ];
    const { paused, again, made } = await pause(cells, {}, { files: [{ name: 'a', data: '0' }] });
    const result = await (await again()).agent.resume('r', deciding(paused));
    expect(result).toMatchObject({
      answer: [1, '012\n3\n'],
      steps: 3,
      files: [{ name: 'a', size: 6 }],
    });
    expect([made, result.usage]).toEqual([['quote 9', 'pay 1'], paused.usage]);
  });

  test('gives results in their old order', async () => {
    const { pay, made } = shopTools();
    const cells = [
      'import asyncio\norder = [await each for each in asyncio.as_completed([wait.aio(ms) for ms in (300, 0, 150)])]',
      'pay(order[0])\nfinal_answer(order)',
    ];
    const { paused, again } = await pause(cells, { tools: [wait, pay] });
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toEqual([
      0, 150, 300,
    ]);
    expect(made).toEqual(['pay 0']);
  });

  test.each([
    ['prints something else', 'print(time.time_ns())', 'pay(5)'],
    ['makes another call', 'quote(time.time())', 'pay(5)'],
    ['leaves a call out', 'soon = time.time()', 'if not os.path.exists("/never"): pay(soon)'],
  ])('that %s executes nothing, and the model is told', async (_, first, second) => {
    const cells = [`import os, time\nquote(1)\nopen("made", "w").write("m")\n${first}`, second];
    const { paused, again, made } = await pause(cells);
    const before = [...made];

    const { agent, told } = await again([
      'x = ["time" in globals(), open("made").read()]',
      'pay(6)\nfinal_answer(x)',
    ]);
    const next = await agent.resume('r', deciding(paused));
    expect(told(0)).toMatch(
      /variables, functions and imports are lost.*- quote\(\{"n": 1\}\): finished/s,
    );
    expect(made).toEqual(before);
    // What was given up is not tried again.
    expect((await (await again()).agent.resume('r', deciding(next))).answer).toEqual([false, 'm']);
  });

  test.each([
    [
      'gave up on a call',
      'try: x = await asyncio.wait_for(wait.aio(400), 0.1)\nexcept asyncio.TimeoutError: x = "late"\nawait asyncio.sleep(0.5)',
      'late',
    ],
    [
      'took the first of two',
      'done, _ = await asyncio.wait([asyncio.create_task(wait.aio(ms)) for ms in (900, 1)], return_when="FIRST_COMPLETED")\nx = [each.result() for each in done]',
      [1],
    ],
  ])('of code that %s does so again', async (_, code, expected) => {
    const { paused, again } = await pause([`import asyncio\n${code}`, 'pay(1)\nfinal_answer(x)'], {
      tools: [wait, shopTools().pay],
    });
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toEqual(expected);
  });

  test('waits for code that sleeps beside a call that is held', async () => {
    const { tools, made } = shopTools();
    const stop = new AbortController();
    const hang = tool({ name: 'hang', description: '', execute: () => new Promise(() => {}) });
    const halt = tool({
      name: 'halt',
      description: '',
      execute: () => new Promise(() => stop.abort()),
    });
    const code =
      'import asyncio\nasync def later():\n    await asyncio.sleep(1.8)\n    await quote.aio(1)\n    await halt.aio()\nr = await asyncio.gather(hang.aio(), later(), return_exceptions=True)\nfinal_answer(len(r))';
    const options = { tools: [...tools, hang, halt], store: await scratchStore() };
    const { agent } = scripted([python(code)], options);
    await agent.run('Go.', { runId: 'r', signal: stop.signal }).catch(() => {});
    expect([(await agent.resume('r')).answer, made]).toEqual([2, ['quote 1']]);
  });

  test('counts the time before each pause against the budget', async () => {
    const options = { tools: [wait, shopTools().pay], budget: { timeMs: 3000 } };
    const { paused, again } = await pause(
      ['for n in range(9):\n    wait(1100)\n    pay(n)'],
      options,
    );
    const { agent } = await again();
    let result = paused;
    while (result.status === 'paused') result = await agent.resume('r', deciding(result));
    expect(result.status).toBe('budget');
  });

  test('that diverges between steps is told of before the next reply, once', async () => {
    const { tools } = shopTools();
    const store = await scratchStore();
    const first = scripted([python('import time\nprint(time.time_ns())'), new Error('down')], {
      tools,
      store,
    });
    await first.agent.run('Go.', { runId: 'r' }).catch(() => {});

    const second = scripted([python('n = 5'), python('final_answer(pay(n))')], { tools, store });
    const paused = await second.agent.resume('r');
    expect([second.told(0), second.told(1)].map((text) => text.includes('lost'))).toEqual([
      true,
      false,
    ]);
    expect((await second.agent.resume('r', deciding(paused))).answer).toBe(6);
  });

  test("puts no old copy over a file in the user's own folder", async () => {
    const workDir = scratchFolder();
    const options = { sandbox: { backend: 'local', workDir } } as const;
    const { paused, again } = await pause(['pay(1)\nfinal_answer(0)'], options, {
      files: [{ name: 'a', data: 'old' }],
    });
    writeFileSync(join(workDir, 'a'), 'edited');
    await (await again()).agent.resume('r', deciding(paused));
    expect(readFileSync(join(workDir, 'a'), 'utf8')).toBe('edited');
  });
});

describe('resume', () => {
  test('goes on after an abort, and a call that was cut off is not made again', async () => {
    const stop = new AbortController();
    const execute = vi.fn(() => new Promise(() => stop.abort('enough')));
    const tools = [tool({ name: 'hang', description: '', execute })];
    const store = await scratchStore();
    const { agent } = scripted(
      [python('try: hang()\nexcept ToolError as error: final_answer(str(error))')],
      { tools, store },
    );
    await expect(agent.run('Go.', { runId: 'r', signal: stop.signal })).rejects.toBe('enough');
    expect((await store.getRun('r'))?.status).toBe('interrupted');

    expect((await agent.resume('r')).answer).toMatch(/^outcome unknown/);
    expect(execute).toHaveBeenCalledOnce();
  });

  test('keeps the output schema, goes on counting, and gives an ended run its result again', async () => {
    const { paused, again, store, made } = await pause(
      ['open("a", "w").write("x")\nfinal_answer(str(pay(1)))'],
      {},
      { output: z.number() },
    );
    const { agent, told } = await again(['final_answer(2 ** 40)']);
    const events = await collect(agent.resumeStream('r', deciding(paused)));
    expect(told(0)).toContain('wrong shape');

    const stored = await store.getEvents('r');
    expect(stored.map(({ seq }) => seq)).toEqual(stored.map((_, index) => index + 1));
    expect(events.slice(0, -1)).toEqual(stored.slice(-events.length, -1));
    expect(await agent.resume('r', deciding(paused))).toEqual(Object(events.at(-1)).result);
    expect(made).toEqual(['pay 1']);
  });

  test('refuses what cannot be right, and leaves the run as it was', async () => {
    const { paused, again, store, made } = await pause(['final_answer(pay(1))'], { name: 'clerk' });
    const { agent } = await again();
    await expect(agent.resume('other')).rejects.toMatchObject({ code: 'run-not-found' });
    await expect(agent.resume('r', { approvals: { x: { approved: true } } })).rejects.toThrow(
      /not waiting/,
    );
    await expect(agent.run('Go.', { runId: 'r' })).rejects.toThrow(/has a run "r" already/);
    await expect(
      (await again([], { tools: [] })).agent.resume('r', deciding(paused)),
    ).rejects.toThrow(/tool "pay"/);
    await expect((await again([], { name: 'thief' })).agent.resume('r')).rejects.toThrow(/"clerk"/);
    await expect(scripted([]).agent.resume('r')).rejects.toThrow(/no `store`/);

    expect([(await store.getRun('r'))?.status, made]).toEqual(['paused', []]);
    expect((await agent.resume('r', deciding(paused))).answer).toBe(2);
  });

  test('by two at once is done by one', async () => {
    const { paused, again, made } = await pause(['final_answer(pay(1))']);
    const agents = [await again(), await again()];
    const outcomes = await Promise.allSettled(
      agents.map(({ agent }) => agent.resume('r', deciding(paused))),
    );
    expect(outcomes).toMatchObject([{ value: { answer: 2 } }, { reason: { code: 'run-busy' } }]);
    expect(made).toEqual(['pay 1']);
  });

  test('a call that cannot be journalled is not made', async () => {
    const store = await scratchStore();
    const { pay, made } = shopTools();
    const needsApproval = () => store.close().then(() => false);
    const { agent } = scripted([python('pay(1)')], { tools: [{ ...pay, needsApproval }], store });
    await expect(agent.run('Go.')).rejects.toThrow(/store is closed/);
    expect(made).toEqual([]);
  });
});
