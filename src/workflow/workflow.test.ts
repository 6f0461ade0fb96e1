import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, expectTypeOf, test, vi } from 'vitest';
import { z } from 'zod';
import { python, scriptedAgents } from '../../test/support/agents.js';
import { deciding, scratchStore, shopTools } from '../../test/support/stores.js';
import { type PhaseContext, phase, workflow } from '../index.js';

const agentWith = await scriptedAgents();
const run = () => 1;

describe('a definition', () => {
  const flow = workflow({ name: 'w', resources: { db: { open: run } } }).phase('fetch', { run });

  test.for<[string, string, object, RegExp]>([
    ['a wrong phase', 'b', { after: ['fetc'], run }, /no phase "fetc" above it.*fetch/],
    ['a wrong resource', 'b', { uses: ['bd'], run }, /no resource "bd".*db/],
    ['a name used twice', 'fetch', { run }, /one of that name already/],
    ['a name with a slash', 'a/b', { run }, /expected up to 100 letters/],
    ['nothing to run', 'b', {}, /give it `run`/],
    ['a misspelt option', 'b', { run, retry: 2 }, /retry/],
  ])('with %s is refused at once', ([, name, options, message]) => {
    expect(() => Object(flow).phase(name, options)).toThrow(message);
  });

  test('with resources that need each other is refused', () => {
    const resources = { a: { uses: ['b'], open: run }, b: { uses: ['a'], open: run } };
    expect(() => workflow({ name: 'w', resources })).toThrow('a → b → a');
  });

  test('with no phase says that each call gives a new workflow', async () => {
    await expect(workflow({ name: 'w' }).run({})).rejects.toThrow(/keep what it returns/);
  });

  test('checks its input before anything runs', async () => {
    const input = z.object({ n: z.number() });
    const checked = workflow({ name: 'w', input }).phase('a', { run: () => expect.unreachable() });
    await expect(checked.run(Object({ n: 'x' }))).rejects.toThrow(/n/);
    expectTypeOf(checked.run).parameter(0).toEqualTypeOf<{ n: number }>();
  });
});

test('phases can be objects and decorated methods', async () => {
  const seed = { name: 'seed', run: () => 2 } as const;
  class Steps {
    factor = 10;
    scale({ results }: PhaseContext<unknown, { seed: number }>) {
      return results.seed * this.factor;
    }
    aside({ results }: PhaseContext<unknown, object>) {
      return Object.keys(results);
    }
  }
  // As `@phase` would: the test runner leaves decorators to Node, which has none yet.
  phase(Steps.prototype.scale, Object({ kind: 'method' }));
  phase({ after: ['seed'] })(Steps.prototype.aside, Object({ kind: 'method' }));

  const { results } = await workflow({ name: 'w' }).phase(seed).phases(new Steps()).run({});
  expect(results).toEqual({ seed: 2, scale: 20, aside: ['seed'] });
});

test('a break can add a message or quit, between phases and between iterations', async () => {
  const { agent, told } = agentWith(['no', 'yes'].map((text) => python(`final_answer("${text}")`)));
  const flow = workflow({ name: 'w' })
    .phase('first', { run })
    .phase('talk', {
      run: ({ discuss }) =>
        discuss({ agents: [agent], task: 'Agree.', until: (it) => it.messages.length > 1 }),
    });
  const store = await scratchStore();
  const onBreak = vi.fn();

  onBreak.mockReturnValueOnce({ message: 'Be brief.' }).mockReturnValueOnce({ quit: true });
  const paused = await flow.run({}, { store, onBreak });
  expect(paused).toMatchObject({ status: 'paused', approvals: [] });
  expect(onBreak.mock.calls).toMatchObject([[{ phase: 'talk' }], [{ iteration: 2 }]]);
  expect(told(0)).toContain('Be brief.');

  onBreak.mockReturnValue({ message: 'Please.' });
  const { results } = await flow.resume(paused.runId, { store, onBreak });
  expect(results.talk?.messages.map(({ text }) => text)).toEqual(['no', 'Please.', 'yes']);
});

test('after a quit, no phase beside it is asked about or begun', async () => {
  const flow = workflow({ name: 'w' })
    .phase('a', { run })
    .phase('b', { run })
    .phase('c', { after: ['a'], run });
  const onBreak = vi.fn().mockResolvedValueOnce({ quit: true });
  expect((await flow.run({}, { onBreak })).phases).toEqual({
    a: 'completed',
    b: 'pending',
    c: 'pending',
  });
  expect(onBreak).toHaveBeenCalledOnce();
});

test('on resuming, an ask that comes late is not taken for one that has changed', async () => {
  const { tools, made } = shopTools();
  const replying = (messages: { content: string }[]) =>
    python(messages.at(-1)?.content.includes('Pay.') ? 'final_answer(pay(1))' : 'final_answer(0)');
  const { agent } = agentWith([replying, replying, replying], { tools });
  const flow = workflow({ name: 'w' }).phase('both', {
    async run({ ask }) {
      const paid = ask(agent, 'Pay.').then(() => ask(agent, 'Sum up.'));
      // The first time it asks at once, and the second time only after the other branch has ended.
      const late = (isResumed ? paid : Promise.resolve()).then(() => ask(agent, 'Review.'));
      await Promise.all([paid, late]);
    },
  });
  let isResumed = false;
  const store = await scratchStore();
  const paused = await flow.run({}, { store });
  isResumed = true;
  const { status } = await flow.resume(paused.runId, { store, ...deciding(Object(paused)) });
  expect([status, made]).toEqual(['completed', ['pay 1']]);
});

test('a slow close holds up only what the resource needs', async () => {
  let release = () => {};
  const slow = {
    open: run,
    close: () =>
      new Promise<void>((resolve) => {
        release = resolve;
      }),
  };
  const flow = workflow({ name: 'w', resources: { slow, quick: { open: run } } })
    .phase('a', { uses: ['slow'], run })
    .phase('b', { after: [], uses: ['quick'], run: () => sleep(50) })
    .phase('c', { run: () => release() });
  expect((await flow.run({})).status).toBe('completed');
});

test('in any graph, each phase runs once after its ancestors, through a failure and a resume', async () => {
  const store = await scratchStore();
  const node = fc.record({
    after: fc.array(fc.nat(), { maxLength: 3 }),
    kind: fc.constantFrom('plain', 'plain', 'unwanted', 'failsOnce'),
  });
  const property = fc.asyncProperty(
    fc.array(node, { minLength: 1, maxLength: 12 }),
    async (nodes) => {
      const expected: { lineage: string[]; isSkipped: boolean }[] = [];
      const finished: string[] = [];
      let flow = Object(workflow({ name: 'w', concurrency: 3 }));

      for (const [index, { after: picks, kind }] of nodes.entries()) {
        const after = index === 0 ? [] : picks.map((pick) => pick % index);
        const before = after.flatMap((each) => expected[each] ?? []);
        const seen = [...new Set(before.flatMap(({ lineage }) => lineage))].sort();
        const isSkipped =
          kind === 'unwanted' || (before.length > 0 && before.every((each) => each.isSkipped));
        expected.push({ lineage: isSkipped ? seen : [...seen, `p${index}`], isSkipped });

        flow = flow.phase(`p${index}`, {
          after: after.map((each) => `p${each}`),
          when: () => kind !== 'unwanted',
          run({ results, attempt }: PhaseContext<unknown, object>) {
            if (kind === 'failsOnce' && attempt === 1) throw new Error('once');
            expect(Object.keys(results).sort()).toEqual(seen);
            return finished.push(`p${index}`);
          },
        });
      }

      let result = await flow.run({}, { store });
      while (result.error?.message === 'once') result = await flow.resume(result.runId, { store });
      expect(result.error).toBeUndefined();
      const wanted = expected.flatMap(({ isSkipped }, index) => (isSkipped ? [] : `p${index}`));
      expect(finished.sort()).toEqual(wanted.sort());
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 100 });
});
