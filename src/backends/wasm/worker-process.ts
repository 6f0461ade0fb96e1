import { spawn } from 'node:child_process';
import { readdir } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join, sep } from 'node:path';
import { packageRoot } from '../../core/paths.js';
import type { Link } from '../../kernel/backend.js';
import type { Mount } from '../mounts.js';
import { linkTo } from '../process-link.js';
import type { WasmSources } from './sources.js';
import type { ListedBaseline } from './worker/baseline.js';
import type { ListedMount } from './worker/mounted.js';
import {
  IMAGE_DESCRIPTOR,
  IMAGE_SIZE_BYTES,
  type ImportPlan,
  OUT_OF_MEMORY_NOTE,
  type WorkerSettings,
} from './worker/settings.js';

/** What a worker runs, unless it is to start CPython from nothing. */
export interface WorkerJob {
  /** Only the bare one, which is small, may still be on its way. If it fails, the worker ends. */
  image: Buffer | Promise<Buffer>;
  diskMb: number;
  mounts: ListedMount[];
  /** Holds the folders that the kernel may be told to mount later. */
  installsFolder?: string | undefined;
  /** The folder that the working folder begins as. */
  baseline?: ListedBaseline | undefined;
  imports?: ImportPlan;
}

/** A worker's link, and the pipe on which it sends any image that it makes. */
export type WorkerLink = Link & { imagePipe: Socket };

const MB = 2 ** 20;
const PAGES_PER_MB = 16;
// Node, and V8's compiled code.
const OVERHEAD_MB = 512;

/** Windows has no signal that interrupts a process and leaves it running. */
export function hasSignals(): boolean {
  return process.platform !== 'win32';
}

/** Starts a worker with no environment, which can read its own code and write nothing. */
export function spawnWorker(sources: WasmSources, memoryMb: number, job?: WorkerJob): WorkerLink {
  const kernel = job && {
    diskBytes: job.diskMb * MB,
    mounts: job.mounts,
    baseline: job.baseline,
    imports: job.imports,
  };
  const imageBytes = job?.image instanceof Buffer ? job.image.length : 0;
  const settings: WorkerSettings = {
    ...sources,
    kernel,
    hasSignals: hasSignals(),
    // The heap has its checkpoint, and a growing file has its old storage until that is collected.
    maxResidentBytes: (2 * memoryMb + 3 * (job?.diskMb ?? 0) + OVERHEAD_MB) * MB + imageBytes,
  };
  const main = join(sources.codeFolder, 'worker.js');
  const json = Buffer.from(JSON.stringify(settings));
  const args = [...nodeFlags(settings, memoryMb, job?.installsFolder), main, String(json.length)];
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
  imagePipe.write(json);
  const send = (image: Buffer) => {
    const size = Buffer.alloc(IMAGE_SIZE_BYTES);
    size.writeUInt32BE(image.length);
    imagePipe.write(size);
    imagePipe.write(image);
  };
  if (job) Promise.resolve(job.image).then(send, link.kill);

  const ended = link.ended.then(({ reason }) => ({
    reason,
    outOfMemory: reason.includes(OUT_OF_MEMORY_NOTE),
  }));
  return { ...link, imagePipe, ended };
}

/**
 * Lists the top of each mount for a worker. Node's permission model would not let that list a
 * folder such as `data` if it may also read `data2`, though it can read all that is inside both.
 */
export function listMounts(mounts: readonly Mount[]): Promise<ListedMount[]> {
  const list = async (mount: Mount) => ({
    ...mount,
    names: await readdir(mount.source).catch(() => undefined),
  });
  return Promise.all(mounts.map(list));
}

function nodeFlags(
  { codeFolder, pyodideFolder, kernel }: WorkerSettings,
  memoryMb: number,
  installsFolder: string | undefined,
): string[] {
  const isStable = process.allowedNodeEnvironmentFlags.has('--permission');
  const mounted = kernel?.mounts.map(({ source }) => source) ?? [];
  if (installsFolder) mounted.push(installsFolder);
  if (kernel?.baseline) mounted.push(kernel.baseline.path);
  const paths = [...new Set([codeFolder, join(packageRoot, 'guest'), pyodideFolder, ...mounted])];
  // Node 20 fails on a path that another one covers, and on `log` after `log1` and `log2`.
  const covers = (folder: string, path: string) =>
    path !== folder && path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
  const readable = paths.filter((path) => !paths.some((other) => covers(other, path)));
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
