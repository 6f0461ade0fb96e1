/** Streams that a tool call has opened, and that go on after it: a long reply, or a tunnel. */
import { randomUUID } from 'node:crypto';
import type { Writable } from 'node:stream';

/** What one reply or tunnel may carry, and how long it may last. */
export const MAX_TRANSFER_BYTES = 2 ** 30;
const MAX_TRANSFER_MS = 600_000;
/** How long a server may be silent. */
export const MAX_SILENCE_MS = 120_000;
const MAX_OPEN = 256;

/** A sandbox's streams, by ids that cannot be guessed. Another process knows none of them. */
export class Transfers<Stream extends Writable> {
  readonly #open = new Map<string, { stream: Stream; timer: NodeJS.Timeout }>();

  /** The stream is kept until it closes, has lasted too long, or has to make room. */
  add(stream: Stream): string {
    const [longestUnused] = this.#open.keys();
    if (longestUnused && this.#open.size >= MAX_OPEN) this.remove(longestUnused);
    const id = randomUUID();
    const late = new Error(`it timed out after ${MAX_TRANSFER_MS / 1000} s in all`);
    const timer = setTimeout(() => {
      stream.destroy(late);
      this.#open.delete(id);
    }, MAX_TRANSFER_MS).unref();
    stream.once('close', () => {
      // Its reader has yet to hear why it failed.
      if (stream.errored && this.#open.has(id)) return;
      clearTimeout(timer);
      this.#open.delete(id);
    });
    this.#open.set(id, { stream, timer });
    return id;
  }

  get(id: string): Stream | undefined {
    const open = this.#open.get(id);
    if (open && this.#open.delete(id)) this.#open.set(id, open);
    return open?.stream;
  }

  remove(id: string): void {
    const open = this.#open.get(id);
    clearTimeout(open?.timer);
    open?.stream.destroy(new Error('it was closed'));
    this.#open.delete(id);
  }

  close(): void {
    for (const id of this.#open.keys()) this.remove(id);
  }
}
