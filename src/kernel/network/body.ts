/** A reply's body, kept on the host until the code asks for it. */
import { EventEmitter, once } from 'node:events';
import { Writable } from 'node:stream';
import { after } from '../../core/timing.js';
import { MAX_TRANSFER_BYTES } from './transfers.js';

// The server is made to wait once this much is unread. Each part costs a round trip to the code.
const HELD_BYTES = 4 * 2 ** 20;
// While this much is unread in all, a reply is read no further ahead than one chunk.
const ALL_HELD_BYTES = 32 * 2 ** 20;

let allHeldBytes = 0;

/** The error for a server that has sent nothing for so long. */
export function tooSilent(ms: number): Error {
  return new Error(`it timed out after ${ms} ms of silence`);
}

/** It gives the chunks as they came, since joining them would double the host's work. */
export class Body extends Writable {
  /** How many bytes it has given. */
  taken = 0;
  /** What the server said that it would send, if that is known. */
  readonly totalBytes: number | undefined;
  readonly #silenceMs: number;
  readonly #news = new EventEmitter();
  #parts: Buffer[] = [];
  #heldBytes = 0;
  #goOn: (() => void) | undefined;

  constructor(silenceMs: number, totalBytes?: number) {
    // It is kept until its reader has heard that it has ended.
    super({ autoDestroy: false });
    this.#silenceMs = silenceMs;
    this.totalBytes = totalBytes;
    for (const event of ['finish', 'error']) this.on(event, () => this.#news.emit('news'));
  }

  /** Whether `next` would give some bytes at once. */
  get hasMore(): boolean {
    return this.#heldBytes > 0 && !this.errored;
  }

  /** What has come, once anything has. Empty at the end. */
  async next(signal: AbortSignal, maxBytes = Number.POSITIVE_INFINITY): Promise<Buffer[]> {
    while (this.#heldBytes === 0 && !this.errored && !this.writableFinished) {
      const silence = after(this.#silenceMs, () => this.destroy(tooSilent(this.#silenceMs)));
      await once(this.#news, 'news', { signal }).finally(silence.cancel);
    }
    if (this.errored) throw this.errored;

    const size = Math.min(this.#heldBytes, maxBytes);
    let parts = this.#parts.splice(0);
    if (size < this.#heldBytes) {
      const all = Buffer.concat(parts);
      parts = [all.subarray(0, size)];
      this.#parts.push(all.subarray(size));
    }
    this.taken += size;
    this.#count(-size);
    const goOn = this.#goOn;
    this.#goOn = undefined;
    goOn?.();
    return parts;
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error) => void): void {
    if (chunk.length > 0) this.#parts.push(chunk);
    this.#count(chunk.length);
    this.#news.emit('news');
    if (this.taken + this.#heldBytes > MAX_TRANSFER_BYTES) {
      done(new Error(`it is over ${MAX_TRANSFER_BYTES / 2 ** 20} MB`));
    } else if (
      this.#heldBytes >= HELD_BYTES ||
      (chunk.length > 0 && allHeldBytes >= ALL_HELD_BYTES)
    ) {
      this.#goOn = done;
    } else done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#parts = [];
    this.#count(-this.#heldBytes);
    done(error);
  }

  #count(bytes: number): void {
    this.#heldBytes += bytes;
    allHeldBytes += bytes;
  }
}
