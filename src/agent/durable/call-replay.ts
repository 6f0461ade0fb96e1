import { after } from '../../core/timing.js';
import type { PastCell } from './past.js';

// How long code may stand still, with a call held back, before the journal is taken not to fit it.
const PATIENCE_MS = 1500;

/**
 * Keeps a cell that is run again in step with its first run. Old results are given in their old
 * order, and nothing new is let through until the code has made every call that it made then.
 */
export class CallReplay {
  readonly #isFinished: boolean;
  readonly #onDiverged: () => void;
  readonly #missing: Set<string>;
  /** The results still to be given, in order. */
  readonly #due: Set<string>;
  readonly #waitingForTurn = new Map<string, () => void>();
  #waitingToGoOn: (() => void)[] = [];
  #timer: { cancel(): void } | undefined;
  #isClosed = false;

  constructor(cell: PastCell | undefined, onDiverged: () => void) {
    this.#isFinished = cell?.result !== undefined;
    this.#onDiverged = onDiverged;
    this.#missing = new Set(cell?.calls.keys());
    this.#due = new Set(cell?.settled);
  }

  get hasSeenAll(): boolean {
    return this.#missing.size === 0;
  }

  /** Whether a call that the journal has no answer for may go ahead. In a finished cell none may. */
  get hasCaughtUp(): boolean {
    return this.hasSeenAll && this.#due.size === 0 && !this.#isFinished;
  }

  arrive(id: string): void {
    if (this.#missing.delete(id)) this.#advance();
  }

  /** Settles when this call's old result is next. */
  turnOf(id: string): Promise<void> {
    return new Promise((resolve) => {
      this.#waitingForTurn.set(id, resolve);
      this.#advance();
    });
  }

  /** Never settles if the replay diverges. */
  catchUp(): Promise<void> {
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
    for (const id of this.#due) if (!this.#give(id)) break;

    if (this.hasCaughtUp) for (const resolve of this.#waitingToGoOn.splice(0)) resolve();
    const isHeld = this.#waitingForTurn.size + this.#waitingToGoOn.length > 0;
    if (isHeld && !this.#isClosed) this.#timer = after(PATIENCE_MS, () => this.#losePatience());
  }

  #give(id: string): boolean {
    const resolve = this.#waitingForTurn.get(id);
    if (!resolve) return false;
    this.#waitingForTurn.delete(id);
    this.#due.delete(id);
    resolve();
    return true;
  }

  /** Threads may take another order, and a result is safe to give at any time. */
  #losePatience(): void {
    if ([...this.#due].some((id) => this.#give(id))) this.#advance();
    else this.#onDiverged();
  }
}
