import { after } from '../core/timing.js';
import type { CheckedCall } from '../kernel/call-handler.js';
import { wentOnUnrecorded } from '../kernel/doors.js';
import { giveOutcome } from './call-gate.js';
import type { CallState } from './run-state.js';

interface Held {
  known: CallState;
  readyAt: number;
  isBlocking: boolean;
  give(): void;
}

/** Where a cell paused before. */
export interface EarlierPause {
  /** The ids of the calls that it was waiting for. */
  calls: readonly string[];
  /** Whether the cell, which now waits for them again, has done just what it had then. */
  isSame(): Promise<boolean>;
}

/**
 * Answers a cell that is run again from what its first run got, in the old order. Every one of those
 * calls has its outcome by now. The cell has gone another way if it makes a new call too early.
 */
export class Retrace {
  readonly #missing: Map<string, CallState>;
  readonly #held = new Set<Held>();
  #delay: { cancel(): void } | undefined;
  /** Until the cell has been found the same there. */
  #pause: EarlierPause | undefined;
  #isComparing = false;

  constructor(calls: ReadonlyMap<string, CallState>, pause?: EarlierPause) {
    this.#missing = new Map(calls);
    this.#pause = pause;
  }

  /** Whether the code has made every call that it made before. */
  get hasMadeOldCalls(): boolean {
    return this.#missing.size === 0;
  }

  /** And it was found the same where it paused, if it did. */
  get hasCaughtUp(): boolean {
    return this.hasMadeOldCalls && !this.#pause;
  }

  /** Undefined for a call that the first run did not make, or whose outcome was not all recorded. */
  answer(id: string, { name, isBlocking }: CheckedCall): Promise<unknown> | undefined {
    const known = this.#missing.get(id);
    if (!known || wentOnUnrecorded(known.tool, known.result)) return undefined;
    this.#missing.delete(id);

    return new Promise((resolve, reject) => {
      const give = () => giveOutcome(known, name, { resolve, reject });
      const readyAt = performance.now() + (known.result?.durationMs ?? 0);
      if (isBlocking && !this.#pause?.calls.includes(id)) give();
      else this.#held.add({ known, readyAt, isBlocking, give });
    });
  }

  /**
   * Gives waiting code the next of its old results, and says if there was one. Code with a timer,
   * which may be a timeout on that call, waits as long for it as it did the first time.
   */
  giveNext({ hasTimers }: { hasTimers: boolean }): boolean {
    this.close();
    const order = ({ known }: Held) => known.settledAt ?? 0;
    const [next] = [...this.#held].sort((one, other) => order(one) - order(other));
    if (!next) return false;
    if (this.#pause?.calls.includes(next.known.id)) {
      if (!this.#isComparing) void this.#compare(this.#pause, { hasTimers });
      return true;
    }

    const give = () => {
      this.#held.delete(next);
      next.give();
    };
    if (hasTimers) this.#delay = after(next.readyAt - performance.now(), give);
    else give();
    return true;
  }

  close(): void {
    this.#delay?.cancel();
  }

  async #compare(pause: EarlierPause, waiting: { hasTimers: boolean }): Promise<void> {
    this.#isComparing = true;
    if (!(await pause.isSame())) return;
    this.#pause = undefined;

    const blocking = [...this.#held].filter(({ isBlocking }) => isBlocking);
    for (const held of blocking) {
      this.#held.delete(held);
      held.give();
    }
    if (blocking.length === 0) this.giveNext(waiting);
  }
}
