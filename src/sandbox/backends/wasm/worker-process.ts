import { spawn } from 'node:child_process';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { CodewrightError } from '../../../core/errors.js';
import { packageRoot } from '../../../core/package-root.js';
import type { Ending, Link } from '../../backend.js';
import type { WasmSources } from './sources.js';
import { IMAGE_DESCRIPTOR, OUT_OF_MEMORY_NOTE, type WorkerSettings } from './worker/settings.js';

const MB = 2 ** 20;
const PAGES_PER_MB = 16;
// Node, V8's compiled code and the image.
const OVERHEAD_MB = 512;
const MAX_STDERR_CHARS = 2000;

/** A worker process, and the pipe that carries its image. */
export interface WorkerProcess extends Link {
  imagePipe: Socket;
}

/** Starts a worker with no environment, which can read its own code and write nothing. */
export function spawnWorker(
  sources: WasmSources,
  memoryMb: number,
  kernel?: WorkerSettings['kernel'],
): WorkerProcess {
  const settings: WorkerSettings = {
    codeFolder: sources.codeFolder,
    pyodideFolder: sources.pyodideFolder,
    files: sources.files,
    kernel,
    // The heap has its checkpoint, and a growing file has its old storage until that is collected.
    maxResidentBytes: (2 * memoryMb + OVERHEAD_MB) * MB + 3 * (kernel?.diskBytes ?? 0),
  };
  const main = join(sources.codeFolder, 'worker.js');
  const child = spawn(
    process.execPath,
    [...nodeFlags(sources, memoryMb), main, JSON.stringify(settings)],
    {
      env: { TZ: 'UTC' },
      cwd: packageRoot,
      stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
      // In its own process group, it does not get the terminal's Ctrl-C.
      detached: process.platform !== 'win32',
      windowsHide: true,
    },
  );

  let stderr = '';
  const ended = new Promise<Ending>((resolve) => {
    child.on('error', (error) =>
      resolve({ reason: `it could not start (${error.message})`, outOfMemory: false }),
    );
    child.on('close', (code, signal) => {
      const reason = stderr.trim() || `its process ended with ${signal ?? `code ${code}`}`;
      resolve({ reason, outOfMemory: stderr.includes(OUT_OF_MEMORY_NOTE) });
    });
  });

  const pipes = (child.stdio ?? []).filter((pipe) => pipe instanceof Socket);
  const [input, output, errors] = pipes;
  const imagePipe = pipes[IMAGE_DESCRIPTOR];
  if (!input || !output || !errors || !imagePipe) {
    const message = 'A kernel could not be started: too many files are open. Close some kernels.';
    throw new CodewrightError('sandbox-failed', message);
  }
  errors.setEncoding('utf8').on('data', (text: string) => {
    stderr = (stderr + text).slice(0, MAX_STDERR_CHARS);
  });
  imagePipe.on('error', () => {});

  return {
    input,
    output,
    imagePipe,
    ended,
    kill: () => child.kill('SIGKILL'),
    hold(held) {
      for (const handle of [child, ...pipes]) {
        if ('destroyed' in handle && handle.destroyed) continue;
        if (held) handle.ref();
        else handle.unref();
      }
    },
  };
}

function nodeFlags({ codeFolder, pyodideFolder }: WasmSources, memoryMb: number): string[] {
  const isStable = process.allowedNodeEnvironmentFlags.has('--permission');
  const readable = [codeFolder, join(packageRoot, 'guest'), pyodideFolder];
  return [
    isStable ? '--permission' : '--experimental-permission',
    ...readable.map((folder) => `--allow-fs-read=${join(folder, '*')}`),
    '--allow-worker',
    '--experimental-vm-modules',
    '--disallow-code-generation-from-strings',
    '--no-warnings',
    // C calls such as `functools.cache` recurse on V8's stack. Threads get 8 MB from the OS.
    '--stack-size=7000',
    `--wasm-max-mem-pages=${memoryMb * PAGES_PER_MB}`,
  ];
}
