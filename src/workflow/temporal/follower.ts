import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, WorkflowHandle } from '@temporalio/client';
import { CodewrightError } from '../../core/errors.js';
import { abortable } from '../../core/timing.js';
import type { Decision } from '../../sandbox/mediator.js';
import {
  type EngineRequest,
  resultOf,
  startOf,
  type WorkflowEventBody,
  type WorkflowResult,
} from '../engine.js';
import type { PhaseEvent } from '../graph.js';
import type { Walked } from '../walk.js';
import { type Finish, NAMES, type Status } from './messages.js';

const POLL_MS = 200;
// How long an abort waits for the workers to stop their tasks and close their resources.
const CANCEL_MS = 15_000;

/** A client's view of one execution: it passes its events on, until that ends or pauses. */
export class Follower {
  readonly #client: Client;
  readonly #handle: WorkflowHandle;
  readonly #request: EngineRequest;
  readonly #done = new Map<string, number>();
  #seen = 0;
  #seq = 0;
  /** The pauses that have been answered. */
  #pauses = 0;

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
    const { paused, pauses, events } = await this.#status();
    const waiting = paused?.approvals.map(({ id }) => id) ?? [];
    const stray = Object.keys(approvals).find((id) => !waiting.includes(id));
    if (stray !== undefined) {
      const message = `flow.resume: the call ${JSON.stringify(stray)} is not waiting for approval. Those that wait: ${waiting.join(', ') || 'none'}.`;
      throw new CodewrightError('invalid-option', message);
    }
    this.#seen = events.length;
    if (Object.keys(approvals).length > 0) await this.#decide(approvals, pauses);
    return this.follow(startOf(this.#request, {}, true));
  }

  async follow(start: WorkflowEventBody): Promise<WorkflowResult> {
    const { signal, graph } = this.#request;
    this.#tell(start);
    const left = new AbortController();
    const ending: Promise<Finish> = this.#client.withAbortSignal(left.signal, () =>
      this.#handle.result(),
    );
    const ended = ending.then(({ walked, events }) => {
      this.#pass(events.slice(this.#seen));
      return walked;
    });

    try {
      const walked = await abortable(Promise.race([ended, this.#untilPaused(left.signal)]), signal);
      if (!walked)
        throw new CodewrightError(
          'engine-failed',
          `The run ${this.#request.runId} was cancelled. It can be resumed.`,
        );
      const result = resultOf(this.#request, walked);
      this.#tell({ type: 'run-end', result, workflow: graph.name });
      return result;
    } catch (error) {
      if (!signal?.aborted) throw error;
      await this.#handle.cancel();
      await abortable(ended, AbortSignal.timeout(CANCEL_MS)).catch(() => {});
      throw signal.reason;
    } finally {
      left.abort();
    }
  }

  async #untilPaused(left: AbortSignal): Promise<Walked> {
    const { onApproval } = this.#request;
    for (;;) {
      await sleep(POLL_MS, undefined, { signal: left });
      // A query needs a worker, and there may be none just now.
      const seen = this.#seen;
      const status = await this.#client
        .withAbortSignal(left, () => this.#handle.query<Status, [number]>(NAMES.status, seen))
        .catch(() => undefined);
      left.throwIfAborted();
      if (!status || seen !== this.#seen) continue;

      const ends = status.events.findIndex(({ type }) => type === 'phase-end');
      const cut = ends < 0 ? status.events.length : ends;
      this.#pass(status.events.slice(0, cut));
      for (const event of status.progress) this.#passProgress(event);
      this.#pass(status.events.slice(cut));
      if (!status.paused || status.pauses <= this.#pauses) continue;

      const result = resultOf(this.#request, status.paused);
      if (!onApproval || result.status !== 'paused') return status.paused;
      const decisions: Record<string, Decision> = {};
      for (const call of result.approvals) {
        const { approved, reason } = Object(await onApproval(call));
        decisions[call.id] = { approved: approved === true, reason };
      }
      await this.#decide(decisions, status.pauses);
    }
  }

  #status(): Promise<Status> {
    return abortable(this.#handle.query<Status, [number]>(NAMES.status, 0), this.#request.signal);
  }

  async #decide(decisions: Record<string, Decision>, pauses: number): Promise<void> {
    await this.#handle.signal(NAMES.decide, decisions);
    this.#pauses = pauses;
  }

  #pass(events: PhaseEvent[]): void {
    this.#seen += events.length;
    for (const event of events) this.#tell(event);
  }

  #passProgress(event: PhaseEvent): void {
    if (event.type !== 'phase-progress' || this.#done.get(event.phase) === event.done) return;
    this.#done.set(event.phase, event.done);
    this.#tell(event);
  }

  #tell(body: WorkflowEventBody): void {
    const { runId, onEvent } = this.#request;
    onEvent?.({ ...body, runId, seq: ++this.#seq, time: Date.now() });
  }
}
