import { expect, test } from 'vitest';
import { z } from 'zod';
import { workflow } from '../../src/index.js';
import { forEachEngine } from '../support/engines.js';
import { fail } from './fail.js';

forEachEngine('resuming', (serve) => {
  test('tries the failed item again, and repeats nothing that finished', async () => {
    const log: unknown[] = [];
    const flow = workflow({ name: 'again', input: z.object({ n: z.number() }) })
      .phase('a', { run: ({ input }) => log.push('a') && input.n })
      .phase('each', {
        over: () => [0, 1, 2],
        concurrency: 1,
        run: ({ item, attempt, input }) =>
          log.push(item) && (item === 1 && attempt === 1 ? fail('down') : input.n),
      });
    const options = await serve(flow);

    const first = await flow.run({ n: 7 }, options);
    const second = await flow.resume(first.runId, options);

    expect(first.error).toEqual({ phase: 'each', message: 'the item 1, at index 1: down' });
    expect(second).toMatchObject({ status: 'completed', results: { a: 7, each: [7, 7, 7] } });
    expect(await flow.resume(first.runId, options)).toEqual(second);
    expect(log).toEqual(['a', 0, 1, 1, 2]);
  });

  test('refuses a changed graph, an unknown run and a used id', async () => {
    const flow = workflow({ name: 'changed' }).phase('a', { run: () => fail('down') });
    const options = await serve(flow);
    const { runId } = await flow.run({}, options);

    await expect(flow.phase('extra', { run: () => 1 }).resume(runId, options)).rejects.toThrow(
      /extra/,
    );
    await expect(flow.resume('nobody', options)).rejects.toMatchObject({
      code: 'run-not-found',
    });
    await expect(flow.run({}, { ...options, runId })).rejects.toThrow(/already/);
    expect((await flow.resume(runId, options)).error?.message).toBe('down');
  });
});
