/** The host's side of saving and loading Python's state. The other is guest/codewright_guest/state. */

import { CodewrightError } from '../../core/errors.js';
import { after } from '../../core/timing.js';
import type { Dropped } from '../cell-result.js';
import type { Connection } from '../connection.js';
import type { Limits } from '../limits.js';
import type { GuestMessage, HostMessage, SaveRequest } from '../protocol.js';
import { type ChunkStore, putChunk } from './chunks.js';
import type { PythonState } from './kernel-state.js';

/** A state that was just saved, and about how much memory its kernel holds for it. */
export type SavedPython = PythonState & { memoryBytes: number };

/** Gives a result once the guest has finished, and throws if it has broken the protocol. */
export type Listener<Result> = (message: GuestMessage, payload: Buffer) => Result | undefined;

/** A value's own code crashed Python or never returned, and the request has been undone. */
export interface Stuck {
  type: 'stuck';
  /** Known if the request had a `skip`. */
  variable: string | undefined;
  state: 'restored' | 'lost';
}

/** How long a guest may be silent. A load may have to import a large package. */
export const SILENCE_MS = { save: 15_000, load: 60_000 };

const MB = 2 ** 20;
// However much it has to say, as a value's code could keep it talking for ever.
const LONGEST_MS = 600_000;
const UNDO_MS = 5000;
// Room for the index, and for what a dump had sent before it met a value that cannot be saved.
const SENT_PER_SAVED = 3;

/** One save: the request, and what comes back. */
export class Saving {
  readonly request: SaveRequest;
  readonly #store: ChunkStore;
  readonly #known: Set<string>;
  #room: number;
  #failure: { error: unknown } | undefined;

  /** `known` are chunks that the store has, and that this kernel has a right to. */
  constructor(store: ChunkStore, known: Iterable<string>, limits: Limits) {
    this.#store = store;
    this.#known = new Set(known);
    this.request = {
      known: [...this.#known],
      maxVariableBytes: 2 * limits.memoryMb * MB,
      // A container has room for temporary files beside its working folder.
      maxFileBytes: 1.5 * limits.diskMb * MB,
    };
    this.#room = SENT_PER_SAVED * (this.request.maxVariableBytes + this.request.maxFileBytes);
  }

  readonly listen: Listener<SavedPython> = (message, payload) => {
    if (message.type === 'chunk') return this.#take(payload, message.isText);
    if (message.type !== 'saved') throw new Error(`an untimely "${message.type}"`);

    const { index, dropped, folder, memoryBytes } = message;
    const chunks = [...new Set([...index, ...message.chunks])];
    if (!this.#failure && !chunks.every((hash) => this.#known.has(hash))) {
      throw new Error('it named a chunk that it never sent');
    }
    return { index, chunks, dropped, folder, memoryBytes };
  };

  /** The store's failure is no fault of the kernel's, so it waits until that has finished. */
  throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error;
  }

  #take(data: Buffer, isText: boolean): undefined {
    this.#room -= data.length;
    if (this.#room < 0) throw new Error('it saved more than its limits allow');
    try {
      if (!this.#failure) this.#known.add(putChunk(this.#store, data, isText));
    } catch (error) {
      this.#failure = { error };
    }
  }
}

/** Loads one part of a state. Gives the variables that did not load. */
export async function load(
  connection: Connection,
  store: ChunkStore,
  { index, chunks }: PythonState,
  options: { part: 'files' | 'variables'; skip?: string[] },
): Promise<Dropped[] | Stuck> {
  const own = new Set(chunks);
  let failure: { error: unknown } | undefined;

  const request = { type: 'load', index, ...options } as const;
  const outcome = await converse(connection, request, SILENCE_MS.load, (message) => {
    if (message.type === 'loaded' || message.type === 'failed') return message;
    if (message.type !== 'fetch' || !message.hashes.every((hash) => own.has(hash))) {
      throw new Error(`an untimely "${message.type}"`);
    }
    try {
      const parts = message.hashes.map((hash) => store.get(hash));
      const sizes = parts.map(({ length }) => length);
      connection.sendParts({ type: 'chunks', sizes }, parts, (part) => store.release?.(part));
    } catch (error) {
      failure = { error };
      connection.kill('its state could not be read');
    }
    return undefined;
  }).catch((error: unknown) => {
    throw failure ? failure.error : error;
  });

  if (outcome.type === 'failed') throw doesNotFit(outcome.reason);
  return outcome.type === 'stuck' ? outcome : outcome.dropped;
}

/** The error for a state that is sound, and too much for this sandbox. */
export function doesNotFit(reason: string): CodewrightError {
  const advice = 'Give the sandbox the limits that it was saved under. The snapshot is unharmed.';
  const message = `The snapshot cannot be loaded: ${reason}. ${advice}`;
  return new CodewrightError('limit-exceeded', message);
}

/** Sends a request that runs a cell's code, and undoes it if that crashes or falls silent. */
export async function converse<Result>(
  connection: Connection,
  request: HostMessage,
  silenceMs: number,
  listen: Listener<Result>,
): Promise<Result | Stuck> {
  let variable: string | undefined;
  let isStopping = false;
  const stop = () => {
    if (isStopping) return;
    isStopping = true;
    connection.send({ type: 'undo' });
    timers.push(after(UNDO_MS, () => connection.kill('it could not be stopped')));
  };
  const silence = watchSilence(silenceMs, stop);
  const timers = [silence, after(LONGEST_MS, stop)];

  connection.send(request);
  try {
    return await connection.until<Result | Stuck>((message, payload) => {
      if (message.type === 'undone' && isStopping) {
        return { type: 'stuck', variable, state: message.state };
      }
      if (message.type === 'crashed') stop();
      if (isStopping || message.type === 'output' || message.type === 'out-of-memory') return;

      silence.hear();
      if (message.type !== 'progress') return listen(message, payload);
      variable = message.variable ?? variable;
      return undefined;
    });
  } finally {
    for (const timer of timers) timer.cancel();
  }
}

/** Calls `action` once nothing has been heard for `ms`. */
export function watchSilence(ms: number, action: () => void): { hear(): void; cancel(): void } {
  let heard = 0;
  // After a stall of the host's own, what came meanwhile is read before the verdict.
  const timer = setTimeout(() => setImmediate((before) => heard === before && action(), heard), ms);
  return {
    hear() {
      heard += 1;
      timer.refresh();
    },
    cancel() {
      heard += 1;
      clearTimeout(timer);
    },
  };
}
