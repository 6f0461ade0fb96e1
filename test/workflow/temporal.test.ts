import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { workflow } from '../../src/index.js';
import { startWorker, temporalEngine } from '../../src/temporal.js';
import { localEngine } from '../../src/workflow/local-engine.js';
import { requestOf } from '../../src/workflow/workflow.js';
import { python, scriptedAgents } from '../support/agents.js';
import { forEachEngine, newQueue, onTemporal } from '../support/engines.js';
import { BUILT_COMMAND, BUILT_ENTRY, start } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { deciding, scratchStore, shopTools } from '../support/stores.js';
import { hasTemporal } from '../support/temporal.js';
import { fail } from './fail.js';

const SQUARES = `
import { appendFileSync } from 'node:fs';
import { createSandbox, workflow } from ${JSON.stringify(BUILT_ENTRY)};

export default workflow({ name: 'squares', resources: { sandbox: { open: () => createSandbox() } } })
  .phase('square', {
    uses: ['sandbox'],
    over: () => Array.from({ length: 200 }, (_, n) => n),
    async run({ item, resources }) {
      appendFileSync('started', process.pid + '\\n');
      const kernel = await resources.sandbox.open();
      const code = 'import time; time.sleep(0.05); final_answer(' + item + ' ** 2)';
      const { answer } = await kernel.run(code).finally(() => kernel.close());
      return { square: answer.value, pid: process.pid };
    },
  });
`;

const agentWith = await scriptedAgents();

describe.skipIf(!hasTemporal)('Temporal', () => {
  test('200 sandboxed tasks finish, though one of two workers is killed midway', {
    timeout: 300_000,
  }, async () => {
    const cwd = scratchFolder();
    writeFileSync(join(cwd, 'flow.mjs'), SQUARES);
    writeFileSync(join(cwd, 'started'), '');
    const { address, taskQueue } = newQueue();
    const flags = ['--temporal-address', address, '--task-queue', taskQueue];
    const command = (...args: string[]) => start([BUILT_COMMAND, ...args, ...flags], { cwd });
    const workers = [0, 1].map(() => command('worker', 'flow.mjs', '--concurrency', '2'));
    const [victim, survivor] = workers.map(({ child }) => child.pid);
    const started = () =>
      readFileSync(join(cwd, 'started'), 'utf8').split('\n').filter(Boolean).map(Number);
    await Promise.all(workers.map(({ shows }) => shows(taskQueue)));

    const client = command('workflow', 'flow.mjs', '--engine', 'temporal', '--json');
    await vi.waitUntil(() => started().length >= 80 && started().at(-1) === victim, {
      timeout: 200_000,
      interval: 5,
    });
    workers[0]?.child.kill('SIGKILL');
    expect(started().length).toBeLessThan(200);
    const { code, stdout } = await client.finished;

    const squares: { square: number; pid: number }[] = JSON.parse(stdout).results.square;
    expect(code).toBe(0);
    expect(squares.map(({ square }) => square)).toEqual(
      Array.from({ length: 200 }, (_, n) => n * n),
    );
    expect(new Set(squares.map(({ pid }) => pid))).toEqual(new Set([victim, survivor]));
    // What the killed worker had begun was begun again.
    expect(started().length).toBeGreaterThan(200);
  });

  test('a result over the payload limit fails its phase, once, with the cause', async () => {
    const run = vi.fn(() => 'x'.repeat(2_500_000));
    const flow = workflow({ name: 'large' }).phase('big', { retries: 3, run });

    const { error } = await flow.run({}, await onTemporal(flow));

    expect(error).toEqual({
      phase: 'big',
      message: expect.stringMatching(/^Its result came to 2.5 MB.*payload limit/),
    });
    expect(run).toHaveBeenCalledOnce();
  });

  test('results that are too large only together come back whole', async () => {
    const text = '"é😀'.repeat(100_000);
    const flow = workflow({ name: 'large' }).phase('each', {
      over: () => [1, 2, 3],
      run: () => text,
    });
    const options = await onTemporal(flow);
    const { runId, results } = await flow.run({}, options);
    expect(results.each?.map((each) => each === text)).toEqual([true, true, true]);
    expect((await flow.resume(runId, options)).status).toBe('completed');
  });

  test('a worker with another graph says so', async () => {
    const served = workflow({ name: 'drift' }).phase('a', { run: () => 1 });
    const { error } = await served.phase('b', { run: () => 2 }).run({}, await onTemporal(served));
    expect(error?.message).toMatch(/worker's workflow has other phases/);
  });

  test("a long run leaks no listeners, and a fan-out's progress is between its start and end", async () => {
    const onWarning = vi.fn();
    process.on('warning', onWarning);
    onTestFinished(() => void process.off('warning', onWarning));
    const flow = workflow({ name: 'long' })
      .phase('slow', { run: () => sleep(3000) })
      .phase('each', { over: () => [1], run: () => 1 });
    const types: string[] = [];

    await flow.run({}, { ...(await onTemporal(flow)), onEvent: ({ type }) => types.push(type) });

    expect(onWarning).not.toHaveBeenCalled();
    expect(types.slice(3)).toEqual(['phase-start', 'phase-progress', 'phase-end', 'run-end']);
  });

  test('a decision for a run that has ended is refused', async () => {
    const flow = workflow({ name: 'ended' }).phase('a', { run: () => 1 });
    const options = await onTemporal(flow);
    const { runId } = await flow.run({}, options);

    await expect(
      flow.resume(runId, { ...options, approvals: { late: { approved: true } } }),
    ).rejects.toThrow(/"late" is not waiting/);
  });

  test('a decision on a phase that lies behind another pause is kept until that one is decided', async () => {
    const { tools, made } = shopTools();
    const paying = (n: number) => agentWith([python(`final_answer(pay(${n}))`)], { tools }).agent;
    const [near, far] = [paying(1), paying(2)];
    const begun = vi.fn();
    const flow = workflow({ name: 'uneven' })
      .phase('near', {
        async run({ ask }) {
          await vi.waitUntil(() => begun.mock.lastCall, { timeout: 60_000 });
          return (await ask(near, 'Pay.')).answer;
        },
      })
      .phase('a', { after: [], run: () => 1 })
      .phase('b', { run: () => 1 })
      .phase('c', { run: () => 1 })
      .phase('far', {
        async run({ ask }) {
          begun();
          return (await ask(far, 'Pay.')).answer;
        },
      });
    const options = await onTemporal(flow);
    const paused = await flow.run({}, options);
    const approve = (n: number) => {
      const calls = paused.status === 'paused' ? paused.approvals : [];
      const id = calls.find(({ input }) => Object(input).n === n)?.id ?? '';
      return flow.resume(paused.runId, { ...options, approvals: { [id]: { approved: true } } });
    };

    expect((await approve(2)).status).toBe('paused');
    expect((await approve(1)).status).toBe('completed');
    expect(made.sort()).toEqual(['pay 1', 'pay 2']);
  });

  test('a worker refuses a workflow with no phase', async () => {
    await expect(startWorker(workflow({ name: 'empty' }), newQueue())).rejects.toThrow(/no phase/);
  });

  test("a store is refused unless it is the engine's", async () => {
    const flow = workflow({ name: 'stored' }).phase('a', { run: () => 1 });
    const options = { engine: temporalEngine(newQueue()), store: await scratchStore() };
    await expect(flow.run({}, options)).rejects.toThrow(/Leave out `store`/);
  });
});

forEachEngine('a stopped run takes up its agent', (serve) => {
  function buying() {
    const shop = shopTools();
    // The second reply is asked for only if the task starts again.
    const reply = python('final_answer(pay(n=quote(n=1)))');
    const { agent, model } = agentWith([reply, reply], { tools: shop.tools });
    const flow = workflow({ name: 'buying' }).phase('buy', {
      run: async ({ ask }) => (await ask(agent, 'Buy it.')).answer,
    });
    return { ...shop, flow, model };
  }

  test('at the approval that it was aborted at', async () => {
    const { flow, made, model } = buying();
    const options = await serve(flow);
    const stop = new AbortController();
    const onApproval = () => {
      stop.abort(new Error('stopped'));
      return new Promise<never>(() => {});
    };
    const runId = randomUUID();
    const run = flow.run({}, { ...options, runId, signal: stop.signal, onApproval });
    await expect(run).rejects.toThrow('stopped');

    const paused = await flow.resume(runId, options);
    const { results } = await flow.resume(runId, { ...options, ...deciding(Object(paused)) });

    expect([results.buy, made, model.requests.length]).toEqual([3, ['quote 1', 'pay 2'], 1]);
  });

  test('after the approved call that it had made when it was aborted', async () => {
    const { tools, made } = shopTools();
    const stop = new AbortController();
    const { agent } = agentWith([python('final_answer(pay(n=1))'), python('final_answer(0)')], {
      tools,
    });
    const flow = workflow({ name: 'paid' }).phase('buy', {
      async run({ ask, signal }) {
        const { answer } = await ask(agent, 'Buy it.');
        if (stop.signal.aborted) return answer;
        stop.abort(new Error('stopped'));
        return sleep(60_000, 0, { signal });
      },
    });
    const options = { ...(await serve(flow)), onApproval: () => ({ approved: true }) };
    const runId = randomUUID();
    await expect(flow.run({}, { ...options, runId, signal: stop.signal })).rejects.toThrow(
      'stopped',
    );

    const { results } = await flow.resume(runId, options);

    expect([results.buy, made]).toEqual([2, ['pay 1']]);
  });

  test('with a decision, after a failure beside it', async () => {
    const { flow: buy, made, model } = buying();
    const flow = buy.phase('other', {
      after: [],
      run: ({ attempt }) => attempt > 1 || fail('down'),
    });
    const options = await serve(flow);
    const { runId, status } = await flow.run({}, options);
    const { engine = localEngine } = options;

    const [id = ''] = await engine.waiting(requestOf(flow, runId, options));
    const approvals = { [id]: { approved: true } };
    const { results } = await flow.resume(runId, { ...options, approvals });

    expect(status).toBe('failed');
    expect([results.buy, made, model.requests.length]).toEqual([3, ['quote 1', 'pay 2'], 1]);
  });
});

test('a server that is not Temporal gets advice', async () => {
  const server = createServer((socket) => socket.destroy());
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const engine = temporalEngine({ address: `127.0.0.1:${Object(server.address()).port}` });
  const flow = workflow({ name: 'alone' }).phase('a', { run: () => 1 });

  await expect(flow.run({}, { engine }).finally(() => server.close())).rejects.toThrow(
    /temporal server start-dev/,
  );
});
