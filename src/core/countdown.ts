import { after } from './timing.js';

/** A time limit that can stand still, as a cell's does while it only waits for tools. It starts paused. */
export class Countdown {
  readonly #onExpiry: () => void;
  #leftMs: number;
  #runningSince: number | undefined;
  /** Left set through a pause, since a cell may pause thousands of times a second. */
  #timer: { cancel(): void } | undefined;
  #finished = false;

  constructor(limitMs: number, onExpiry: () => void) {
    this.#leftMs = limitMs;
    this.#onExpiry = onExpiry;
  }

  resume(): void {
    if (this.#runningSince !== undefined || this.#finished) return;
    if (this.#leftMs <= 0) {
      this.#onExpiry();
      return;
    }
    this.#runningSince = performance.now();
    this.#timer ??= after(this.#leftMs, () => this.#check());
  }

  pause(): void {
    if (this.#runningSince === undefined) return;
    this.#leftMs -= performance.now() - this.#runningSince;
    this.#runningSince = undefined;
  }

  /** Like `pause`, for a long wait. It leaves no timer to keep Node from exiting. */
  suspend(): void {
    this.pause();
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  finish(): void {
    this.#timer?.cancel();
    this.#finished = true;
  }

  #check(): void {
    this.#timer = undefined;
    if (this.#runningSince === undefined) return;
    this.pause();
    this.resume();
  }
}
