/** Getting an image from the worker that makes it, and the bare image that all others come from. */
import { join } from 'node:path';
import { readCached, writeCached } from '../../core/cached-file.js';
import { CodewrightError } from '../../core/errors.js';
import { cacheFolder } from '../../core/paths.js';
import { after, whenAborted } from '../../core/timing.js';
import { Connection, KernelGoneError } from '../../kernel/connection.js';
import type { WasmSources } from './sources.js';
import { spawnWorker, type WorkerLink } from './worker-process.js';

/** Why a worker made no image. */
export interface Setback {
  /** How many of its steps it finished. */
  stepsDone: number;
  /** `unfit` and `broken` are what the worker says of a step. The others may not happen again. */
  kind: 'unfit' | 'broken' | 'slow' | 'gone';
  /** What happened, and the last of what the worker printed. */
  reason: string;
  printed: string;
}

const BARE_MEMORY_MB = 256;
const MAX_PRINTED_CHARS = 4000;

/**
 * CPython's heap with the runner imported. It is cached, or else made now, in a process where no
 * guest code runs.
 */
export async function loadBareImage(sources: WasmSources, signal: AbortSignal): Promise<Buffer> {
  const path = join(cacheFolder(), 'wasm', `${sources.imageKey}.image`);
  const cached = await readCached(path);
  if (cached) return cached;

  signal.throwIfAborted();
  const worker = spawnWorker(sources, BARE_MEMORY_MB);
  const limits = { steps: 1, stepMs: Number.POSITIVE_INFINITY, memoryMb: BARE_MEMORY_MB };
  const image = await receiveImage(worker, limits, signal);
  if (!Buffer.isBuffer(image)) {
    const message = `Python could not be started: ${image.reason}. Reinstall codewright.`;
    throw new CodewrightError('sandbox-failed', `${message}\n${image.printed}`.trim());
  }
  await writeCached(path, image);
  return image;
}

/** Follows a worker that says `done` after each of its steps, the last of which sends an image. */
export async function receiveImage(
  worker: WorkerLink,
  { steps, stepMs, memoryMb }: { steps: number; stepMs: number; memoryMb: number },
  signal: AbortSignal,
): Promise<Buffer | Setback> {
  const connection = new Connection(worker);
  const listener = whenAborted(signal, () => connection.kill('it was closed'));
  const setback: Setback = { stepsDone: 0, kind: 'gone', reason: '', printed: '' };
  const giveUp = (kind: Setback['kind'], reason: string) => {
    if (connection.isOpen) setback.kind = kind;
    connection.kill(reason);
  };

  const parts: Buffer[] = [];
  let room = memoryMb * 2 ** 20;
  worker.imagePipe.on('data', (part: Buffer) => {
    room -= part.length;
    if (room < 0) giveUp('gone', 'its image is larger than its memory');
    else parts.push(part);
  });

  const allowTime = () => after(stepMs, () => giveUp('slow', `it took over ${stepMs / 1000} s`));
  let deadline = allowTime();
  try {
    await connection.until((message, payload) => {
      setback.printed = (setback.printed + payload.toString()).slice(-MAX_PRINTED_CHARS);
      if (message.type === 'failed') {
        giveUp(message.reason === 'unfit' ? 'unfit' : 'broken', 'an import failed');
      }
      if (message.type !== 'done') return undefined;
      deadline.cancel();
      deadline = allowTime();
      setback.stepsDone += 1;
      return setback.stepsDone === steps || undefined;
    });
    // All its pipes have been read to their ends once it has gone.
    connection.hold(true);
    await connection.closed;
    signal.throwIfAborted();
    if (room >= 0 && setback.kind === 'gone') return Buffer.concat(parts);
    return { ...setback, reason: 'it did not end as it should' };
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof KernelGoneError)) throw error;
    return { ...setback, reason: error.ending.reason };
  } finally {
    deadline.cancel();
    listener.cancel();
  }
}
