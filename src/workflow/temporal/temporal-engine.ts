/** The client's side of a run on Temporal: starting it, following it and deciding its calls. */
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, WorkflowHandle } from '@temporalio/client';
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import { parseOptions } from '../../core/options.js';
import { abortable, LinkedStop } from '../../core/timing.js';
import { fieldOf } from '../../core/unknown-values.js';
import type { Json } from '../../core/values.js';
import { type Decision, decisionOn } from '../../kernel/call-handler.js';
import type { WorkflowEventBody, WorkflowResult } from '../../runs/events.js';
import { notWaiting } from '../../runs/resume.js';
import type { Store } from '../../runs/store.js';
import { type Engine, type EngineRequest, resultOf, startOf } from '../engine.js';
import { checkSameGraph, fingerprintOf, graphSchema } from '../graph-changes.js';
import type { Walked } from '../walk.js';
import {
  decideIn,
  type Finish,
  NAMES,
  type News,
  overLimit,
  type Pieces,
  type Progress,
  percentsOf,
  type Seen,
  type Start,
  sizeOf,
} from './messages.js';
import {
  importSdk,
  serverFor,
  type TemporalOptions,
  temporalOptions,
  unreachable,
} from './server.js';
import { StoredValues } from './stored-values.js';

// How long an abort waits for the workers to stop their tasks and close their resources.
const CANCEL_MS = 15_000;
const RETRY_MS = 1000;
// The gRPC codes of a query that no worker took: DEADLINE_EXCEEDED and FAILED_PRECONDITION.
const UNANSWERED: unknown[] = [4, 9];

interface Session {
  client: Client;
  taskQueue: string;
  request: EngineRequest;
  store: Store | undefined;
  /** Set once the run is known to keep its large values in that store. */
  values?: StoredValues | undefined;
}

const memoSchema = z.object({ graph: graphSchema, valueSet: z.string().optional() });

/**
 * Runs workflows on Temporal, where `startWorker` or `codewright worker` must be serving the same
 * one.
 */
export function temporalEngine(options: TemporalOptions = {}): Engine {
  parseOptions(temporalOptions, options, 'temporalEngine');
  return {
    start: (request, input) => connected(options, request, (session) => begin(session, input)),

    resume: (request, approvals) =>
      connected(options, request, async (session) => {
        const { handle, now } = await find(session);
        if ('pauses' in now) return new Follower(session, handle).goOn(now, approvals);

        const { walked, restart } = now;
        checkWaiting(approvals, waitingIn(now));
        decideIn(Object.values(restart?.held ?? {}), approvals);
        if (restart) {
          const input = (await session.values?.get(restart.input)) ?? restart.input;
          request.signal?.throwIfAborted();
          await session.values?.mark('open');
          const next = await execute(
            session,
            { ...restart, graph: request.graph },
            { isNew: false },
          );
          return new Follower(session, next).follow(startOf(request, input, true));
        }
        if (walked?.status === 'completed') return wholeResult(session, walked);
        const message = `The run ${request.runId} cannot be resumed: its results so far are over the 1.9 MB that an execution can start with.`;
        throw new CodewrightError('limit-exceeded', message);
      }),

    waiting: (request) =>
      connected(options, request, async (session) => waitingIn((await find(session)).now)),
  };
}

async function connected<Result>(
  options: TemporalOptions,
  request: EngineRequest,
  work: (session: Session) => Promise<Result>,
) {
  if (request.store || request.onBreak) {
    const message =
      'On Temporal, a run is kept by the server and has no breaks. Leave out `store` and `onBreak` (--interactive). A store for large values goes to temporalEngine({ store }).';
    throw new CodewrightError('invalid-option', message);
  }
  const sdk = await importSdk(() => import('@temporalio/client'));
  const { namespace, taskQueue, connection: settings } = serverFor(options, request.graph.name);
  const connection = sdk.Connection.lazy({ ...settings, connectTimeout: '5 seconds' });
  const client = new sdk.Client({ connection, namespace });
  const session: Session = { client, taskQueue, request, store: options.store };
  try {
    await connection.ensureConnected().catch((cause: unknown) => {
      throw unreachable(settings.address, cause);
    });
    return await work(session);
  } catch (cause) {
    const run = `run ${JSON.stringify(request.runId)}`;
    if (cause instanceof sdk.WorkflowNotFoundError) {
      const message = `Temporal has no ${run} in the namespace ${namespace}.`;
      throw new CodewrightError('run-not-found', message, { cause });
    }
    if (cause instanceof sdk.WorkflowExecutionAlreadyStartedError) {
      const message = `Temporal has a ${run} already. Resume it, or give another runId.`;
      throw new CodewrightError('run-exists', message, { cause });
    }
    if (cause instanceof sdk.WorkflowFailedError) {
      // It was terminated, say, and so could not tell the store itself.
      await session.values?.mark('ended');
      const message = `Temporal ended the ${run}: ${cause.message}. Its web page has the history.`;
      throw new CodewrightError('engine-failed', message, { cause });
    }
    throw cause instanceof sdk.ServiceError || cause instanceof sdk.NamespaceNotFoundError
      ? unreachable(settings.address, cause)
      : cause;
  } finally {
    await connection.close();
  }
}

async function begin(session: Session, input: Json): Promise<WorkflowResult> {
  const { request, store } = session;
  const { graph, runId, signal } = request;
  const values = await StoredValues.create(store, runId);
  session.values = values;

  let handle: WorkflowHandle;
  try {
    const start: Start = {
      graph,
      fingerprint: fingerprintOf(graph),
      input: values ? await values.putParts(input) : input,
      valueSet: values?.set,
      memory: {},
    };
    signal?.throwIfAborted();
    handle = await execute(session, start, { isNew: true });
  } catch (error) {
    // A start whose reply was lost may have begun the run all the same.
    if (fieldOf(error, 'name') !== 'ServiceError') await values?.mark('ended');
    throw error;
  }
  return new Follower(session, handle).follow(startOf(request, input, false));
}

async function execute(
  { client, taskQueue, request }: Session,
  start: Start,
  { isNew }: { isNew: boolean },
): Promise<WorkflowHandle> {
  const tooLarge = overLimit("The workflow's input", sizeOf(start));
  if (tooLarge) throw new CodewrightError('limit-exceeded', tooLarge);

  const { graph, valueSet } = start;
  return client.workflow.start(NAMES.workflow, {
    args: [start],
    taskQueue,
    workflowId: request.runId,
    workflowIdReusePolicy: isNew ? 'REJECT_DUPLICATE' : 'ALLOW_DUPLICATE',
    memo: { graph, ...(valueSet && { valueSet }) },
  });
}

/** A walk as a user is given it, with its large values fetched. */
async function wholeResult({ request, values }: Session, walked: Walked): Promise<WorkflowResult> {
  if (!values) return resultOf(request, walked);
  const results = await values.getResults(walked.results);
  const approvals = await values.getCalls(walked.approvals);
  return resultOf(request, { ...walked, results, approvals });
}

/** How a run stands now, or how it ended. For one under way this waits for a worker. */
async function find(session: Session): Promise<{ handle: WorkflowHandle; now: News | Finish }> {
  const { client, request } = session;
  const handle = client.workflow.getHandle(request.runId);
  const { memo, status } = await handle.describe();
  const { graph, valueSet } = memoSchema.safeParse(memo).data ?? {};
  if (!graph) {
    const message = `The Temporal workflow ${request.runId} is none of Codewright's.`;
    throw new CodewrightError('run-not-found', message);
  }
  checkSameGraph(graph, request.graph);
  session.values = await StoredValues.find(session.store, valueSet, 'client');
  if (status.name !== 'RUNNING') return { handle, now: await finishOf(handle) };

  try {
    return { handle, now: await newsOf(session, handle, request.signal) };
  } catch (error) {
    // That execution has just ended.
    if (fieldOf(error, 'name') === 'WorkflowNotFoundError') return find(session);
    throw error;
  }
}

/** A client's view of a run that is under way: it passes its events on, until that ends or pauses. */
class Follower {
  readonly #session: Session;
  readonly #handle: WorkflowHandle;
  /** How many items of each fan-out have been reported. */
  readonly #done = new Map<string, number>();
  readonly #seen: Seen = { events: 0, pauses: 0, progress: 0 };
  #seq = 0;

  constructor(session: Session, handle: WorkflowHandle) {
    this.#session = session;
    this.#handle = handle;
  }

  /** Joins a run that stands as `now` says, and gives it these decisions. */
  async goOn(now: News, approvals: Record<string, Decision>): Promise<WorkflowResult> {
    checkWaiting(approvals, waitingIn(now));
    this.#seen.events = now.events.length;
    this.#seen.progress = percentsOf(now.progress);
    for (const { phase, done } of now.progress) this.#done.set(phase, done);
    if (Object.keys(approvals).length > 0) await this.#decide(approvals, now.pauses);
    return this.follow(startOf(this.#session.request, {}, true));
  }

  async follow(start: WorkflowEventBody): Promise<WorkflowResult> {
    const { client, request } = this.#session;
    const { signal, graph, runId } = request;
    this.#tell(start);
    const left = new AbortController();
    // The SDK adds a listener for each long poll of the result, and removes none.
    setMaxListeners(0, left.signal);
    const following = new LinkedStop(signal, left.signal);
    const ended = client
      .withAbortSignal(left.signal, () => finishOf(this.#handle))
      .then(({ walked, events, progress }) => {
        following.abort();
        this.#pass({ events: events.slice(this.#seen.events), progress });
        return walked;
      });

    try {
      const paused = this.#untilPaused(following.signal).then((walked) => walked ?? ended);
      const walked = await abortable(Promise.race([ended, paused]), signal);
      if (!walked) {
        const message = `The run ${runId} was cancelled. It can be resumed.`;
        throw new CodewrightError('engine-failed', message);
      }
      const result = await wholeResult(this.#session, walked);
      this.#tell({ type: 'run-end', result, workflow: graph.name });
      return result;
    } catch (error) {
      if (!signal?.aborted) throw error;
      await this.#handle.cancel();
      await abortable(ended, AbortSignal.timeout(CANCEL_MS)).catch(() => {});
      throw signal.reason;
    } finally {
      left.abort();
      following.unlink();
    }
  }

  /** Undefined once `signal` aborts. Each request waits in the workflow until there is news. */
  async #untilPaused(signal: AbortSignal): Promise<Walked | undefined> {
    const { request } = this.#session;
    while (!signal.aborted) {
      // It fails as an execution ends, of which the result tells, or while the server is away.
      const news = await newsOf(this.#session, this.#handle, signal, this.#seen).catch(() =>
        sleep(RETRY_MS, undefined, { signal }).catch(() => undefined),
      );
      if (!news || signal.aborted) continue;
      this.#pass(news);
      if (!news.paused || news.pauses <= this.#seen.pauses) continue;

      if (!request.onApproval) return news.paused;
      const result = await wholeResult(this.#session, { ...news.paused, results: {} });
      if (result.status !== 'paused') return news.paused;
      const decisions: Record<string, Decision> = {};
      for (const call of result.approvals) {
        decisions[call.id] = await decisionOn(call, request.onApproval);
        // A handler that was cut short by the abort has decided nothing.
        if (signal.aborted) return undefined;
      }
      await this.#decide(decisions, news.pauses);
    }
    return undefined;
  }

  async #decide(decisions: Record<string, Decision>, pauses: number): Promise<void> {
    await this.#handle.signal(NAMES.decide, decisions);
    this.#seen.pauses = pauses;
  }

  /** A fan-out's progress comes apart from the events, and goes between its start and its end. */
  #pass({ events, progress }: Pick<News, 'events' | 'progress'>): void {
    this.#seen.events += events.length;
    this.#seen.progress = percentsOf(progress);
    for (const event of events) {
      const last =
        event.type === 'phase-end' && progress.find(({ phase }) => phase === event.phase);
      if (last) this.#passProgress(last);
      this.#tell(event);
    }
    for (const event of progress) this.#passProgress(event);
  }

  #passProgress(event: Progress): void {
    if (this.#done.get(event.phase) === event.done) return;
    this.#done.set(event.phase, event.done);
    this.#tell(event);
  }

  #tell(body: WorkflowEventBody): void {
    const { runId, listener } = this.#session.request;
    listener?.onEvent({ ...body, runId, seq: ++this.#seq, time: Date.now() });
  }
}

/** The SDK never takes its listener off a call's signal, so each call has a signal of its own. */
function newsOf(
  { client }: Session,
  handle: WorkflowHandle,
  signal: AbortSignal | undefined,
  seen?: Seen,
): Promise<News> {
  const call = new LinkedStop(signal);
  setMaxListeners(0, call.signal);
  const ask = () =>
    handle
      .executeUpdate<News | Pieces, [Seen | null]>(NAMES.news, { args: [seen ?? null] })
      .then((news) => fetchWhole(handle, news));
  return abortable(client.withAbortSignal(call.signal, ask), signal).finally(() => call.unlink());
}

/** Waits for a run's last execution to end. */
async function finishOf(handle: WorkflowHandle): Promise<Finish> {
  return fetchWhole<Finish>(handle, await handle.result());
}

async function fetchWhole<Value extends object>(
  { client, workflowId }: WorkflowHandle,
  given: Value | Pieces,
): Promise<Value> {
  if (!('pieces' in given)) return given;
  const holder = client.getHandle(workflowId, given.execution);
  let text = '';
  for (let index = 0; index < given.pieces; index += 1) {
    text += await holder.query(NAMES.piece, index, given.key).catch((cause: unknown) => {
      if (!UNANSWERED.includes(fieldOf(fieldOf(cause, 'cause'), 'code'))) throw cause;
      const message = `The results of ${workflowId} are so large that only a worker can hand them back. Start one, and resume the run.`;
      throw new CodewrightError('engine-failed', message, { cause });
    });
  }
  return JSON.parse(text);
}

/** The ids of the calls that wait, in a run that is under way or in one that can be started again. */
function waitingIn(now: News | Finish): string[] {
  if ('pauses' in now) return now.paused?.approvals.map(({ id }) => id) ?? [];
  return Object.values(now.restart?.held ?? {}).flatMap(({ approvals, decisions }) =>
    approvals.map(({ id }) => id).filter((id) => !decisions[id]),
  );
}

function checkWaiting(approvals: Record<string, Decision>, waiting: string[]): void {
  const stray = Object.keys(approvals).find((id) => !waiting.includes(id));
  if (stray !== undefined) throw notWaiting(stray, waiting);
}
