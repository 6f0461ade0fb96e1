import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { createSandbox, type WorkflowEvent, workflow } from '../../src/index.js';
import { python, scriptedAgents } from '../support/agents.js';
import { ENGINES } from '../support/engines.js';
import { deciding, shopTools } from '../support/stores.js';

const agentWith = await scriptedAgents();
const answering = (...answers: string[]) => answers.map((code) => python(`final_answer(${code})`));
const fail = (message: string): never => {
  throw new Error(message);
};
const untilAborted = (signal: AbortSignal) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

function logged(log: string[], name: string) {
  return {
    open: () => log.push(`open ${name}`) && name,
    close: (value: string) => log.push(`close ${value}`),
  };
}

for (const { name: engine, isThere, serve } of ENGINES) {
  describe.skipIf(!isThere)(`on the ${engine} engine`, () => {
    describe('phases', () => {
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
        const run = async () => {
          most = Math.max(most, ++now);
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
        const failed = gate();
        const flow = workflow({ name: 'failure' })
          .phase('bad', { run: () => Promise.resolve(failed.open()).then(() => fail('broke')) })
          .phase('slow', { after: [], run: () => failed.opened.then(() => sleep(1000, 'kept')) })
          .phase('later', { run: () => 1 });

        expect(await flow.run({}, await serve(flow))).toMatchObject({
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
        const inner = workflow({ name: 'inner' })
          .phase('first', {
            run: () => {
              begun.open();
              return sleep(1500);
            },
          })
          .phase('second', { run: () => 1 });
        const flow = workflow({ name: 'outer' })
          .phase('nested', { workflow: inner })
          .phase('bad', { after: [], run: () => begun.opened.then(() => fail('no')) });
        expect(await flow.run({}, await serve(flow))).toMatchObject({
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

    describe('resources', () => {
      test('open before their first user and close after their last, in the order of their needs', async () => {
        const log: string[] = [];
        const flow = workflow({
          name: 'pool',
          resources: { db: logged(log, 'db'), idle: logged(log, 'idle') },
        })
          .resource('cursor', { uses: ['db'], ...logged(log, 'cursor') })
          .phase('before', { run: () => log.push('before') })
          .phase('a', {
            uses: ['cursor'],
            run: ({ resources }) => log.push(`a ${resources.cursor}`),
          })
          .phase('b', { uses: ['db'], run: ({ resources }) => log.push(`b ${resources.db}`) })
          .phase('last', { run: () => log.push('last') });

        await flow.run({}, await serve(flow));

        expect(log.join(', ')).toBe(
          'before, open db, open cursor, a cursor, close cursor, b db, close db, last',
        );
      });

      test('wait for one that needs them to finish closing', async () => {
        const log: string[] = [];
        const closing = gate();
        const slow = {
          uses: ['base'],
          open: () => 1,
          close: () => {
            closing.open();
            return sleep(500).then(() => log.push('close slow'));
          },
        };
        const flow = workflow({ name: 'closing', resources: { base: logged(log, 'base'), slow } })
          .phase('quick', { uses: ['slow'], run: () => 1 })
          .phase('other', { after: [], uses: ['base'], run: () => closing.opened });
        await flow.run({}, await serve(flow));
        expect(log).toEqual(['open base', 'close slow', 'close base']);
      });

      test('that hang while opening are given up on and tried again', async () => {
        const log: string[] = [];
        const signals: AbortSignal[] = [];
        const open = ({ signal }: { signal: AbortSignal }) =>
          signals.push(signal) === 1 ? new Promise(() => {}) : 'second';
        const flow = workflow({
          name: 'stuck',
          resources: { base: logged(log, 'base'), stuck: { open } },
        }).phase('use', {
          uses: ['base', 'stuck'],
          timeoutMs: 500,
          retries: 1,
          run: ({ resources }) => resources.stuck,
        });
        expect((await flow.run({}, await serve(flow))).results).toEqual({ use: 'second' });
        expect([signals.map(({ aborted }) => aborted), log]).toEqual([
          [true, false],
          ['open base', 'close base'],
        ]);
      });

      test('close after a failure', async () => {
        const log: string[] = [];
        const flow = workflow({ name: 'pool', resources: { db: logged(log, 'db') } })
          .resource('broken', { uses: ['db'], open: () => fail('no route') })
          .phase('a', { uses: ['broken'], run: () => 1 })
          .phase('b', { uses: ['db'], run: () => 1 });

        const { error } = await flow.run({}, await serve(flow));

        expect(error?.message).toBe('The resource "broken" could not be opened: no route');
        expect(log).toEqual(['open db', 'close db']);
      });

      test('close after an abort, and the run can be resumed', async () => {
        const log: string[] = [];
        const stop = new AbortController();
        const flow = workflow({ name: 'pool', resources: { db: logged(log, 'db') } })
          .phase('a', { run: () => log.push('a') })
          .phase('b', {
            uses: ['db'],
            run({ signal }) {
              if (stop.signal.aborted) return 'second';
              setTimeout(() => stop.abort(new Error('enough')));
              return untilAborted(signal);
            },
          });
        const options = await serve(flow);
        const runId = crypto.randomUUID();

        await expect(flow.run({}, { ...options, runId, signal: stop.signal })).rejects.toThrow(
          'enough',
        );
        expect(log).toEqual(['a', 'open db', 'close db']);

        expect((await flow.resume(runId, options)).results).toEqual({ a: 1, b: 'second' });
      });

      test('can be a sandbox and a kernel', async () => {
        const flow = workflow({ name: 'kernel' })
          .resource('sandbox', { open: () => createSandbox({ backend: 'wasm' }) })
          .resource('kernel', {
            uses: ['sandbox'],
            open: ({ resources }) => resources.sandbox.open(),
          })
          .phase('set', {
            uses: ['kernel'],
            run: async ({ resources }) => void (await resources.kernel.run('x = 6')),
          })
          .phase('get', {
            uses: ['kernel'],
            run: async ({ resources }) => (await resources.kernel.run('print(x * 7)')).stdout,
          });

        expect((await flow.run({}, await serve(flow))).results.get).toBe('42\n');
      });
    });

    describe('resuming', () => {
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

        expect(first.error).toEqual({ phase: 'each', message: 'item 1: down' });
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

    describe('agents', () => {
      function paying() {
        const { tools, made } = shopTools();
        const { agent, model } = agentWith(
          [python('final_answer(pay(n=quote(n=1)))'), ...answering('"refused"')],
          { tools },
        );
        const flow = workflow({ name: 'pay' })
          .phase('first', { run: () => made.push('first') })
          .phase('buy', { run: async ({ ask }) => (await ask(agent, 'Buy it.')).answer })
          .phase('last', { run: ({ results }) => [results.buy] });
        return { flow, made, model };
      }

      test.for([
        { approved: true, last: [3], calls: ['first', 'quote 1', 'pay 2'], asked: 1 },
        { approved: false, last: ['refused'], calls: ['first', 'quote 1'], asked: 2 },
      ])(
        'pause the workflow for an approval (approved: $approved)',
        async ({ approved, last, calls, asked }) => {
          const { flow, made, model } = paying();
          const options = await serve(flow);

          const paused = await flow.run({}, options);
          expect(paused).toMatchObject({
            status: 'paused',
            approvals: [{ tool: 'pay', input: { n: 2 } }],
          });
          const id = paused.status === 'paused' ? (paused.approvals[0]?.id ?? '') : '';
          expect((await flow.resume(paused.runId, options)).status).toBe('paused');
          await expect(
            flow.resume(paused.runId, { ...options, approvals: { other: { approved } } }),
          ).rejects.toThrow(/other/);
          const done = await flow.resume(paused.runId, {
            ...options,
            approvals: { [id]: { approved } },
          });

          expect([done.results.last, made, model.requests.length]).toEqual([last, calls, asked]);
        },
      );

      test("use the run's onApproval", async () => {
        const { flow } = paying();
        const { results } = await flow.run(
          {},
          { ...(await serve(flow)), onApproval: () => ({ approved: true }) },
        );
        expect(results.last).toEqual([3]);
      });

      test('that are asked something else on resuming fail the phase, and do nothing', async () => {
        const { tools, made } = shopTools();
        const { agent, model } = agentWith(answering('pay(1)'), { tools });
        const flow = workflow({ name: 'drift' }).phase('pay', {
          retries: 1,
          run: ({ ask }) => ask(agent, `Pay. ${Math.random()}`),
        });
        const options = await serve(flow);
        const paused = await flow.run({}, options);
        const { error } = await flow.resume(paused.runId, {
          ...options,
          ...deciding(Object(paused)),
        });
        expect([error?.message, made]).toEqual([
          expect.stringContaining("Keep a task's text the same"),
          [],
        ]);
        model.assertDone();
      });

      test("wait for a person outside the phase's time limit", async () => {
        const { agent } = agentWith(answering('pay(1)'), { tools: shopTools().tools });
        const flow = workflow({ name: 'patient' }).phase('pay', {
          timeoutMs: 4000,
          run: async ({ ask }) => (await ask(agent, 'Pay.')).answer,
        });
        const onApproval = () => sleep(4100, { approved: true });
        expect((await flow.run({}, { ...(await serve(flow)), onApproval })).results).toEqual({
          pay: 2,
        });
      });

      test('take turns on a channel until the check passes', async () => {
        const writer = agentWith(answering('"draft"', '"final"'), {
          name: 'writer',
          description: 'Writes.',
        });
        const critic = agentWith(answering('"too short"'), {
          name: 'critic',
          description: 'Reads.',
        });
        const flow = workflow({ name: 'talk' }).phase('talk', {
          run: ({ discuss }) =>
            discuss({
              agents: [writer.agent, critic.agent],
              task: 'Write it.',
              until: ({ messages }) => messages.at(-1)?.text === 'final',
            }),
        });

        const { results } = await flow.run({}, await serve(flow));

        expect(results.talk).toEqual({
          task: 'Write it.',
          status: 'completed',
          messages: [
            { from: 'writer', text: 'draft' },
            { from: 'critic', text: 'too short' },
            { from: 'writer', text: 'final' },
          ],
        });
        expect(writer.told(1)).toContain('critic: too short');
      });

      test('stop after 10 iterations', async () => {
        const { agent, model, told } = agentWith(answering(...Array(11).fill('1')));
        const flow = workflow({ name: 'talk' }).phase('talk', {
          run: ({ discuss }) =>
            discuss({ agents: [agent], task: 'Try.', until: () => 'still wrong' }),
        });

        const { results } = await flow.run({}, await serve(flow));

        expect([results.talk?.status, model.requests.length]).toEqual(['failed', 10]);
        expect(told(1)).toContain('check: still wrong');
      });
    });
  });
}
