import { AsyncResource } from 'node:async_hooks';
import { CodewrightError } from '../core/errors.js';
import { after } from '../core/timing.js';
import type { Limits } from './options.js';
import { Refusal } from './refusal.js';

/** Drives a run until it ends or is stopped. It never rejects. */
type Work = (signal: AbortSignal) => Promise<void>;

/** Which runs go now and which wait. What waits is stored already, so it can be dropped. */
export class RunQueue {
  readonly #limits: Limits;
  readonly #onChange: (runId: string) => void;
  readonly #waiting = new Map<string, { work: Work; lane: string | undefined }>();
  readonly #busyLanes = new Set<string | undefined>();
  readonly #running = new Map<string, { stop: AbortController; ended: Promise<void> }>();
  #isClosed = false;

  constructor(limits: Limits, onChange: (runId: string) => void) {
    this.#limits = limits;
    this.#onChange = onChange;
  }

  stateOf(runId: string): 'queued' | 'running' | undefined {
    if (this.#running.has(runId)) return 'running';
    return this.#waiting.has(runId) ? 'queued' : undefined;
  }

  /** Throws unless a run can be added now. */
  checkRoom(): void {
    if (this.#isClosed) throw new CodewrightError('closed', 'The server is shutting down.');
    const { concurrentRuns, queuedRuns } = this.#limits;
    if (this.#running.size + this.#waiting.size < concurrentRuns + queuedRuns) return;
    const message = `The server is full, with ${concurrentRuns} running and ${queuedRuns} waiting. Try again shortly.`;
    throw new Refusal(429, 'too-many-runs', message);
  }

  /** The runs of one `lane` go one at a time. */
  add(runId: string, lane: string | undefined, work: Work): void {
    // Bound, or it would have the trace and the other context of whichever run made room for it.
    this.#waiting.set(runId, { work: AsyncResource.bind(work), lane });
    this.#startNext();
  }

  async cancel(runId: string): Promise<void> {
    if (this.#waiting.delete(runId)) this.#onChange(runId);
    const running = this.#running.get(runId);
    running?.stop.abort(new Error('the run was cancelled'));
    await running?.ended;
  }

  /** Starts no more, and stops those that are still running after `ms`. */
  async drain(ms: number): Promise<void> {
    this.#isClosed = true;
    for (const runId of [...this.#waiting.keys()]) void this.cancel(runId);

    const deadline = after(ms, () => {
      for (const runId of this.#running.keys()) void this.cancel(runId);
    });
    await Promise.all([...this.#running.values()].map(({ ended }) => ended));
    deadline.cancel();
  }

  #startNext(): void {
    const next = [...this.#waiting].find(([, { lane }]) => !this.#busyLanes.has(lane));
    if (!next || this.#running.size >= this.#limits.concurrentRuns) return;
    const [runId, { work, lane }] = next;
    this.#waiting.delete(runId);
    if (lane !== undefined) this.#busyLanes.add(lane);

    const stop = new AbortController();
    const ended = work(stop.signal).finally(() => {
      this.#running.delete(runId);
      this.#busyLanes.delete(lane);
      this.#onChange(runId);
      this.#startNext();
    });
    this.#running.set(runId, { stop, ended });
  }
}
