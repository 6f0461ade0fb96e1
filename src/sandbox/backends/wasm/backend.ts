import { CodewrightError } from '../../../core/errors.js';
import { abortable } from '../../../core/timing.js';
import type { Backend } from '../../backend.js';
import type { SandboxSettings } from '../../options.js';
import { loadImage } from './image.js';
import { findSources } from './sources.js';
import { spawnWorker } from './worker-process.js';

// WebAssembly addresses 4 GB, and Emscripten keeps the last page.
const MAX_MEMORY_MB = 4095;

/** Pyodide in a bare JS realm, one child process for each kernel. */
export async function createWasmBackend({ limits, packages }: SandboxSettings): Promise<Backend> {
  if (packages.length > 0) {
    const message = 'The wasm backend has only the standard library. Leave `packages` out.';
    throw new CodewrightError('invalid-option', message);
  }
  if (limits.memoryMb > MAX_MEMORY_MB) {
    const message = `The wasm backend can give a kernel ${MAX_MEMORY_MB} MB. Lower limits.memoryMb.`;
    throw new CodewrightError('invalid-option', message);
  }

  const sources = findSources();
  const closing = new AbortController();
  let loading: Promise<Buffer> | undefined;

  return {
    name: 'wasm',
    capabilities: [
      'confinement',
      // Windows has no signal that interrupts a process and leaves it running.
      ...(process.platform === 'win32' ? [] : (['restore'] as const)),
      'time-limit',
      'memory-limit',
      'disk-limit',
    ],
    pythonVersion: sources.pythonVersion,
    packages: [],
    filesAreFragile: true,

    async launch(signal) {
      loading ??= loadImage(sources, closing.signal).catch((error: unknown) => {
        loading = undefined;
        throw error;
      });
      const image = await abortable(loading, signal);
      const kernel = { imageBytes: image.length, diskBytes: limits.diskMb * 2 ** 20 };
      const worker = spawnWorker(sources, limits.memoryMb, kernel);
      worker.imagePipe.resume().write(image);
      return worker;
    },

    async close() {
      closing.abort();
      await loading?.catch(() => {});
      loading = undefined;
    },
  };
}
