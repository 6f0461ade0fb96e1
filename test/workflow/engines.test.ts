import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { type Engine, localEngine, workflow } from '../../src/index.js';
import { scratchStore } from '../support/stores.js';
import { fail } from './fail.js';

const ITEMS = 10_000;

test.for(['no store', 'a store'])(
  'a fan-out of quick items with %s lets the event loop turn, and can be aborted',
  async (kind) => {
    const store = kind === 'a store' ? await scratchStore() : undefined;
    const stop = new AbortController();
    const ran: number[] = [];
    const flow = workflow({ name: 'quick' }).phase('each', {
      over: () => Array.from({ length: ITEMS }, (_, index) => index),
      run({ item }) {
        if (item === 0) void setImmediate().then(() => stop.abort(new Error('stopped')));
        return ran.push(item);
      },
    });

    const running = flow.run({}, { store, runId: 'r', signal: stop.signal });
    await expect(running).rejects.toThrow('stopped');
    expect(ran.length).toBeLessThan(ITEMS);
    if (!store) return;

    expect((await flow.resume('r', { store })).results.each).toHaveLength(ITEMS);
    expect(ran).toHaveLength(ITEMS);
  },
);

test('a wide fan-out gives way as often as a narrow one', async () => {
  const perTurn = [0];
  let isOver = false;
  const counting = (async () => {
    for (; !isOver; await setImmediate()) perTurn.push(0);
  })();
  const flow = workflow({ name: 'wide' }).phase('each', {
    over: () => Array.from({ length: 400 }, (_, index) => index),
    concurrency: 20,
    run() {
      perTurn.push((perTurn.pop() ?? 0) + 1);
      // A slow machine can only do fewer of these between two turns.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    },
  });

  await flow.run({});
  isOver = true;
  await counting;
  expect(Math.max(...perTurn)).toBeLessThanOrEqual(40);
});

test("an engine of the user's own starts and resumes runs", async () => {
  const log: string[] = [];
  const engine: Engine = {
    ...localEngine,
    start(request, input) {
      log.push(`start ${request.graph.name}`);
      return localEngine.start(request, input);
    },
    resume(request, approvals) {
      log.push(`resume ${request.runId}`);
      return localEngine.resume(request, approvals);
    },
  };
  const flow = workflow({ name: 'own' }).phase('a', {
    run: ({ attempt }) => (attempt > 1 ? 'up' : fail('down')),
  });
  const options = { engine, store: await scratchStore() };

  await flow.run({}, { ...options, runId: 'r' });
  const { results } = await flow.resume('r', options);

  expect([results.a, log]).toEqual(['up', ['start own', 'resume r']]);
});
