/**
 * The one Temporal workflow. It walks any graph, and leaves all of the user's code to activities.
 */

import {
  ActivityCancellationType,
  CancellationScope,
  CancelledFailure,
  condition,
  defineQuery,
  defineSignal,
  isCancellation,
  proxyActivities,
  rootCause,
  setHandler,
  sleep,
} from '@temporalio/workflow';
import { fieldOf } from '../../core/unknown-values.js';
import type { PhaseEvent } from '../../runs/events.js';
import type { Effects, Outcome, Task, Upstream } from '../graph/graph.js';
import { type Walked, walk } from '../graph/walk.js';
import { decideIn, isDecided } from './held-tasks.js';
import {
  type Activities,
  type Finish,
  type HeldTask,
  NAMES,
  overLimit,
  type Progress,
  type Returned,
  type Start,
  type Status,
  sizeOf,
} from './messages.js';

// A phase's own limits and retries are kept by the walk. These are for a worker that dies.
const activities = proxyActivities<Activities>({
  startToCloseTimeout: '365 days',
  heartbeatTimeout: '10 seconds',
  retry: { maximumAttempts: 5, initialInterval: '200 milliseconds' },
  cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
});

// One message to the server may have 4 MB, and a history 50 MB and 51,200 events, six to a task.
const MAX_BYTES_AT_ONCE = 3_000_000;
const MAX_HISTORY_BYTES = 40_000_000;
const MAX_TASKS = 8000;
// A character may take three bytes.
const PIECE_CHARS = 500_000;

/** Runs until the walk completes or fails, waiting for a signal at each pause. */
export async function codewrightWorkflow(start: Start): Promise<Returned> {
  const execution = new Execution(start);
  setHandler(defineQuery<Status, [number]>(NAMES.status), (seen) => execution.statusAfter(seen));
  setHandler(defineSignal<[unknown]>(NAMES.decide), (given) => execution.decide(given));

  const walked = await execution.run().catch((error: unknown) => {
    if (!isCancellation(error)) throw error;
    return undefined;
  });
  const finish = execution.finish(walked);
  if (!overLimit('', sizeOf(finish))) return finish;

  const text = JSON.stringify(finish);
  setHandler(defineQuery<string, [number]>(NAMES.piece), (index) =>
    text.slice(index * PIECE_CHARS, (index + 1) * PIECE_CHARS),
  );
  return { pieces: Math.ceil(text.length / PIECE_CHARS) };
}

class Execution implements Effects {
  readonly fanOutWidth = 500;
  readonly #start: Start;
  readonly #memory: Map<string, Start['memory'][string]>;
  readonly #events: PhaseEvent[] = [];
  readonly #progress = new Map<string, Progress>();
  /** By the task's key. */
  readonly #held: Map<string, HeldTask>;
  readonly #used = { tasks: 0, bytes: 0, bytesAtOnce: 0 };
  #paused: Walked | undefined;
  #pauses = 0;
  #hasNewSignal = false;

  constructor(start: Start) {
    this.#start = start;
    this.#memory = new Map(Object.entries(start.memory));
    this.#held = new Map(Object.entries(start.held ?? {}));
  }

  async run(): Promise<Walked> {
    for (;;) {
      this.#hasNewSignal = false;
      const walked = await walk(this.#start.graph, this.#start.input, this);
      if (walked.status !== 'paused') return walked;
      // A walk may pause before it reaches a decided task, and the next would only do the same.
      const mayGoOn = () => this.#hasNewSignal && [...this.#held.values()].some(isDecided);
      if (mayGoOn()) continue;

      this.#paused = walked;
      this.#pauses += 1;
      await condition(mayGoOn);
      this.#paused = undefined;
    }
  }

  statusAfter(seen: number): Status {
    return {
      events: this.#events.slice(seen),
      progress: [...this.#progress.values()],
      paused: this.#paused,
      pauses: this.#pauses,
    };
  }

  decide(given: unknown): void {
    decideIn(this.#held.values(), given);
    this.#hasNewSignal = true;
  }

  finish(walked: Walked | undefined): Finish {
    const { events, progress } = this.statusAfter(0);
    if (walked?.status === 'completed') return { walked, events, progress };

    // A finished fan-out's items are all in its result.
    const needed = [...this.#memory].filter(
      ([key]) => !key.includes('#') || !this.#memory.has(key.split('#')[0] ?? ''),
    );
    const memory = Object.fromEntries(needed);
    // Without its journals a run can still be resumed, though those tasks start anew.
    for (const held of [Object.fromEntries(this.#held), {}]) {
      const whole = { walked, events, progress, restart: { ...this.#start, memory, held } };
      if (!overLimit('', sizeOf(whole))) return whole;
    }
    return { walked, events, progress };
  }

  async perform(task: Task, upstream: Upstream): Promise<Outcome> {
    const held = this.#held.get(task.key);
    if (held?.approvals.length && !isDecided(held)) return { approvals: held.approvals };
    this.#held.delete(task.key);

    const results = Object.fromEntries(
      upstream.names().map((name) => [name, upstream.get(name) ?? null]),
    );
    const carried = held && { journal: held.journal, decisions: held.decisions };
    const call = { fingerprint: this.#start.fingerprint, task, results, carried };
    const bytes = sizeOf(call);
    const refusal = overLimit('Its input and the results before it', bytes) ?? this.#spend(bytes);
    if (refusal) return { error: refusal, isFinal: true };

    const used = this.#used;
    let sentBytes = 0;
    try {
      while (used.bytesAtOnce + bytes > MAX_BYTES_AT_ONCE) {
        await condition(() => used.bytesAtOnce + bytes <= MAX_BYTES_AT_ONCE);
      }
      sentBytes = bytes;
      used.bytesAtOnce += sentBytes;
      const { journal = '', ...outcome } = await activities.perform(call);
      used.bytes += sizeOf(outcome) + journal.length;
      if ('approvals' in outcome) this.#held.set(task.key, { journal, decisions: {}, ...outcome });
      return outcome;
    } catch (error) {
      if (!isCancellation(error)) {
        return { error: `No worker could finish it: ${rootCause(error)}`, isFinal: true };
      }
      const journal = journalIn(error);
      if (journal) this.#held.set(task.key, { journal, decisions: {}, approvals: [] });
      // An approved call may have been made since that pause, so a person is asked again.
      else if (held) this.#held.set(task.key, { ...held, decisions: {} });
      throw error;
    } finally {
      used.bytesAtOnce -= sentBytes;
    }
  }

  release(scope: string[], names?: string[]): Promise<string | undefined> {
    const released = CancellationScope.nonCancellable(() => activities.release({ scope, names }));
    return released.then(({ error }) => error, rootCause);
  }

  recall(key: string) {
    return this.#memory.get(key);
  }

  remember(key: string, value: Start['memory'][string]): void {
    this.#memory.set(key, value);
  }

  tell(event: PhaseEvent): void {
    if (event.type === 'phase-progress') this.#progress.set(event.phase, event);
    else {
      this.#events.push(
        'error' in event && event.error ? { ...event, error: event.error.slice(0, 500) } : event,
      );
    }
  }

  sleep(ms: number): Promise<void> {
    return sleep(ms);
  }

  /** Stops short of the limits at which Temporal would end the execution, and lose its results. */
  #spend(bytes: number): string | undefined {
    const used = this.#used;
    used.tasks += 1;
    used.bytes += bytes;
    if (used.tasks <= MAX_TASKS && used.bytes <= MAX_HISTORY_BYTES) return undefined;
    return `One execution on Temporal has room for ${MAX_TASKS} tasks and ${MAX_HISTORY_BYTES / 1e6} MB. Resume the run, or put several items in each task.`;
  }
}

/** The journal that a cancelled task's worker handed back, if it did. */
function journalIn(cancellation: unknown): string | undefined {
  const cause = fieldOf(cancellation, 'cause');
  const journal = cause instanceof CancelledFailure && fieldOf(cause.details[0], 'journal');
  return typeof journal === 'string' ? journal : undefined;
}
