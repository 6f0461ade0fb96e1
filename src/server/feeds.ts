import { EventEmitter, setMaxListeners } from 'node:events';
import { whenAborted } from '../core/timing.js';
import type { EncodedEvent, RunStorage } from '../runs/storage.js';
import { Refusal } from './refusal.js';

// A run that another process drives wakes nobody here.
const POLL_MS = 500;

/**
 * Runs' events, for clients. Each reads from the store at its own pace, a page at a time, so
 * nothing is kept for one that is slow, and no run waits for it.
 */
export class Feeds {
  readonly #storage: RunStorage;
  readonly #isUnderWay: (runId: string) => boolean;
  readonly #maxStreams: number;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #closing = new AbortController();
  #streams = 0;

  constructor(storage: RunStorage, isUnderWay: (runId: string) => boolean, maxStreams: number) {
    this.#storage = storage;
    this.#isUnderWay = isUnderWay;
    this.#maxStreams = maxStreams;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Aborts when the server has drained. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Throws unless one more stream can be opened. */
  checkRoom(): void {
    if (this.#streams < this.#maxStreams) return;
    const message = `The server has ${this.#maxStreams} streams open, which is its limit. Close some, or try again shortly.`;
    throw new Refusal(429, 'too-many-streams', message);
  }

  /** Counts a stream until `left` aborts. */
  admit(left: AbortSignal): void {
    this.#streams += 1;
    whenAborted(left, () => {
      this.#streams -= 1;
    });
  }

  /** Whether a client that has seen `seq` has seen all there will be, short of a resume. */
  isExhausted(runId: string, seq: number): boolean {
    return !this.#isUnderWay(runId) && this.#storage.eventsAfter(runId, seq).length === 0;
  }

  /** The events after `seq`, while the run is under way. An empty page follows each wait. */
  async *follow(runId: string, seq: number, left: AbortSignal): AsyncGenerator<EncodedEvent[]> {
    let seen = seq;
    while (!left.aborted) {
      // Asked first, or the last events could be written between the two.
      const isUnderWay = !this.closing.aborted && this.#isUnderWay(runId);
      const page = this.#storage.eventsAfter(runId, seen);
      if (page.length === 0 && !isUnderWay) return;
      if (page.length === 0) await this.#sleep(runId, left);
      seen = page.at(-1)?.seq ?? seen;
      yield page;
    }
  }

  wake(runId: string): void {
    this.#changes.emit(`run ${runId}`);
  }

  close(): void {
    this.#closing.abort();
  }

  #sleep(runId: string, left: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        this.#changes.off(`run ${runId}`, wake);
        for (const signal of [left, this.closing]) signal.removeEventListener('abort', wake);
        resolve();
      };
      const timer = setTimeout(wake, POLL_MS);
      this.#changes.on(`run ${runId}`, wake);
      for (const signal of [left, this.closing]) signal.addEventListener('abort', wake);
    });
  }
}
