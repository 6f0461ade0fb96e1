import { after } from '../core/timing.js';

/** A cell's time limit, which stands still while the cell only waits for tools. */
export class CellClock {
  readonly #onExpiry: () => void;
  #leftMs: number;
  #running: { since: number; timer: { cancel(): void } } | undefined;
  #finished = false;

  constructor(limitMs: number, onExpiry: () => void) {
    this.#leftMs = limitMs;
    this.#onExpiry = onExpiry;
  }

  resume(): void {
    if (this.#running || this.#finished) return;
    // A cell that pauses many times a millisecond would outrun any timer.
    if (this.#leftMs <= 0) {
      this.#onExpiry();
      return;
    }
    this.#running = { since: performance.now(), timer: after(this.#leftMs, this.#onExpiry) };
  }

  pause(): void {
    if (!this.#running) return;
    this.#running.timer.cancel();
    this.#leftMs -= performance.now() - this.#running.since;
    this.#running = undefined;
  }

  finish(): void {
    this.pause();
    this.#finished = true;
  }
}
