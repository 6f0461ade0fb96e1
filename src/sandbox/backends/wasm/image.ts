/** The image is a snapshot of CPython's heap with the runner imported. Kernels start from it. */
import { buffer } from 'node:stream/consumers';
import { CodewrightError } from '../../../core/errors.js';
import { whenAborted } from '../../../core/timing.js';
import { Connection, KernelGoneError } from '../../connection.js';
import { imagePath, readImage, writeImage } from './image-cache.js';
import type { WasmSources } from './sources.js';
import { spawnWorker } from './worker-process.js';

const BUILD_MEMORY_MB = 256;

/** The cached image, or a new one. No guest code runs in the process that makes it. */
export async function loadImage(sources: WasmSources, signal: AbortSignal): Promise<Buffer> {
  const path = imagePath(sources.imageKey);
  const cached = await readImage(path);
  if (cached) return cached;

  const image = await buildImage(sources, signal);
  await writeImage(path, image);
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
