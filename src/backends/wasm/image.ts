/** The image is a snapshot of CPython's heap with the runner imported. Kernels start from it. */
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { readCached, writeCached } from '../../core/cached-file.js';
import { CodewrightError } from '../../core/errors.js';
import { cacheFolder } from '../../core/paths.js';
import { whenAborted } from '../../core/timing.js';
import { Connection, KernelGoneError } from '../../kernel/connection.js';
import type { WasmSources } from './sources.js';
import { spawnWorker } from './worker-process.js';

const BUILD_MEMORY_MB = 256;

/** The cached image, or a new one. No guest code runs in the process that makes it. */
export async function loadImage(sources: WasmSources, signal: AbortSignal): Promise<Buffer> {
  const path = join(cacheFolder(), 'wasm', `${sources.imageKey}.image`);
  const cached = await readCached(path);
  if (cached) return cached;

  const image = await buildImage(sources, signal);
  await writeCached(path, image);
  return image;
}

async function buildImage(sources: WasmSources, signal: AbortSignal): Promise<Buffer> {
  signal.throwIfAborted();
  const worker = spawnWorker(sources, BUILD_MEMORY_MB);
  const connection = new Connection(worker);
  const image = buffer(worker.imagePipe).catch(() => undefined);
  const listener = whenAborted(signal, worker.kill);

  let printed = '';
  try {
    await connection.until((message, payload) => {
      printed += payload.toString();
      return message.type === 'done' || undefined;
    });
    worker.hold(true);
    const bytes = await image;
    if (bytes) return bytes;
    throw new KernelGoneError(await worker.ended);
  } catch (cause) {
    const reason = cause instanceof KernelGoneError ? cause.ending.reason : String(cause);
    const message = `Python could not be started: ${reason}. Reinstall codewright.\n${printed}`;
    throw new CodewrightError('sandbox-failed', message.trim(), { cause });
  } finally {
    listener.cancel();
    await connection.closed;
  }
}
