/** Compiled by test/docs/types.test.ts, and never run. */
import { type PhaseContext, phase, workflow } from 'codewright';
import { expectTypeOf } from 'vitest';
import { z } from 'zod';

const flow = workflow({
  name: 'typed',
  input: z.object({ limit: z.number().default(5) }),
  resources: { db: { open: async () => ({ rows: ['a'] }), close: (db) => db.rows } },
})
  .phase('fetch', {
    uses: ['db'],
    run({ input, resources }) {
      expectTypeOf(input).toEqualTypeOf<{ limit: number }>();
      return resources.db.rows;
    },
  })
  .phase('count', { when: ({ input }) => input.limit > 1, run: async () => 1 })
  .phase('lengths', {
    after: ['fetch'],
    over: ({ results }) => results.fetch,
    run: ({ item }) => item.length,
  })
  .phase('report', {
    after: ['count', 'lengths'],
    run: ({ results }) =>
      expectTypeOf(results).toEqualTypeOf<{ fetch: string[]; lengths: number[]; count?: number }>(),
  });

// @ts-expect-error There is no such phase.
flow.phase('a', { after: ['fech'], run: () => 1 });
// @ts-expect-error There is no such resource.
flow.phase('a', { uses: ['bd'], run: () => 1 });
// @ts-expect-error The name is taken.
flow.phase('fetch', { run: () => 1 });
// @ts-expect-error It is no ancestor.
flow.phase('a', { after: ['fetch'], run: ({ results }) => results.lengths });
// @ts-expect-error It is not among `uses`.
flow.phase('a', { run: ({ resources }) => resources.db });
// @ts-expect-error The input is of the wrong type.
await flow.run({ limit: '5' });

class Steps {
  @phase({ retries: 1 })
  async greet({ runId }: PhaseContext) {
    return runId;
  }
}

const outer = await workflow({ name: 'outer' })
  .phase('inner', { workflow: flow, input: () => ({ limit: 1 }) })
  .phases(new Steps())
  .run({});
if (outer.status === 'completed') {
  expectTypeOf(outer.results.inner.lengths).toEqualTypeOf<number[]>();
  expectTypeOf(outer.results.greet).toEqualTypeOf<string | undefined>();
}

workflow({ name: 'encoded' })
  .phase('a', {
    run: () => ({
      at: new Date(),
      ids: new Set([1]),
      by: new Map([['a', 1n]]),
      note: '' as string | undefined,
    }),
  })
  .phase('b', { run() {} })
  .phase('c', {
    run: ({ results }) =>
      expectTypeOf(results).toEqualTypeOf<{
        a: { at: string; ids: number[]; by: Record<string, bigint>; note: string | undefined };
        b: null;
      }>(),
  });

type Json = string | number | boolean | null | Json[] | { [key: string]: Json };
type Days = Date | Days[];
declare const mixed: {
  json: Json;
  days: Days;
  pair: [Date, number];
  bytes: Buffer;
  loose: ReturnType<typeof JSON.parse>;
};
workflow({ name: 'recursive' })
  .phase('a', { run: () => mixed })
  .phase('b', {
    run({ results: { a } }) {
      expectTypeOf(a.pair).toEqualTypeOf<[string, number]>();
      expectTypeOf(a.bytes).toEqualTypeOf<Uint8Array>();
      const json: Json[] = [a.json, a.days, a.loose];
      return json;
    },
  });
