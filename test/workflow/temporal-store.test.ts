/** Runs on Temporal that keep their large values in a store. */
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { type Store, workflow } from '../../src/index.js';
import { startWorker, temporalEngine } from '../../src/temporal.js';
import { python, scriptedAgents } from '../support/agents.js';
import { connectToTemporal, newQueue, onTemporal } from '../support/engines.js';
import { gate } from '../support/gate.js';
import { query, scratchDatabase } from '../support/postgres.js';
import { hasPostgres } from '../support/postgres-setting.js';
import { BUILT_COMMAND, BUILT_ENTRY, start } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { deciding, scratchStore, shopTools } from '../support/stores.js';
import { hasTemporal } from '../support/temporal.js';
import { fail } from './fail.js';

const ITEMS = Array.from({ length: 100 }, (_, index) => index);
const FAR_FUTURE = { before: new Date('2200-01-01') };
const LARGE = 'x'.repeat(5000);

/** 700 KB that do not compress. */
const pageOf = (item: number) =>
  createHash('shake256', { outputLength: 350_000 }).update(String(item)).digest('hex');
const digestOf = (pages: string[]) => createHash('sha256').update(pages.join()).digest('hex');

/** The same as `pages`, for a worker that kills itself at item 50 if it is `DOOMED`. */
const PAGES_FILE = `
import { createHash } from 'node:crypto';
import { workflow } from ${JSON.stringify(BUILT_ENTRY)};

export default workflow({ name: 'pages' })
  .phase('page', {
    over: () => ${JSON.stringify(ITEMS)},
    concurrency: 8,
    run({ item }) {
      if (item === 50 && process.env.DOOMED) process.kill(process.pid, 'SIGKILL');
      return createHash('shake256', { outputLength: 350_000 }).update(String(item)).digest('hex');
    },
  })
  .phase('digest', {
    run: ({ results }) => createHash('sha256').update(results.page.join()).digest('hex'),
  });
`;
const pages = workflow({ name: 'pages' })
  .phase('page', { over: () => ITEMS, concurrency: 8, run: ({ item }) => pageOf(item) })
  .phase('digest', { run: ({ results }) => digestOf(results.page) });

const postgresStore = async () => scratchStore(await scratchDatabase());
const handleOf = async (runId: string) => (await connectToTemporal()).workflow.getHandle(runId);
const withStore = (store: Store) => ({ ...newQueue(), store });

/** The size of a run's history, which must be in one execution. */
async function historyBytes(runId: string): Promise<number> {
  const { historySize, raw, runId: execution } = await (await handleOf(runId)).describe();
  expect(raw.workflowExecutionInfo?.firstRunId).toBe(execution);
  return historySize ?? Number.NaN;
}

async function expectPages(result: Awaited<ReturnType<typeof pages.run>>): Promise<void> {
  const digest = digestOf(ITEMS.map(pageOf));
  expect(result.error).toBeUndefined();
  expect([digestOf(result.results.page ?? []), result.results.digest]).toEqual([digest, digest]);
  expect(await historyBytes(result.runId)).toBeLessThan(250_000);
}

const agentWith = await scriptedAgents();

/** Its agent pauses to pay, after a call whose result is large. */
function buying() {
  const { tools, made } = shopTools();
  const large = { name: 'large', description: '', execute: () => 'é'.repeat(700_000) };
  const code = 'size = len(large())\nfinal_answer([size, pay(quote(1))])';
  const { agent } = agentWith([python(code)], { tools: [...tools, large] });
  const flow = workflow({ name: 'buying' })
    .phase('first', { run: () => LARGE })
    .phase('buy', { run: async ({ ask }) => (await ask(agent, 'Buy it.')).answer });
  return { flow, made };
}

describe.skipIf(!hasTemporal || !hasPostgres)('on Temporal, with PostgreSQL', () => {
  test('100 results of 700 KB come back right, and stay out of the history', async () => {
    const options = await onTemporal(pages, withStore(await postgresStore()));
    await expectPages(await pages.run({}, options));
  });

  test('and so they do when their worker is killed and replaced', {
    timeout: 180_000,
  }, async () => {
    const store = await postgresStore();
    const queue = withStore(store);
    const cwd = scratchFolder();
    writeFileSync(join(cwd, 'flow.mjs'), PAGES_FILE);
    const flags = ['--temporal-address', queue.address, '--task-queue', queue.taskQueue];
    const worker = (env: Record<string, string>, ...more: string[]) =>
      start([BUILT_COMMAND, 'worker', 'flow.mjs', ...flags, ...more], { cwd, env });

    const running = pages.run({}, { engine: temporalEngine(queue) });
    const { stderr } = await worker({ DOOMED: '1' }, '--store', store.path).finished;
    expect(stderr).toContain('The worker is ready');
    worker({ CODEWRIGHT_STORE: store.path });
    const result = await running;

    await expectPages(result);
    const resume = ['workflow', 'flow.mjs', '--engine', 'temporal', '--resume', result.runId];
    const without = await start([BUILT_COMMAND, ...resume, ...flags], { cwd }).finished;
    expect(without.stderr).toContain('this client has none');
  });

  test('a damaged value is an error', async () => {
    const store = await postgresStore();
    const flow = workflow({ name: 'damaged' })
      .phase('first', { run: () => LARGE })
      .phase('spoil', {
        run: () => query(store.path, `UPDATE codewright.large_values SET body = '"other"'`),
      })
      .phase('last', { run: () => fail('it was given a wrong value') });

    await expect(flow.run({}, await onTemporal(flow, withStore(store)))).rejects.toMatchObject({
      code: 'state-damaged',
    });
  });

  test('a paused run goes on after `runs copy`', async () => {
    const { flow, made } = buying();
    const [source, target] = [await scratchStore(), await postgresStore()];
    const queue = withStore(source);
    const worker = await startWorker(flow, queue);
    const paused = await flow.run({}, { engine: temporalEngine(queue) }).finally(worker.close);

    const copy = [BUILT_COMMAND, 'runs', 'copy', target.path, '--store', source.path];
    const { stderr } = await start(copy, { cwd: scratchFolder() }).finished;
    const options = await onTemporal(flow, { ...queue, store: target });
    const { results } = await flow.resume(paused.runId, {
      ...options,
      ...deciding(Object(paused)),
    });

    expect(stderr).toContain('Copied 1 run(s)');
    expect([results, made]).toEqual([{ first: LARGE, buy: [700_000, 3] }, ['quote 1', 'pay 2']]);
  });
});

describe.skipIf(!hasTemporal)('on Temporal, with a store', () => {
  test('an input, an item and a result may each be over the payload limit', async () => {
    const text = '"é😀\0'.repeat(300_000);
    const inner = workflow({ name: 'inner' }).phase('echo', { run: ({ input }) => input.text });
    const flow = workflow({ name: 'large' })
      .phase('each', {
        over: ({ input }) => [input.text, 'small'],
        run: ({ item, input }) => ({ item, isInput: item === input.text }),
      })
      .phase('nested', {
        workflow: inner,
        input: ({ results }) => ({ text: results.each[0]?.item }),
      })
      .phase('same', {
        when: ({ results }) => results.nested.echo === text,
        run: ({ results }) => results.each.map(({ isInput }) => isInput),
      });

    const options = await onTemporal(flow, withStore(await scratchStore()));
    const { runId, results } = await flow.run({ text }, options);

    expect([results.same, results.nested?.echo === text]).toEqual([[true, false], true]);
    expect(await historyBytes(runId)).toBeLessThan(100_000);
  });

  test('data that looks like a reference stays data', async () => {
    const value = { $cw: 'stored', value: 'name' };
    const flow = workflow({ name: 'alike' }).phase('each', {
      over: () => [value, [value, LARGE]],
      run: ({ item }) => item,
    });
    const { results } = await flow.run({}, await onTemporal(flow, withStore(await scratchStore())));
    expect(results.each).toEqual([value, [value, LARGE]]);
  });

  test("a value over the store's limit fails its phase, once", async () => {
    const run = vi.fn(() => 'x'.repeat(101_000_000));
    const flow = workflow({ name: 'huge' }).phase('big', { retries: 3, run });
    const { error } = await flow.run({}, await onTemporal(flow, withStore(await scratchStore())));
    expect(error?.message).toMatch(/101.0 MB, and the store takes 100/);
    expect(run).toHaveBeenCalledOnce();
  });

  test("an agent's files and a call that waits stay out of the history", async () => {
    const execute = vi.fn((_input: unknown) => 'sent');
    const input = { type: 'object', properties: { text: { type: 'string' } } };
    const tools = [{ name: 'send', description: '', needsApproval: true, input, execute }];
    const code = 'final_answer([send(text="x" * 500_000), len(open("a.bin", "rb").read())])';
    const agents = [[python(code)], []].map((replies) => agentWith(replies, { tools }).agent);
    const files = [{ name: 'a.bin', data: randomBytes(1_000_000) }];
    const flow = workflow({ name: 'sending' }).phase('send', {
      run: async ({ ask }) => (await ask(Object(agents.shift()), 'Send it.', { files })).answer,
    });
    const options = await onTemporal(flow, withStore(await scratchStore()));
    const onApproval = vi.fn(({ input }) => ({ approved: input.text.length === 500_000 }));

    const { runId, results } = await flow.run({}, { ...options, onApproval });

    expect([results.send, execute.mock.calls.length]).toEqual([['sent', 1_000_000], 1]);
    expect(await historyBytes(runId)).toBeLessThan(100_000);
  });

  test('a run with large results continues as new, and resumes after a failure', async () => {
    const runId = randomUUID();
    const handle = await handleOf(runId);
    const big = vi.fn(() => 'x'.repeat(3_000_000));
    const flow = workflow({ name: 'long' })
      .phase('big', { run: big })
      .phase('lengthen', {
        async run() {
          for (let batch = 0; batch < 21; batch += 1) {
            await Promise.all(ITEMS.map(() => handle.signal('decide', {})));
          }
        },
      })
      .phase('size', {
        run: ({ results, attempt }) => (attempt > 1 ? results.big.length : fail('down')),
      });
    const options = await onTemporal(flow, withStore(await scratchStore()));

    const failed = await flow.run({}, { ...options, runId });
    const last = await handle.describe();
    const { results } = await flow.resume(runId, options);

    expect(last.raw.workflowExecutionInfo?.firstRunId).not.toBe(last.runId);
    expect([failed.error?.message, results.size]).toEqual(['down', 3_000_000]);
    expect(big).toHaveBeenCalledOnce();
  });

  test.each([
    ['no store', async () => undefined, /this worker has none/],
    ['another store', () => scratchStore(), /not in this worker's store/],
  ])('a worker with %s says so, and no call is repeated', async (_, open, message) => {
    const { flow, made } = buying();
    const queue = withStore(await scratchStore());
    const engine = temporalEngine(queue);
    const right = await startWorker(flow, queue);
    const paused = await flow.run({}, { engine }).finally(right.close);

    const wrong = await startWorker(flow, { ...queue, store: await open() });
    const decided = { engine, ...deciding(Object(paused)) };
    const failed = await flow.resume(paused.runId, decided).finally(wrong.close);
    const { results } = await flow.resume(paused.runId, await onTemporal(flow, queue));

    expect(failed.error?.message).toMatch(message);
    expect([results.buy, made]).toEqual([
      [700_000, 3],
      ['quote 1', 'pay 2'],
    ]);
  });

  test("a client without the run's store says so", async () => {
    const flow = workflow({ name: 'kept' }).phase('big', { run: () => LARGE });
    const queue = withStore(await scratchStore());
    const { runId } = await flow.run({}, await onTemporal(flow, queue));
    const resume = (store?: Store) =>
      flow.resume(runId, { engine: temporalEngine({ ...queue, store }) });

    await expect(resume()).rejects.toThrow(/this client has none/);
    await expect(resume(await scratchStore())).rejects.toThrow(/not in this client's store/);
  });

  test('a run that was begun with no store goes on without one', async () => {
    const { flow } = buying();
    const store = await scratchStore();
    const queue = newQueue();
    const options = await onTemporal(flow, { ...queue, store });

    const paused = await flow.run({}, { engine: temporalEngine(queue) });
    const { results } = await flow.resume(paused.runId, {
      ...options,
      ...deciding(Object(paused)),
    });

    expect(results).toEqual({ first: LARGE, buy: [700_000, 3] });
    expect((await store.prune(FAR_FUTURE)).runs).toBe(0);
  });

  test('`prune` spares a run that is paused or resumed, and takes it once it has ended', async () => {
    const store = await scratchStore();
    const pruned = async () => (await store.prune(FAR_FUTURE)).runs;
    const flow = buying().flow.phase('last', {
      run: ({ attempt }) => (attempt > 1 ? pruned() : fail('down')),
    });
    const options = await onTemporal(flow, withStore(store));

    const paused = await flow.run({}, options);
    expect(await pruned()).toBe(0);
    await flow.resume(paused.runId, { ...options, ...deciding(Object(paused)) });
    expect((await flow.resume(paused.runId, options)).results.last).toBe(0);

    expect(await pruned()).toBe(1);
    await expect(flow.resume(paused.runId, options)).rejects.toThrow(/have been pruned/);
  });

  test.each(['cancel', 'terminate'] as const)('`prune` takes a run after a %s', async (end) => {
    const store = await scratchStore();
    const { opened, open } = gate();
    const handle = await handleOf(randomUUID());
    const flow = workflow({ name: 'ended' }).phase('wait', {
      run: () => handle[end]().then(() => opened),
    });
    const options = { ...(await onTemporal(flow, withStore(store))), runId: handle.workflowId };

    await expect(flow.run({}, options).finally(open)).rejects.toThrow(/cancelled|terminated/);

    expect((await store.prune(FAR_FUTURE)).runs).toBe(1);
  });

  test("API keys, an agent's too, stay out of the store and come back", async () => {
    const [ownKey, agentKey] = [`sk-${randomUUID()}`, `sk-${randomUUID()}`];
    vi.stubEnv('SOME_API_KEY', ownKey);
    onTestFinished(() => void vi.unstubAllEnvs());
    const store = await scratchStore();
    const { agent, model } = agentWith([python('final_answer(1)')]);
    Object.assign(model, { apiKey: agentKey });
    const flow = workflow({ name: 'keys' }).phase('quote', {
      run: ({ ask }) => ask(agent, 'Count.').then(() => [LARGE, ownKey, agentKey]),
    });

    const { results } = await flow.run({}, await onTemporal(flow, withStore(store)));

    await store.close();
    const file = readFileSync(store.path, 'latin1');
    expect(results.quote).toEqual([LARGE, ownKey, agentKey]);
    expect([file.includes('[API key '), file.includes(ownKey), file.includes(agentKey)]).toEqual([
      true,
      false,
      false,
    ]);
  });
});

test('a store that cannot keep values is refused', async () => {
  const store = await scratchStore();
  const storage = Object.create(store.storage, { values: { value: undefined } });
  expect(() => temporalEngine({ store: { ...store, storage } })).toThrow(/has no `values`/);
});
