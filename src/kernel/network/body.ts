/** A reply's body, kept on the host until the code asks for it. */
import { EventEmitter, once } from 'node:events';
import { Writable } from 'node:stream';
import { after } from '../../core/timing.js';
import { MAX_TRANSFER_BYTES } from './transfers.js';

// The server is made to wait once this much is unread.
const HELD_BYTES = 1024 * 1024;

/** The error for a server that has sent nothing for so long. */
export function tooSilent(ms: number): Error {
  return new Error(`it timed out after ${ms} ms of silence`);
}

/** It gives the chunks as they came, since joining them would double the host's work. */
export class Body extends Writable {
  /** How many bytes it has given. */
  taken = 0;
  readonly #silenceMs: number;
  readonly #news = new EventEmitter();
  #parts: Buffer[] = [];
  #heldBytes = 0;
  #goOn: (() => void) | undefined;

  constructor(silenceMs: number) {
    // It is kept until its reader has heard that it has ended.
    super({ autoDestroy: false });
    this.#silenceMs = silenceMs;
    for (const event of ['finish', 'error']) this.on(event, () => this.#news.emit('news'));
  }

  /** What has come, once anything has. Empty at the end. */
  async next(signal: AbortSignal): Promise<Buffer[]> {
    while (this.#heldBytes === 0 && !this.errored && !this.writableFinished) {
      const silence = after(this.#silenceMs, () => this.destroy(tooSilent(this.#silenceMs)));
      await once(this.#news, 'news', { signal }).finally(silence.cancel);
    }
    if (this.errored) throw this.errored;

    const [parts, goOn] = [this.#parts, this.#goOn];
    this.taken += this.#heldBytes;
    [this.#parts, this.#heldBytes, this.#goOn] = [[], 0, undefined];
    goOn?.();
    return parts;
  }

  override _write(chunk: Buffer, _encoding: string, done: (error?: Error) => void): void {
    if (chunk.length > 0) this.#parts.push(chunk);
    this.#heldBytes += chunk.length;
    this.#news.emit('news');
    if (this.taken + this.#heldBytes > MAX_TRANSFER_BYTES) {
      done(new Error(`it is over ${MAX_TRANSFER_BYTES / 2 ** 20} MB`));
    } else if (this.#heldBytes < HELD_BYTES) done();
    else this.#goOn = done;
  }
}
