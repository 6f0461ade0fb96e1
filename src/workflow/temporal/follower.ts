import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, WorkflowHandle } from '@temporalio/client';
import { CodewrightError } from '../../core/errors.js';
import { abortable, LinkedStop } from '../../core/timing.js';
import { fieldOf } from '../../core/unknown-values.js';
import { type Decision, decisionOn } from '../../kernel/mediator.js';
import type { WorkflowEventBody, WorkflowResult } from '../../runs/events.js';
import { type EngineRequest, resultOf, startOf } from '../engine.js';
import type { Walked } from '../graph/walk.js';
import { type Finish, NAMES, type Progress, type Returned, type Status } from './messages.js';

const POLL_MS = 200;
// How long an abort waits for the workers to stop their tasks and close their resources.
const CANCEL_MS = 15_000;
// How long a query that is under way gets to end. A worker warns of each one that is dropped.
const LAST_QUERY_MS = 1000;
// The gRPC codes of a query that no worker took: DEADLINE_EXCEEDED and FAILED_PRECONDITION.
const UNANSWERED = [4, 9];

/** A client's view of one execution: it passes its events on, until that ends or pauses. */
export class Follower {
  readonly #client: Client;
  readonly #handle: WorkflowHandle;
  readonly #request: EngineRequest;
  readonly #done = new Map<string, number>();
  #seen = 0;
  #seq = 0;
  #hasEnded = false;
  /** The pauses that have been answered. */
  #pauses = 0;
  #lastQuery: Promise<unknown> = Promise.resolve();

  constructor(client: Client, handle: WorkflowHandle, request: EngineRequest) {
    this.#client = client;
    this.#handle = handle;
    this.#request = request;
  }

  async waiting(): Promise<string[]> {
    return (await this.#status()).paused?.approvals.map(({ id }) => id) ?? [];
  }

  /** For an execution that is running or paused. */
  async goOn(approvals: Record<string, Decision>): Promise<WorkflowResult> {
    const { paused, pauses, events, progress } = await this.#status();
    checkWaiting(approvals, paused?.approvals.map(({ id }) => id) ?? []);
    this.#seen = events.length;
    for (const { phase, done } of progress) this.#done.set(phase, done);
    if (Object.keys(approvals).length > 0) await this.#decide(approvals, pauses);
    return this.follow(startOf(this.#request, {}, true));
  }

  async follow(start: WorkflowEventBody): Promise<WorkflowResult> {
    const { signal, graph } = this.#request;
    this.#tell(start);
    const left = new AbortController();
    // The SDK adds a listener for each long poll of the result, and removes none.
    setMaxListeners(0, left.signal);
    const ending: Promise<Finish> = this.#client.withAbortSignal(left.signal, () =>
      finishOf(this.#handle),
    );
    const ended = ending.then(({ walked, events, progress }) => {
      this.#pass({ events: events.slice(this.#seen), progress });
      return walked;
    });

    try {
      const walked = await abortable(Promise.race([ended, this.#untilPaused(left.signal)]), signal);
      if (!walked) {
        throw new CodewrightError(
          'engine-failed',
          `The run ${this.#request.runId} was cancelled. It can be resumed.`,
        );
      }
      const result = resultOf(this.#request, walked);
      this.#tell({ type: 'run-end', result, workflow: graph.name });
      return result;
    } catch (error) {
      if (!signal?.aborted) throw error;
      await this.#handle.cancel();
      await abortable(ended, AbortSignal.timeout(CANCEL_MS)).catch(() => {});
      throw signal.reason;
    } finally {
      this.#hasEnded = true;
      await abortable(this.#lastQuery, AbortSignal.timeout(LAST_QUERY_MS)).catch(() => {});
      left.abort();
    }
  }

  async #untilPaused(left: AbortSignal): Promise<Walked | undefined> {
    const { onApproval, signal } = this.#request;
    for (;;) {
      await sleep(POLL_MS, undefined, { signal: left });
      if (this.#hasEnded) return undefined;
      const seen = this.#seen;
      // A query needs a worker, and there may be none just now.
      const status = await this.#query(seen, left).catch(() => undefined);
      if (this.#hasEnded || signal?.aborted) return undefined;
      if (!status || seen !== this.#seen) continue;

      this.#pass(status);
      if (!status.paused || status.pauses <= this.#pauses) continue;

      const result = resultOf(this.#request, status.paused);
      if (!onApproval || result.status !== 'paused') return status.paused;
      const decisions: Record<string, Decision> = {};
      for (const call of result.approvals) {
        decisions[call.id] = await decisionOn(call, onApproval);
        // A handler that was cut short by the abort has decided nothing.
        if (signal?.aborted) return undefined;
      }
      await this.#decide(decisions, status.pauses);
    }
  }

  /** Waits for a worker, as a new run does. */
  async #status(): Promise<Status> {
    const { signal } = this.#request;
    for (;;) {
      try {
        signal?.throwIfAborted();
        return await this.#query(0, signal);
      } catch (error) {
        signal?.throwIfAborted();
        if (!isUnanswered(error)) throw error;
      }
      await sleep(POLL_MS);
    }
  }

  /** The SDK never takes its listener off a call's signal, so each call has a signal of its own. */
  #query(seen: number, signal: AbortSignal | undefined): Promise<Status> {
    const call = new LinkedStop(signal);
    const status = this.#client
      .withAbortSignal(call.signal, () => this.#handle.query<Status, [number]>(NAMES.status, seen))
      .finally(() => call.unlink());
    this.#lastQuery = status;
    return status;
  }

  async #decide(decisions: Record<string, Decision>, pauses: number): Promise<void> {
    await this.#handle.signal(NAMES.decide, decisions);
    this.#pauses = pauses;
  }

  /** A fan-out's progress comes apart from the events, and goes between its start and its end. */
  #pass({ events, progress }: Pick<Status, 'events' | 'progress'>): void {
    this.#seen += events.length;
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
    const { runId, onEvent } = this.#request;
    onEvent?.({ ...body, runId, seq: ++this.#seq, time: Date.now() });
  }
}

/** Waits for an execution to end. */
export async function finishOf(handle: WorkflowHandle): Promise<Finish> {
  const returned: Returned = await handle.result();
  if (!('pieces' in returned)) return returned;
  let text = '';
  for (let index = 0; index < returned.pieces; index += 1) {
    text += await handle.query<string, [number]>(NAMES.piece, index).catch((cause: unknown) => {
      if (!isUnanswered(cause)) throw cause;
      const message = `The results of ${handle.workflowId} are so large that only a worker can hand them back. Start one, and resume the run.`;
      throw new CodewrightError('engine-failed', message, { cause });
    });
  }
  return JSON.parse(text);
}

/** Throws if a decision is for a call that does not wait. */
export function checkWaiting(approvals: Record<string, Decision>, waiting: string[]): void {
  const stray = Object.keys(approvals).find((id) => !waiting.includes(id));
  if (stray === undefined) return;
  const message = `flow.resume: the call ${JSON.stringify(stray)} is not waiting for approval. Those that wait: ${waiting.join(', ') || 'none'}.`;
  throw new CodewrightError('invalid-option', message);
}

function isUnanswered(error: unknown): boolean {
  const code = fieldOf(fieldOf(error, 'cause'), 'code');
  return typeof code === 'number' && UNANSWERED.includes(code);
}
