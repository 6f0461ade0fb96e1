import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { type WorkflowEvent, workflow } from '../../src/index.js';
import { forEachEngine } from '../support/engines.js';
import { gate } from '../support/gate.js';
import { fail } from './fail.js';

/** `ended` settles once the run that is given `onEvent` has told of that phase's end. */
function endOf(phase: string) {
  const { open, opened } = gate();
  const onEvent = (event: WorkflowEvent) => {
    if (event.type === 'phase-end' && event.phase === phase) open();
  };
  return { ended: opened, onEvent };
}

forEachEngine('phases', (serve) => {
  test('run in list order, with the parsed input and the results before them', async () => {
    const input = z.object({
      n: z.number().default(2),
      day: z.string().transform((text) => text.length),
    });
    const flow = workflow({ name: 'order', input })
      .phase('a', { run: ({ input }) => ({ big: 2n ** 70n, n: input.n + input.day }) })
      .phase('b', { run: async ({ results }) => new Uint8Array([results.a.n]) })
      .phase('c', { run: ({ results }) => Object.keys(results) });
    const events: WorkflowEvent[] = [];

    const result = await flow.run(
      { day: 'mon' },
      { ...(await serve(flow)), onEvent: (event) => events.push(event) },
    );

    expect(result).toEqual({
      runId: expect.any(String),
      status: 'completed',
      results: { a: { big: 2n ** 70n, n: 5 }, b: new Uint8Array([5]), c: ['a', 'b'] },
      phases: { a: 'completed', b: 'completed', c: 'completed' },
    });
    const each = ['phase-start', 'phase-end'];
    expect(events.map(({ type }) => type)).toEqual([
      'run-start',
      ...each,
      ...each,
      ...each,
      'run-end',
    ]);
  });

  test('run side by side, and see only their ancestors', async () => {
    const [left, right] = [gate(), gate()];
    const flow = workflow({ name: 'diamond' })
      .phase('top', { run: () => 1 })
      .phase('left', { run: () => Promise.all([left.open(), right.opened]).then(() => 2) })
      .phase('right', {
        after: ['top'],
        run: () => Promise.all([right.open(), left.opened]).then(() => 3),
      })
      .phase('aside', { after: ['right'], run: ({ results }) => ({ ...results }) })
      .phase('join', {
        after: ['left', 'right'],
        run: ({ results }) => results.left + results.right,
      });

    const { results } = await flow.run({}, await serve(flow));

    expect(results).toEqual({
      top: 1,
      left: 2,
      right: 3,
      aside: { top: 1, right: 3 },
      join: 5,
    });
  });

  test('keep within the bound on concurrency', async () => {
    let [now, most] = [0, 0];
    const both = gate();
    const run = async () => {
      most = Math.max(most, ++now);
      if (now === 2) both.open();
      await both.opened;
      await sleep(150);
      now -= 1;
    };
    const flow = workflow({ name: 'bounded', concurrency: 2 })
      .phase('a', { after: [], run })
      .phase('b', { after: [], run })
      .phase('c', { after: [], run })
      .phase('d', { after: [], run });

    await flow.run({}, await serve(flow));

    expect(most).toBe(2);
  });

  test('are skipped by `when`, or when all that they follow were', async () => {
    const flow = workflow({ name: 'skips' })
      .phase('a', { run: () => 0 })
      .phase('no', { when: async ({ results }) => results.a > 0, run: () => fail('ran') })
      .phase('behind', { run: () => fail('ran') })
      .phase('join', { after: ['a', 'behind'], run: ({ results }) => results.no ?? 'none' });

    expect(await flow.run({}, await serve(flow))).toMatchObject({
      results: { a: 0, join: 'none' },
      phases: { a: 'completed', no: 'skipped', behind: 'skipped', join: 'completed' },
    });
  });

  test('get one attempt, unless `retries` says more', async () => {
    const tried: string[] = [];
    const flow = workflow({ name: 'retries' })
      .phase('flaky', {
        retries: 2,
        run: ({ attempt }) => (attempt < 3 ? fail('not yet') : attempt),
      })
      .phase('once', { run: () => tried.push('once') && fail('no luck') });

    expect(await flow.run({}, await serve(flow))).toMatchObject({
      status: 'failed',
      results: { flaky: 3 },
      error: { phase: 'once', message: 'no luck' },
    });
    expect(tried).toEqual(['once']);
  });

  test('fail at their time limit, even if they take no notice', async () => {
    let seen: AbortSignal | undefined;
    const flow = workflow({ name: 'slow' }).phase('stuck', {
      timeoutMs: 50,
      run({ signal }) {
        seen = signal;
        return new Promise(() => {});
      },
    });

    const { error } = await flow.run({}, await serve(flow));

    expect(error?.message).toBe('It ran past its time limit of 50 ms.');
    expect(seen?.aborted).toBe(true);
  });

  test('that are running finish after a failure, and no other begins', async () => {
    const { ended, onEvent } = endOf('bad');
    const flow = workflow({ name: 'failure' })
      .phase('bad', { run: () => fail('broke') })
      .phase('slow', { after: [], run: () => ended.then(() => 'kept') })
      .phase('later', { run: () => 1 });

    expect(await flow.run({}, { ...(await serve(flow)), onEvent })).toMatchObject({
      results: { slow: 'kept' },
      phases: { bad: 'failed', slow: 'completed', later: 'pending' },
    });
  });

  test('fail if their result is not data', async () => {
    const flow = workflow({ name: 'odd' }).phase('a', { run: () => ({ f() {} }) });
    expect((await flow.run({}, await serve(flow))).error?.message).toMatch(
      /Its result cannot be kept/,
    );
  });

  test('can be workflows', async () => {
    const inner = workflow({ name: 'inner', input: z.object({ n: z.number() }) })
      .phase('double', { run: ({ input }) => input.n * 2 })
      .phase('never', { when: () => false, run: () => 0 });
    const flow = workflow({ name: 'outer' })
      .phase('seed', { run: () => 4 })
      .phase('sub', { workflow: inner, input: ({ results }) => ({ n: results.seed }) })
      .phase('end', { run: ({ results }) => results.sub.double + 1 });

    expect(await flow.run({}, await serve(flow))).toMatchObject({
      results: { sub: { double: 8 }, end: 9 },
      phases: { sub: 'completed', 'sub/double': 'completed', 'sub/never': 'skipped' },
    });
  });

  test('of a nested workflow do not begin once an outer one has failed', async () => {
    const begun = gate();
    const { ended, onEvent } = endOf('bad');
    const inner = workflow({ name: 'inner' })
      .phase('first', {
        run: () => {
          begun.open();
          return ended;
        },
      })
      .phase('second', { run: () => 1 });
    const flow = workflow({ name: 'outer' })
      .phase('nested', { workflow: inner })
      .phase('bad', { after: [], run: () => begun.opened.then(() => fail('no')) });
    expect(await flow.run({}, { ...(await serve(flow)), onEvent })).toMatchObject({
      error: { phase: 'bad' },
      phases: { 'nested/first': 'completed', 'nested/second': 'pending' },
    });
  });

  test('each get their own copy of an input whose defaults are drawn once', async () => {
    const input = z.object({
      ids: z.array(z.number()).default(() => [Math.random()]),
      at: z.date().default(() => new Date()),
    });
    const flow = workflow({ name: 'copies', input })
      .phase('first', { run: ({ input }) => [input.ids.pop(), input.at.getTime()] })
      .phase('second', {
        run: ({ input, attempt }) =>
          attempt === 1 ? fail('no') : [input.ids.pop(), input.at.getTime()],
      });
    const options = await serve(flow);
    const { results } = await flow.resume((await flow.run({}, options)).runId, options);
    expect(results.second).toEqual(results.first);
  });

  test('can map over a list, whose order is kept', async () => {
    const flow = workflow({ name: 'map' })
      .phase('list', { run: () => [[30], [20], [], [10]] })
      .phase('each', {
        over: ({ results }) => results.list,
        run: ({ item, index }) => sleep(item[0], [index, ...item]),
      })
      .phase('none', { over: () => [], run: () => fail('ran') });

    const { results } = await flow.run({}, await serve(flow));

    expect([results.each, results.none]).toEqual([[[0, 30], [1, 20], [2], [3, 10]], []]);
  });
});
