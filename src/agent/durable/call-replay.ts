import { after } from '../../core/timing.js';
import type { PastCell } from './past.js';

// How long code may stand still, with a call held back, before the journal is taken not to fit it.
const PATIENCE_MS = 1500;

/**
 * Keeps a cell that is run again in step with its first run. Old results are given in their old
 * order, and nothing new is let through until the code has made every call that it made then.
 */
export class CallReplay {
  readonly #cell: PastCell | undefined;
  readonly #onDiverged: () => void;
  readonly #missing: Set<string>;
  /** The results still to be given, in order. */
  readonly #due: Set<string>;
  readonly #waitingForTurn = new Map<string, { readyAt: number; resolve(): void }>();
  readonly #waitingToGoOn: (() => void)[] = [];
  #timer: { cancel(): void } | undefined;
  #movedAt = performance.now();
  #isIdle = false;
  #isClosed = false;

  constructor(cell: PastCell | undefined, onDiverged: () => void) {
    this.#cell = cell;
    this.#onDiverged = onDiverged;
    this.#missing = new Set(cell?.calls.keys());
    this.#due = new Set(cell?.settled);
  }

  get hasSeenAll(): boolean {
    return this.#missing.size === 0;
  }

  /**
   * Whether a call that the journal has no answer for may go ahead. In a finished cell none may.
   */
  get hasCaughtUp(): boolean {
    return this.hasSeenAll && this.#due.size === 0 && !this.#cell?.result;
  }

  /** Notes that the code has made this call. True if the journal has the answer that it got. */
  arrive(id: string): boolean {
    if (this.#missing.delete(id)) {
      this.#movedAt = performance.now();
      this.#advance();
    }
    return this.#due.has(id);
  }

  setIdle(isIdle: boolean): void {
    this.#isIdle = isIdle;
    this.#advance();
  }

  /**
   * Settles when this call's old result is next. Code that has something else to do meanwhile, such
   * as a timeout to keep, waits as long as it did the first time.
   */
  turnOf(id: string): Promise<void> {
    const readyAt = performance.now() + (this.#cell?.calls.get(id)?.result?.durationMs ?? 0);
    return new Promise((resolve) => {
      this.#waitingForTurn.set(id, { readyAt, resolve });
      this.#advance();
    });
  }

  /** Never settles if the replay diverges. */
  catchUp(): Promise<void> {
    if (this.#waitingToGoOn.length === 0) this.#movedAt = performance.now();
    return new Promise((resolve) => {
      this.#waitingToGoOn.push(resolve);
      this.#advance();
    });
  }

  close(): void {
    this.#isClosed = true;
    this.#timer?.cancel();
  }

  #advance(): void {
    this.#timer?.cancel();
    if (this.#isClosed) return;
    for (const id of this.#due) {
      const leftMs = (this.#waitingForTurn.get(id)?.readyAt ?? Number.NaN) - performance.now();
      if (leftMs > 0 && !this.#isIdle) {
        this.#timer = after(leftMs, () => this.#advance());
        return;
      }
      if (!this.#give(id)) break;
    }

    if (this.hasCaughtUp) for (const resolve of this.#waitingToGoOn.splice(0)) resolve();
    if (this.#waitingForTurn.size + this.#waitingToGoOn.length === 0) return;
    // Code that sleeps or computes may yet make the missing call.
    const patienceMs = PATIENCE_MS + (this.#isIdle ? 0 : (this.#cell?.spanMs ?? 0));
    const since = this.#isIdle ? performance.now() : this.#movedAt;
    this.#timer = after(since + patienceMs - performance.now(), () => this.#losePatience());
  }

  #give(id: string): boolean {
    const waiting = this.#waitingForTurn.get(id);
    if (!waiting) return false;
    this.#waitingForTurn.delete(id);
    this.#due.delete(id);
    this.#isIdle = false;
    this.#movedAt = performance.now();
    waiting.resolve();
    return true;
  }

  /** Threads may take another order, and a result is safe to give at any time. */
  #losePatience(): void {
    if ([...this.#due].some((id) => this.#give(id))) this.#advance();
    else this.#onDiverged();
  }
}
