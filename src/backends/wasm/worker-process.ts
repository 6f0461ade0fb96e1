import { spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { join, sep } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { readCached, writeCached } from '../../core/cached-file.js';
import { CodewrightError } from '../../core/errors.js';
import { cacheFolder, packageRoot } from '../../core/paths.js';
import { whenAborted } from '../../core/timing.js';
import type { Link } from '../../kernel/backend.js';
import { Connection, KernelGoneError } from '../../kernel/connection.js';
import { linkTo } from '../process-link.js';
import type { WasmSources } from './sources.js';
import { IMAGE_DESCRIPTOR, OUT_OF_MEMORY_NOTE, type WorkerSettings } from './worker/settings.js';

const MB = 2 ** 20;
const PAGES_PER_MB = 16;
// Node, V8's compiled code and the image.
const OVERHEAD_MB = 512;

/** Starts a worker with no environment, which can read its own code and write nothing. */
export function spawnWorker(
  sources: WasmSources,
  memoryMb: number,
  kernel?: WorkerSettings['kernel'],
): Link & { imagePipe: Socket } {
  const settings: WorkerSettings = {
    ...sources,
    kernel,
    // The heap has its checkpoint, and a growing file has its old storage until that is collected.
    maxResidentBytes: (2 * memoryMb + OVERHEAD_MB) * MB + 3 * (kernel?.diskBytes ?? 0),
  };
  const main = join(sources.codeFolder, 'worker.js');
  const args = [...nodeFlags(settings, memoryMb), main, JSON.stringify(settings)];
  const child = spawn(process.execPath, args, {
    env: { TZ: sources.timeZone },
    cwd: packageRoot,
    stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
    // In its own process group, it does not get the terminal's Ctrl-C.
    detached: process.platform !== 'win32',
    windowsHide: true,
  });

  const link = linkTo(child);
  const imagePipe = link.pipes[IMAGE_DESCRIPTOR];
  if (!imagePipe) throw new Error('a process that started has all its pipes');
  const ended = link.ended.then(({ reason }) => ({
    reason,
    outOfMemory: reason.includes(OUT_OF_MEMORY_NOTE),
  }));
  return { ...link, imagePipe, ended };
}

function nodeFlags(
  { codeFolder, pyodideFolder, kernel }: WorkerSettings,
  memoryMb: number,
): string[] {
  const isStable = process.allowedNodeEnvironmentFlags.has('--permission');
  const mounted = kernel?.mounts.map(({ source }) => source) ?? [];
  const paths = [...new Set([codeFolder, join(packageRoot, 'guest'), pyodideFolder, ...mounted])];
  // Node 20 fails on a path that another one covers, and on `log` after `log1` and `log2`.
  const readable = paths.filter((path) => !paths.some((other) => path.startsWith(other + sep)));
  return [
    isStable ? '--permission' : '--experimental-permission',
    ...readable.sort().map((path) => `--allow-fs-read=${path}`),
    '--allow-worker',
    '--experimental-vm-modules',
    '--disallow-code-generation-from-strings',
    '--no-warnings',
    // C calls such as `functools.cache` recurse on V8's stack. Threads get 8 MB from the OS.
    '--stack-size=7000',
    `--wasm-max-mem-pages=${memoryMb * PAGES_PER_MB}`,
    // Node 20 spends a core on optimising code that a start runs once. This is Node 24's default.
    ...(process.versions.node.startsWith('20.') ? ['--wasm-tiering-budget=13000000'] : []),
  ];
}

const BUILD_MEMORY_MB = 256;

/**
 * The image that kernels start from: CPython's heap with the runner imported. It is cached, or else
 * made now, in a process where no guest code runs.
 */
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
