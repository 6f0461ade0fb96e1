/** What holds on Temporal when workers die or stall, and when a history grows long. */
import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowClient } from '@temporalio/client';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { workflow } from '../../src/index.js';
import { startWorker, temporalEngine } from '../../src/temporal.js';
import { python, scriptedAgents } from '../support/agents.js';
import { connectToTemporal, newQueue, onTemporal } from '../support/engines.js';
import { gate } from '../support/gate.js';
import { BUILT_COMMAND, BUILT_ENTRY, start } from '../support/processes.js';
import { scratchFolder } from '../support/scratch.js';
import { deciding, shopTools } from '../support/stores.js';
import { hasTemporal } from '../support/temporal.js';

/** A worker's file. Its `tool` sends the worker `signal` the first time that any worker calls it. */
const shop = (code: string, signal: string) => `
import { appendFileSync, existsSync, writeFileSync } from 'node:fs';
import { Agent, tool, workflow } from ${JSON.stringify(BUILT_ENTRY)};
import { scriptedModel } from ${JSON.stringify(BUILT_ENTRY.replace('index', 'testing'))};

function strikeOnce() {
  if (existsSync('struck')) return;
  writeFileSync('struck', '');
  process.kill(process.pid, '${signal}');
}
const logged = (name, more, then = () => {}) => tool({
  name, description: '', ...more,
  execute() { appendFileSync('made', name + ' '); then(); return name; },
});
const tools = [
  logged('quote'),
  logged('pay', { needsApproval: true }),
  logged('ship', { needsApproval: true }, strikeOnce),
  logged('wait', {}, strikeOnce),
  logged('mail'),
];

export default workflow({ name: 'shop' }).phase('buy', {
  async run({ ask }) {
    const model = scriptedModel([${JSON.stringify(python(code))}]);
    const agent = new Agent({ model, tools });
    const files = [{ name: 'order.txt', data: 'seven' }];
    return (await ask(agent, 'Buy it.', { files }).finally(() => agent.close())).answer;
  },
});
`;

/** The second starts late, so that all the polls which the first left open are ahead of its own. */
async function runOnTwoWorkers(source: string) {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, 'flow.mjs'), source);
  const queue = newQueue();
  const flags = ['--temporal-address', queue.address, '--task-queue', queue.taskQueue];
  const addWorker = async () => {
    const worker = start([BUILT_COMMAND, 'worker', 'flow.mjs', ...flags], { cwd });
    await worker.shows(queue.taskQueue);
    return { worker };
  };
  const { worker: first } = await addWorker();

  const flow = workflow({ name: 'shop' }).phase('buy', { run: (): unknown => null });
  const options = { engine: temporalEngine(queue), onApproval: () => ({ approved: true }) };
  const read = (name: string) => readFileSync(join(cwd, name), 'utf8').trim();
  const running = flow.run({}, options);
  await vi.waitUntil(() => existsSync(join(cwd, 'struck')), { timeout: 60_000 });
  await addWorker();
  return { ...(await running), read, first };
}

const agentWith = await scriptedAgents();

describe.skipIf(!hasTemporal)('on Temporal', () => {
  test('a worker that dies in an approved call leaves no call to be made again', async () => {
    const code = `made = [open("order.txt").read(), quote(), pay()]
try: ship()
except ToolError as error: made.append(str(error)[:15])
final_answer(made + [mail()])`;

    const { results, read } = await runOnTwoWorkers(shop(code, 'SIGKILL'));

    expect(results.buy).toEqual(['seven', 'quote', 'pay', 'outcome unknown', 'mail']);
    expect(read('made')).toBe('quote pay ship mail');
  });

  test('a worker that was taken for dead, and wakes, makes no call', async () => {
    const code = 'try: wait()\nexcept ToolError: pass\nfinal_answer(mail())';

    const { results, error, read, first } = await runOnTwoWorkers(shop(code, 'SIGSTOP'));
    first.child.kill('SIGCONT');
    // It ends only once its task has.
    first.child.kill('SIGTERM');
    await first.finished;

    expect([error, results.buy, read('made')]).toEqual([undefined, 'mail', 'wait mail']);
  });

  test('a client asks for news only as often as there is some', async () => {
    const { prototype } = WorkflowClient;
    const [queries, updates] = ['_queryWorkflowHandler', '_startUpdateHandler'].map((name) =>
      vi.spyOn(Object(prototype), name),
    );
    onTestFinished(() => void vi.restoreAllMocks());
    const flow = workflow({ name: 'quiet' }).phase('slow', { run: () => sleep(3000) });

    await flow.run({}, await onTemporal(flow));

    expect(queries).not.toHaveBeenCalled();
    // For its start, its end, and at most one that finds the run over.
    expect(updates?.mock.calls.length).toBeOneOf([2, 3]);
  });

  test('clients that have gone away leave room for another', async () => {
    const { opened, open } = gate();
    const flow = workflow({ name: 'watched' }).phase('slow', { run: () => opened });
    const options = await onTemporal(flow);
    const runId = randomUUID();
    const started = vi.fn();
    const first = flow.run({}, { ...options, runId, onEvent: started });
    await vi.waitUntil(() => started.mock.calls.length > 1, { timeout: 60_000 });

    const handle = (await connectToTemporal()).workflow.getHandle(runId);
    const args = [{ events: 1, pauses: 0, progress: 0 }];
    for (let count = 0; count < 15; count += 1) {
      await handle.startUpdate('news', { args, waitForStage: 'ACCEPTED' });
    }
    open();

    expect((await first).status).toBe('completed');
  });

  test('a long history continues as new, and repeats neither a task nor a call', async () => {
    const { tools, made } = shopTools();
    const { agent, model } = agentWith([python('final_answer(pay(quote(1)))')], { tools });
    const ran: number[] = [];
    // Each item is given the input, so these come to 15 MB of history.
    const flow = workflow({ name: 'long' })
      .phase('buy', { run: async ({ ask }) => (await ask(agent, 'Buy it.')).answer })
      .phase('each', {
        after: [],
        over: () => Array.from({ length: 50 }, (_, index) => index),
        concurrency: 2,
        run: ({ item }) => ran.push(item) && item,
      });
    const options = await onTemporal(flow);
    const seen: string[] = [];
    const onEvent = (event: { type: string; phase?: string }) => {
      if (event.phase === 'each' && event.type !== 'phase-progress') seen.push(event.type);
    };

    const paused = await flow.run({ padding: 'x'.repeat(300_000) }, { ...options, onEvent });
    const { results } = await flow.resume(paused.runId, {
      ...options,
      ...deciding(Object(paused)),
    });

    const last = await (await connectToTemporal()).workflow.getHandle(paused.runId).describe();
    expect(last.raw.workflowExecutionInfo?.firstRunId).not.toBe(last.runId);
    expect([results.buy, made, model.requests.length]).toEqual([3, ['quote 1', 'pay 2'], 1]);
    expect(results.each).toEqual(ran.toSorted((a, b) => a - b));
    expect(ran).toHaveLength(50);
    expect(seen.filter((type) => type === 'phase-start')).toHaveLength(1);
  });

  test('a decision that comes while its task works on another is kept', async () => {
    const { tools, made } = shopTools();
    const code = 'import asyncio\nfinal_answer(await asyncio.gather(pay.aio(1), pay.aio(2)))';
    const { agent } = agentWith([python(code)], { tools });
    let beforePausing = async () => {};
    const flow = workflow({ name: 'late' }).phase('buy', {
      run: async ({ ask }) => (await ask(agent, 'Buy it.').finally(beforePausing)).answer,
    });
    const options = await onTemporal(flow);
    const paused = await flow.run({}, options);
    const [first, second] = (paused.status === 'paused' ? paused.approvals : []).map(({ id }) => ({
      [id]: { approved: true },
    }));
    const handle = (await connectToTemporal()).workflow.getHandle(paused.runId);
    beforePausing = () => handle.signal('decide', second);

    const { status } = await flow.resume(paused.runId, { ...options, approvals: first });

    expect([status, made.sort()]).toEqual(['completed', ['pay 1', 'pay 2']]);
  });

  test('a run pauses and goes on though its results so far are over the payload limit', async () => {
    const { tools } = shopTools();
    const { agent } = agentWith([python('final_answer(pay(1))')], { tools });
    const flow = workflow({ name: 'heavy' })
      .phase('each', { over: () => [1, 2, 3], run: () => 'x'.repeat(900_000) })
      .phase('buy', { after: [], run: async ({ ask }) => (await ask(agent, 'Buy it.')).answer });
    const options = await onTemporal(flow);

    const paused = await flow.run({}, options);
    const done = await flow.resume(paused.runId, { ...options, ...deciding(Object(paused)) });

    expect([paused.results.each?.length, done.results.buy]).toEqual([3, 2]);
  });

  test('fan-outs side by side have at most 1,000 activities pending', async () => {
    const { opened, open } = gate();
    const wide = (length: number) => ({
      after: [],
      over: () => Array.from({ length }, (_, index) => index),
      run: () => opened,
    });
    const flow = workflow({ name: 'wide' })
      .phase('a', wide(500))
      .phase('b', wide(500))
      .phase('c', wide(10));
    const options = await onTemporal(flow);
    const handle = (await connectToTemporal()).workflow.getHandle(randomUUID());
    const stop = new AbortController();
    const running = flow.run({}, { ...options, runId: handle.workflowId, signal: stop.signal });
    onTestFinished(async () => {
      stop.abort();
      await running.catch(open);
    });

    const hasAllItems = async () => {
      const { events } = await handle.fetchHistory().catch(() => ({ events: [] }));
      return events?.filter((event) => event.activityTaskCompletedEventAttributes).length === 3;
    };
    await vi.waitUntil(hasAllItems, { timeout: 40_000, interval: 500 });
    // It is answered only once the workflow has taken those items in.
    await handle.executeUpdate('news', { args: [null] });

    expect((await handle.describe()).raw.pendingActivities).toHaveLength(1000);
  });

  test('tasks that pause together with large files do not overfill the history', async () => {
    const { tools } = shopTools();
    const items = Array.from({ length: 30 }, (_, index) => index);
    const replies = items.map(() => python('pay(1)'));
    const { agent } = agentWith(replies, { tools });
    const { opened, open } = gate();
    let waiting = items.length;
    const flow = workflow({ name: 'bulky' }).phase('buy', {
      over: () => items,
      run: ({ ask }) =>
        ask(agent, 'Buy it.', { files: [{ name: 'a.bin', data: randomBytes(1_350_000) }] }).finally(
          () => (--waiting === 0 ? open() : opened),
        ),
    });
    const queue = newQueue();
    const worker = await startWorker(flow, { ...queue, concurrency: items.length });
    onTestFinished(() => worker.close());

    const paused = await flow.run({}, { engine: temporalEngine(queue) });

    expect([paused.status, paused.error]).toEqual(['paused', undefined]);
  });

  test('a pause keeps variables, files and a large result', async () => {
    const { tools, made } = shopTools();
    const large = { name: 'large', description: '', execute: () => 'é'.repeat(700_000) };
    const replies = [
      'kept = 5\nopen("made.txt", "w").write("made")',
      'size = len(large())\nfinal_answer([kept, size, pay(1), open("made.txt").read(), len(open("given.bin", "rb").read())])',
    ];
    // It fits in the journal once, and not twice.
    const files = [{ name: 'given.bin', data: randomBytes(1_000_000) }];
    const fresh = [replies, []].map((cells) =>
      agentWith(cells.map(python), { tools: [...tools, large] }),
    );
    // Another agent each time, as on another worker.
    const flow = workflow({ name: 'kept' }).phase('buy', {
      run: async ({ ask }) => (await ask(Object(fresh.shift()).agent, 'Buy it.', { files })).answer,
    });

    const onApproval = () => ({ approved: true });
    const { results } = await flow.run({}, { ...(await onTemporal(flow)), onApproval });

    expect([results.buy, made]).toEqual([[5, 700_000, 2, 'made', 1_000_000], ['pay 1']]);
  });
});
