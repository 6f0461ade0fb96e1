/** The host's side of saving and loading Python's state. The other is guest/codewright_guest/state. */

import { CodewrightError } from '../../core/errors.js';
import { after } from '../../core/timing.js';
import type { Dropped } from '../cell-result.js';
import { type Connection, type Listener, untimely } from '../connection.js';
import type { Limits } from '../limits.js';
import type { GuestMessageOf, HostMessage } from '../protocol.js';
import { type ChunkStore, getChunks, putChunk } from './chunks.js';
import type { PythonState } from './kernel-state.js';

/** A state that was just saved, and about how much memory its kernel holds for it. */
export type SavedPython = PythonState & { memoryBytes: number };

/** A value's own code crashed Python or never returned, and the request has been undone. */
export interface Stuck {
  type: 'stuck';
  /** For the next try. It has the variable to blame, if this one had a `skip` and so named it. */
  skip: string[];
  isHopeless: boolean;
  state: 'restored' | 'lost';
}

/** How long a guest may be silent. A load may have to import a large package. */
export const SILENCE_MS = { save: 15_000, load: 60_000 };

const MAX_STUCK_VARIABLES = 8;
const MB = 2 ** 20;
// However much it has to say, as a value's code could keep it talking for ever.
const LONGEST_MS = 600_000;
// Room for the index, and for what a dump had sent before it met a value that cannot be saved.
const SENT_PER_SAVED = 3;

/** One save. `stored` are chunks that the store has, and that this kernel has a right to. */
export function beginSave(store: ChunkStore, stored: Iterable<string>, limits: Limits) {
  const known = new Set(stored);
  const maxVariableBytes = 2 * limits.memoryMb * MB;
  // A container has room for temporary files beside its working folder.
  const maxFileBytes = 1.5 * limits.diskMb * MB;
  let room = SENT_PER_SAVED * (maxVariableBytes + maxFileBytes);
  let failure: { error: unknown } | undefined;

  const listen: Listener<SavedPython> = (message, payload) => {
    if (message.type === 'saved') {
      const { type: _type, ...saved } = message;
      const chunks = [...new Set([...saved.index, ...saved.chunks])];
      if (failure || chunks.every((hash) => known.has(hash))) return { ...saved, chunks };
      throw new Error('it named a chunk that it never sent');
    }
    if (message.type !== 'chunk') throw untimely(message);

    room -= payload.length;
    if (room < 0) throw new Error('it saved more than its limits allow');
    try {
      if (!failure) known.add(putChunk(store, payload, message.isText));
    } catch (error) {
      failure = { error };
    }
    return undefined;
  };

  return {
    request: { type: 'save' as const, known: [...known], maxVariableBytes, maxFileBytes },
    listen,
    /** The store's failure is no fault of the kernel's, so it waits until that has finished. */
    throwIfFailed(): void {
      if (failure) throw failure.error;
    },
  };
}

/** Loads one part of a state. Gives the variables that did not load. */
export async function load(
  connection: Connection,
  store: ChunkStore,
  { index, chunks }: PythonState,
  options: Omit<Extract<HostMessage, { type: 'load' }>, 'type' | 'index'>,
): Promise<Dropped[] | Stuck> {
  const own = new Set(chunks);
  let failure: { error: unknown } | undefined;

  // The guest asks for several batches at once, and knows them only by their order.
  let sent = Promise.resolve();
  let [owed, isOver] = [0, false];

  async function send(hashes: readonly string[]): Promise<void> {
    const parts = isOver || failure ? undefined : await getChunks(store, hashes);
    if (!parts || isOver) return;
    const sizes = parts.map(({ length }) => length);
    connection.sendParts({ type: 'chunks', sizes }, parts, (part) => store.release?.(part));
  }

  const listen: Listener<GuestMessageOf<'loaded' | 'failed'>> = (message) => {
    if (message.type === 'loaded' || message.type === 'failed') return message;
    if (message.type !== 'fetch' || !message.hashes.every((hash) => own.has(hash))) {
      throw untimely(message);
    }
    owed += 1;
    sent = sent
      .then(() => send(message.hashes))
      .catch((error: unknown) => {
        failure = { error };
        connection.kill('its state could not be read');
      })
      .finally(() => {
        owed -= 1;
      });
    return undefined;
  };
  const outcome = await converse(connection, { type: 'load', index, ...options }, listen, {
    isExcused: () => owed > 0,
    onStop() {
      isOver = true;
    },
  })
    .catch((error: unknown) => {
      throw failure ? failure.error : error;
    })
    .finally(() => {
      isOver = true;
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
  request: Extract<HostMessage, { type: 'save' | 'load' }>,
  listen: Listener<Result>,
  /** A guest that waits for the host is excused its silence. */
  { isExcused, onStop }: { isExcused?(): boolean; onStop?(): void } = {},
): Promise<Result | Stuck> {
  let variable: string | undefined;
  let isStopping = false;
  const stop = () => {
    if (!isStopping) connection.undo();
    isStopping = true;
    onStop?.();
  };
  const silence = watchSilence(SILENCE_MS[request.type], () =>
    isExcused?.() ? silence.hear() : stop(),
  );
  const longest = after(LONGEST_MS, stop);

  connection.send(request);
  try {
    return await connection.until<Result | Stuck>((message, payload) => {
      if (message.type === 'undone' && isStopping) {
        const skip = [...(request.skip ?? []), ...(variable ? [variable] : [])];
        const isHopeless = Boolean(request.skip && !variable) || skip.length > MAX_STUCK_VARIABLES;
        return { type: 'stuck', skip, isHopeless, state: message.state };
      }
      if (message.type === 'crashed') stop();
      if (isStopping || message.type === 'output' || message.type === 'out-of-memory') return;

      silence.hear();
      if (message.type !== 'progress') return listen(message, payload);
      variable = message.variable ?? variable;
      return undefined;
    });
  } finally {
    silence.cancel();
    longest.cancel();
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
