import { setMaxListeners } from 'node:events';
import { LinkedStop, whenAborted } from '../core/timing.js';
import { pagesOf } from '../runs/follow.js';
import { type EncodedEvent, isUnderWay } from '../runs/storage.js';
import type { Caller } from './callers.js';
import type { Limits } from './options.js';
import { Refusal } from './refusal.js';
import type { RunDriver } from './run-driver.js';

/** Runs' events, for clients. Whose run it is must have been checked. */
export class Feeds {
  readonly #driver: RunDriver;
  readonly #limits: Limits;
  readonly #closing = new AbortController();
  readonly #byUser = new Map<string | undefined, number>();
  #streams = 0;

  constructor(driver: RunDriver, limits: Limits) {
    this.#driver = driver;
    this.#limits = limits;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Aborts when the server has drained. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  /** Throws unless one more stream can be opened. */
  checkRoom({ user }: Caller): void {
    const { streams, perUser } = this.#limits;
    const isOwnFull = user !== undefined && (this.#byUser.get(user) ?? 0) >= perUser.streams;
    if (this.#streams < streams && !isOwnFull) return;
    const problem = isOwnFull
      ? `You have ${perUser.streams} streams open, which is the most that a user may`
      : `The server has ${streams} streams open, which is its limit`;
    throw new Refusal(429, 'too-many-streams', `${problem}. Close some, or try again shortly.`);
  }

  /** Counts a stream until `left` aborts. */
  admit({ user }: Caller, left: AbortSignal): void {
    const count = (change: number) => {
      const own = (this.#byUser.get(user) ?? 0) + change;
      if (own > 0) this.#byUser.set(user, own);
      else this.#byUser.delete(user);
      this.#streams += change;
    };
    count(1);
    whenAborted(left, () => count(-1));
  }

  /** Whether a client that has seen `seq` has seen all there will be, short of a resume. */
  async isExhausted(runId: string, seq: number): Promise<boolean> {
    const { events, isUnderWay } = await this.#driver.storage.eventsAfter(runId, seq);
    return !isUnderWay && events.length === 0;
  }

  /** The events after `seq`, while the run is under way. An empty page comes before each wait. */
  async *follow(runId: string, seq: number, left: AbortSignal): AsyncGenerator<EncodedEvent[]> {
    const { storage } = this.#driver;
    const stop = new LinkedStop(left, this.closing);
    let seen = seq;
    try {
      do {
        for await (const page of pagesOf(storage, runId, seen, stop.signal)) {
          seen = page.at(-1)?.seq ?? seen;
          yield page;
        }
        // A run that paused just as its decision came goes on at once.
      } while (!stop.signal.aborted && isUnderWay(await this.#driver.find(runId)));

      // A server that closes still gives what has been stored.
      if (!left.aborted && this.closing.aborted) yield* this.soFar(runId, seen);
    } finally {
      stop.unlink();
    }
  }

  /** The events after `seq` that there are now. */
  async *soFar(runId: string, seq: number): AsyncGenerator<EncodedEvent[]> {
    for (let seen = seq; ; ) {
      const { events } = await this.#driver.storage.eventsAfter(runId, seen);
      if (events.length === 0) return;
      seen = events.at(-1)?.seq ?? seen;
      yield events;
    }
  }

  close(): void {
    this.#closing.abort();
  }
}
