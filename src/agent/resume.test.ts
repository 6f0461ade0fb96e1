import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { python } from '../../test/support/agents.js';
import { gate } from '../../test/support/gate.js';
import { pausingAgents } from '../../test/support/pausing.js';
import { startScript } from '../../test/support/processes.js';
import {
  collect,
  deciding,
  scratchStore,
  shopTools,
  slowUntilPaid,
} from '../../test/support/stores.js';
import { type AgentEvent, tool } from '../index.js';

const { pause, scripted } = await pausingAgents();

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

  test('is for the arguments that were shown, though a schema would fill in others', async () => {
    const execute = vi.fn(() => 'sent');
    const input = z.object({ at: z.number().default(() => performance.now()) });
    const send = tool({ name: 'send', description: '', input, needsApproval: true, execute });
    const { paused, again } = await pause(['send()'], { tools: [send] });
    const { agent, told } = await again(['final_answer(0)']);
    await agent.resume('r', deciding(paused));
    expect(execute.mock.calls).toEqual([[Object(paused).approvals[0].input, expect.anything()]]);
    expect(told(0)).toMatch(/cut where it waited.*send\(.*\): gave "sent"/s);
  });

  test('gives the tool what its schema makes of the arguments, after a restart too', async () => {
    const input = z.object({ day: z.string().transform((text) => new Date(text)) });
    const execute = ({ day }: { day: Date }) => day.getUTCFullYear();
    const book = tool({ name: 'book', description: '', input, needsApproval: true, execute });
    const { paused, again } = await pause(['final_answer(book("2030-01-02"))'], { tools: [book] });
    expect((await (await again()).agent.resume('r', deciding(paused))).answer).toBe(2030);
  });

  test('is kept if it comes while other calls still run, and is acted on at once', async () => {
    const { pay, made } = shopTools();
    const tools = [pay, slowUntilPaid(made)];
    const cell = 'import asyncio\nfinal_answer(await asyncio.gather(pay.aio(1), slow.aio()))';
    const { agent } = scripted([python(cell)], { tools, store: await scratchStore() });

    let last: AgentEvent | undefined;
    for await (last of agent.stream('Go.', { runId: 'r' })) {
      if (last.type !== 'approval-request') continue;
      const resuming = agent.resume('r', { approvals: { [last.id]: { approved: true } } });
      await expect(resuming).rejects.toThrow(/under way.*decisions are kept/);
    }
    expect(last).toMatchObject({ result: { answer: [2, 'done'] } });
  });

  test('from another process is taken before the run pauses', async () => {
    const [{ pay, made }, store, held] = [shopTools(), await scratchStore(), gate()];
    const tools = [pay, tool({ name: 'slow', description: '', execute: () => held.opened })];
    const cell = 'import asyncio\nfinal_answer((await asyncio.gather(pay.aio(1), slow.aio()))[0])';
    const other = scripted([], { tools, store: await scratchStore(store.path) }).agent;

    for await (const event of scripted([python(cell)], { tools, store }).agent.stream('Go.', {
      runId: 'r',
    })) {
      if (event.type !== 'approval-request') continue;
      await other.resume('r', { approvals: { [event.id]: { approved: true } } }).catch(held.open);
    }
    expect([(await store.getRun('r'))?.status, made]).toEqual(['answered', ['pay 1']]);
  });

  test('shows the files that its cell has written so far', async () => {
    const { paused } = await pause([
      'open("a", "w").write("1")',
      'open("draft", "w").write("d")\npay(1)',
    ]);
    expect(paused.files.map(({ name, data }) => `${name} ${Buffer.from(data)}`)).toEqual([
      'a 1',
      'draft d',
    ]);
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

describe('a kernel that lives', () => {
  test('waits at the call through several pauses, and shows its output again each time', async () => {
    const cell =
      'lazy = (n for n in range(9))\nprint("once")\nfinal_answer([pay(next(lazy)), pay(next(lazy))])';
    const { paused, same, made } = await pause([cell]);
    const events = await collect(same.resumeStream('r', deciding(paused)));
    const second = Object(events.at(-1)).result;
    expect(events.flatMap((event) => (event.type === 'output' ? event.text : [])).join('')).toBe(
      'once\n',
    );
    expect([(await same.resume('r', deciding(second))).answer, made]).toEqual([
      [1, 2],
      ['pay 0', 'pay 1'],
    ]);
  });

  test.each([0, 300])(
    'has a call of %i ms made though the code gave up on it during the pause',
    async (ms) => {
      const cell =
        'import asyncio\ntry: await asyncio.wait_for(pay.aio(), 2)\nexcept asyncio.TimeoutError: pass';
      const execute = vi.fn(() => sleep(ms, 'paid'));
      const tools = [tool({ name: 'pay', description: '', needsApproval: true, execute })];
      const { agent, told } = scripted([cell, 'final_answer(0)'].map(python), {
        tools,
        store: await scratchStore(),
      });
      const paused = await agent.run('Go.');
      await sleep(2100);
      await agent.resume(paused.runId, deciding(paused));
      expect(told(1)).toContain('approved calls were run:\n- 1 × pay: returned');
      expect(execute).toHaveBeenCalledOnce();
    },
  );

  test('gives way to the state at the pause if it is killed as the run is resumed', async () => {
    const cells = [
      'import os\nkept = 7\nopen("f", "w").write("mine")\npay(os.getppid())\nfinal_answer([kept, open("f").read()])',
      'final_answer([kept, open("f").read()])',
    ];
    const { paused, same, made } = await pause(cells, { sandbox: { backend: 'local' } });
    const { n: supervisor } = Object(paused).approvals[0].input;
    process.kill(supervisor, 'SIGKILL');
    expect((await same.resume('r', deciding(paused))).answer).toEqual([7, 'mine']);
    expect(made).toHaveLength(1);
  });

  test('is not used once another process has gone on with the run', async () => {
    const { paused, same, again, made } = await pause(['final_answer([pay(1), pay(2)])']);
    const second = await (await again()).agent.resume('r', deciding(paused));
    expect([(await same.resume('r', deciding(second))).answer, made]).toEqual([
      [2, 3],
      ['pay 1', 'pay 2'],
    ]);
  });

  test.each(['python', 'typescript'])('in %s does not keep Node from exiting', async (language) => {
    const code =
      language === 'python'
        ? 'import asyncio\nawait asyncio.wait_for(pay.aio(), 600)'
        : 'setInterval(() => {}, 9); await pay()';
    const host = startScript(`
      const { scriptedModel } = await import(${JSON.stringify(pathToFileURL('dist/testing.js').href)});
      const model = scriptedModel([${JSON.stringify(`\`\`\`${language}\n${code}\n\`\`\``)}]);
      const tools = [api.tool({ name: 'pay', description: '', needsApproval: true, execute() {} })];
      const options = { model, tools, language: '${language}', store: await api.openStore(':memory:') };
      console.log((await new api.Agent(options).run('Go.')).status);`);
    expect(await host.finished).toMatchObject({ stdout: 'paused\n', stderr: '' });
  });
});

describe("a run's context", () => {
  test('reaches checks, tools and nested runs, and each resume brings its own async context', async () => {
    const request = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const send = tool({
      name: 'send',
      description: '',
      needsApproval: (_, { context }) => seen.push(['check', context, request.getStore()]) > 0,
      execute: (_, { context }) => seen.push(['send', context, request.getStore()]),
    });
    const clerk = scripted([python('final_answer(send())')], {
      name: 'clerk',
      tools: [send],
    }).agent;
    const store = await scratchStore();
    const { agent } = scripted([python('final_answer(clerk("Send."))')], {
      tools: [clerk.asTool()],
      store,
    });

    const context = { user: 'u1', limit: 2n ** 70n };
    const events = request.run('first', () => agent.stream('Go.', { runId: 'r', context }));
    const paused = Object((await collect(events)).at(-1)).result;
    await request.run('second', () => agent.resume('r', deciding(paused)));
    expect(seen).toEqual([
      ['check', context, 'first'],
      ['send', context, 'second'],
    ]);
  });

  test('must be data if it is to be stored', async () => {
    const { agent } = scripted([], { store: await scratchStore() });
    await expect(agent.run('Go.', { context: { query() {} } })).rejects.toThrow(
      /`context`.*must be data/,
    );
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
    outcomes.sort((one, other) => one.status.localeCompare(other.status));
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
