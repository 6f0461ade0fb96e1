import { randomUUID } from 'node:crypto';
import type { Agent } from '../agent/agent.js';
import { type QueuedTask, queueTask } from '../agent/queued-task.js';
import { CodewrightError, messageOf, unless } from '../core/errors.js';
import { suggest } from '../core/options.js';
import { type Waiting, watchWaiting } from '../core/progress.js';
import type { Decision } from '../kernel/call-handler.js';
import type { RunEvent } from '../runs/events.js';
import { checkStoredDecisions, leaveDecisions, type Queuing, takeOver } from '../runs/resume.js';
import { isResumable } from '../runs/run-state.js';
import {
  isUnderWay,
  RunCancelled,
  type RunStatus,
  type RunStorage,
  type RunSummary,
  runNotFound,
} from '../runs/storage.js';
import type { Store } from '../runs/store.js';
import { checkTokens } from '../runs/users.js';
import { graphOf } from '../workflow/definition.js';
import { checkSameGraph } from '../workflow/graph-changes.js';
import { queueWorkflow, recordedGraph } from '../workflow/local-engine.js';
import { type AnyWorkflow, requestOf } from '../workflow/workflow.js';
import { packInput } from '../workflow/workflow-input.js';
import type { Caller } from './callers.js';
import { once, type Repeatable, recordsOf } from './idempotency.js';
import type { Monitor } from './monitor.js';
import type { Limits } from './options.js';
import { Refusal } from './refusal.js';
import { RunQueue } from './run-queue.js';

interface DriverOptions {
  agent: Agent;
  store: Store;
  limits: Limits;
  monitor: Monitor;
  workflows: readonly AnyWorkflow[] | undefined;
}

/** What a client gives of a task. */
export type Task = Omit<QueuedTask, 'agent' | keyof Queuing>;

const RETRY_MS = 1000;

/** Does the server's work. Each run is put in the store as it is accepted, and driven by resuming it. */
export class RunDriver {
  readonly storage: RunStorage;
  readonly queue: RunQueue;
  readonly workflows = new Map<string, AnyWorkflow>();
  /** The installs and downloads that runs here are waiting for, by run. */
  readonly waiting = new Map<string, Waiting>();
  readonly #options: DriverOptions;
  /** The runs that have started here. Each settles once its last status is in the store. */
  readonly #started = new Map<string, Promise<void>>();

  constructor(options: DriverOptions) {
    for (const flow of options.workflows ?? []) {
      const clash = `createApi: two workflows are named "${flow.name}".`;
      if (this.workflows.has(flow.name)) throw new CodewrightError('invalid-option', clash);
      this.workflows.set(flow.name, flow);
    }
    this.#options = options;
    this.storage = options.store.storage;
    this.queue = new RunQueue(this.storage, options.limits);
  }

  /** Like the store's, which lags a little behind a run that starts or stops here. */
  async find(runId: string): Promise<RunSummary | undefined> {
    const wasStarted = this.#started.get(runId);
    const summary = await this.storage.find(runId);
    const ending = wasStarted ?? this.#started.get(runId);
    if (ending && summary?.status === 'queued') return { ...summary, status: 'running' };
    if (!summary || !ending || !isResumable(summary)) return summary;
    await ending;
    return this.storage.find(runId);
  }

  /** Gives the run's id. */
  start(caller: Caller, task: Task, request: Repeatable | undefined): Promise<string> {
    const agent = this.#options.agent.name;
    return this.#begin(caller, request, undefined, (runId, queuing) =>
      queueTask(this.storage, runId, { ...task, ...queuing, agent }),
    );
  }

  /** Gives the run's id. */
  async startWorkflow(
    caller: Caller,
    name: string,
    given: unknown,
    request: Repeatable | undefined,
  ) {
    const flow = this.workflows.get(name);
    if (!flow) {
      const message = `There is no workflow ${JSON.stringify(name)}. ${suggest(name, [...this.workflows.keys()])}`;
      throw new Refusal(404, 'workflow-not-found', message);
    }
    const { store } = this.#options;
    const input = await packInput(flow.definition, given);
    return this.#begin(caller, request, flow, (runId, queuing) =>
      queueWorkflow(requestOf(flow, runId, { store }), input, queuing),
    );
  }

  /** The decisions are in the store when this settles. */
  resume(runId: string, decisions: Record<string, Decision>, request?: Repeatable): Promise<void> {
    const { storage } = this;
    const decides = Object.keys(decisions).length > 0;
    return once(storage, runId, request, async () => {
      // A client may answer an `approval-request` before the run has come to rest.
      const wasUnderWay = decides && isUnderWay(await storage.find(runId));
      if (decides && (await leaveDecisions(storage, runId, decisions))) return;
      const summary = await this.find(runId);
      if (!summary) throw runNotFound(runId);
      if (isResumable(summary)) {
        return this.#requeue(summary, decisions, request).catch(async (error: unknown) => {
          // Its driver may have found these very decisions as it paused, and queued it again.
          if (!wasUnderWay || Object(error).code !== 'run-busy') throw error;
          if (!(await leaveDecisions(storage, runId, decisions))) {
            await checkStoredDecisions(storage, runId, decisions);
          }
        });
      }

      if (decides && isUnderWay(summary)) return this.resume(runId, decisions);
      if (summary.status === 'queued') return;
      // Decisions that were left for a run at work may have ended it, and leave no record of their request.
      if (wasUnderWay || (decides && request))
        return checkStoredDecisions(storage, runId, decisions);
      const state = summary.status === 'running' ? 'is under way' : 'has ended';
      throw new Refusal(409, 'not-resumable', `That run ${state}, so there is nothing to resume.`);
    });
  }

  async #begin(
    { user, identity }: Caller,
    request: Repeatable | undefined,
    flow: AnyWorkflow | undefined,
    store: (runId: string, queuing: Queuing) => Promise<void>,
  ): Promise<string> {
    const runId = request?.id ?? randomUUID();
    await once(this.storage, runId, request, () =>
      this.#enqueue({ runId, user }, flow, request, (records) =>
        store(runId, { user, context: identity, records }),
      ),
    );
    return runId;
  }

  async #requeue(summary: RunSummary, approvals: Record<string, Decision>, request?: Repeatable) {
    const { runId } = summary;
    await this.#enqueue(summary, await this.#workflowOf(summary), request, async (records) => {
      const { journal, before } = await takeOver(this.storage, { runId, approvals });
      const { writer } = journal;
      for (const [name, value] of Object.entries(records)) writer?.addRecord(runId, name, value);
      // Another replica may have taken it to its end since it was found.
      await writer?.release(isResumable(before) ? 'queued' : before.status).catch(async (error) => {
        await writer.abandon('interrupted');
        throw error;
      });
    });
  }

  async #enqueue(
    { runId, user }: Pick<RunSummary, 'runId' | 'user'>,
    flow: AnyWorkflow | undefined,
    request: Repeatable | undefined,
    store: (records: Record<string, unknown>) => Promise<void>,
  ): Promise<void> {
    const { limits, monitor } = this.#options;
    const allowance = limits.perUser.tokensPerDay;
    if (user !== undefined && allowance !== null) await checkTokens(this.storage, user, allowance);
    const records = { ...recordsOf(request), ...(user !== undefined && { allowance }) };
    const queuedAt = performance.now();

    // A run that is left in the store as queued here would hold up its conversation for good.
    const drop = (): Promise<void> =>
      this.#giveUp(runId, ['queued'], 'interrupted').catch(() => {
        if (this.queue.isClosed) return;
        setTimeout(() => this.queue.has(runId) || drop(), RETRY_MS).unref();
      });
    const noteWaiting = (waiting: Waiting | undefined) => {
      if (waiting && this.#started.has(runId)) this.waiting.set(runId, waiting);
      else this.waiting.delete(runId);
    };
    const perform = (signal: AbortSignal) => {
      const ending = watchWaiting(noteWaiting, () =>
        this.#drive(runId, flow, signal, performance.now() - queuedAt),
      )
        .catch((error: unknown) => {
          monitor.fault(error, { runId, user });
          return drop();
        })
        .finally(() => {
          this.waiting.delete(runId);
          if (this.#started.get(runId) === ending) this.#started.delete(runId);
        });
      this.#started.set(runId, ending);
      return ending;
    };
    await this.queue.add({ runId, user, perform, drop }, () => store(records));
  }

  async #drive(
    runId: string,
    flow: AnyWorkflow | undefined,
    signal: AbortSignal,
    queuedMs: number,
  ) {
    const { agent, store, monitor } = this.#options;
    const summary = await this.storage.find(runId);
    if (summary?.status !== 'queued') return;
    const watcher = monitor.runStarted(summary, queuedMs);
    let result: Extract<RunEvent, { type: 'run-end' }>['result'] | undefined;
    let hasBegun = false;
    const onEvent = (event: RunEvent) => {
      hasBegun = true;
      if (event.type !== 'output') this.waiting.delete(runId);
      watcher.onEvent(event);
      if (event.type === 'run-end' && event.parentId === undefined) result = event.result;
    };

    try {
      if (flow) result = await flow.resume(runId, { store, signal, onEvent });
      else for await (const event of agent.resumeStream(runId, { signal })) onEvent(event);
    } catch (error) {
      if (signal.aborted || error instanceof RunCancelled) return watcher.end('interrupted');
      const isLost = error instanceof CodewrightError && error.code === 'run-lost';
      watcher.end(isLost ? 'interrupted' : 'failed', { error });
      // A resume that is refused leaves the run interrupted, and its client would never learn why.
      const from = hasBegun ? [] : ['queued'];
      if (!isLost) await this.#giveUp(runId, ['interrupted', ...from], 'failed', messageOf(error));
      return;
    }

    const failure = result?.status === 'failed' ? result.error : undefined;
    const error = failure && new Error(failure.message, { cause: failure.cause });
    watcher.end(result?.status ?? 'interrupted', error && { error });
    if (result?.status !== 'paused' || signal.aborted) return;

    // A decision may have come as it paused.
    const left = (await this.storage.read(runId)).leftDecisions();
    if (!result.approvals.some(({ id }) => Object.hasOwn(left, id))) return;
    await this.#requeue(summary, {}).catch(unless('run-busy'));
  }

  /** Gives a run another status, if it still has one of these and nobody else has it. */
  async #giveUp(runId: string, from: string[], to: RunStatus, error?: string): Promise<void> {
    if (!from.includes((await this.storage.find(runId))?.status ?? '')) return;
    const taken = await this.storage.takeOver(runId).catch(unless('run-busy'));
    await taken?.writer.abandon(to, error);
  }

  /** The workflow that can go on with a run, or nothing for the agent. Throws if neither can. */
  async #workflowOf({ runId, agent, workflow }: RunSummary): Promise<AnyWorkflow | undefined> {
    const flow = this.workflows.get(workflow ?? '');
    const graph = recordedGraph(await this.storage.read(runId), runId);
    if (flow && graph) checkSameGraph(graph, graphOf(flow.definition));
    if (flow || (!graph && (agent === undefined || agent === this.#options.agent.name))) {
      return flow;
    }

    const owner = graph ? `workflow "${workflow}"` : `agent "${agent}"`;
    const message = `That is a run of the ${owner}, which is not served here. Try \`codewright resume\`.`;
    throw new Refusal(409, 'not-resumable', message);
  }
}
