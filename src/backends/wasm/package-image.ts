/** The image of a sandbox with packages: the bare one, once those have been imported in it. */
import { createHash } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { readCached, writeCached } from '../../core/cached-file.js';
import { cacheFolder } from '../../core/paths.js';
import { whenAborted } from '../../core/timing.js';
import { Connection, KernelGoneError } from '../../kernel/connection.js';
import type { Imports } from '../../kernel/protocol.js';
import type { SandboxSettings } from '../options.js';
import type { Installed } from '../packages/installed.js';
import { loadBareImage, receiveImage } from './image.js';
import { PACKAGES_FOLDER } from './realm/disk.js';
import type { WasmSources } from './sources.js';
import { findMounted, type ListedMount } from './worker/mounted.js';
import { listMounts, spawnWorker, type WorkerLink } from './worker-process.js';

/** An image, the packages that it needs, and what a kernel that starts from it has yet to import. */
export interface StartingPoint {
  image: Buffer;
  mounts: ListedMount[];
  imports?: Imports;
}

type Settings = Pick<SandboxSettings, 'env' | 'limits' | 'mounts' | 'onProgress'>;

const IMPORT_MS = 60_000;

/** Where kernels find the packages. Their folder never changes, so it is listed once. */
function mountOf({ folder }: Installed): ListedMount {
  const mount = { source: realpathSync(folder), target: PACKAGES_FOLDER };
  return { ...mount, found: findMounted([mount]) };
}

/**
 * Finds the image in the cache, or makes it. Packages' code runs as it is made, confined as a
 * cell's is, and what it leaves is only ever loaded by kernels with the same packages.
 */
export async function loadPackageImage(
  sources: WasmSources,
  installed: Installed,
  settings: Settings,
  signal: AbortSignal,
  importMs = IMPORT_MS,
): Promise<StartingPoint> {
  const { env = {}, limits, onProgress } = settings;
  const all = [...new Set(installed.packages.flatMap(({ modules }) => modules))];
  const mount = mountOf(installed);

  /** The cached file has a byte for each module, 1 if each kernel imports it, and then the image. */
  const decode = (file: Buffer): StartingPoint => ({
    image: file.subarray(all.length),
    mounts: [mount],
    imports: { paths: [], preload: all.filter((_, index) => file[index] === 1) },
  });

  // Variables may be secrets, or lead a package to a mount. Neither belongs in the cache.
  const isPrivate = Object.keys(env).length > 0;
  const name = `${await keyOf(sources, installed, settings)}.image`;
  const path = join(cacheFolder(), 'wasm-packages', name);
  const cached = isPrivate ? undefined : await readCached(path);
  if (cached) return decode(cached);

  const bare = await loadBareImage(sources, signal);
  const mounts = [...(await listMounts(isPrivate ? settings.mounts : [])), mount];
  const modules = [...all];
  const unfit = new Set<string>();
  let isLasting = !isPrivate;

  const importInEachKernel = (): StartingPoint => {
    const preload = all.filter((each) => unfit.has(each) || modules.includes(each));
    return { image: bare, mounts: [mount], imports: { paths: [PACKAGES_FOLDER], preload } };
  };

  for (;;) {
    signal.throwIfAborted();
    const imports = { modules, env, timeZone: sources.timeZone };
    const job = { image: bare, diskMb: limits.diskMb, mounts, imports };
    const outcome = await receiveImage(
      spawnWorker(sources, limits.memoryMb, job),
      { steps: modules.length + 2, stepMs: importMs, memoryMb: limits.memoryMb },
      signal,
    );

    if (Buffer.isBuffer(outcome)) {
      const trial = { image: outcome, diskMb: limits.diskMb, mounts };
      const isSound = await starts(spawnWorker(sources, limits.memoryMb, trial), signal);
      if (!isSound) return importInEachKernel();

      const file = Buffer.concat([
        Buffer.from(all.map((each) => Number(unfit.has(each)))),
        outcome,
      ]);
      if (isLasting) await writeCached(path, file);
      return decode(file);
    }

    // The first step is the set-up, and the last the saving. If either fails, no module is to blame.
    const culprit = modules[outcome.stepsDone - 1];
    if (culprit === undefined) return importInEachKernel();

    // Its half-done work is in that process, so the others are imported again in a new one.
    modules.splice(modules.indexOf(culprit), 1);
    if (outcome.kind === 'unfit') unfit.add(culprit);
    else if (outcome.kind !== 'broken') {
      isLasting = false;
      const message = `${culprit} is not imported before the first cell, as ${outcome.reason}.`;
      onProgress({ type: 'notice', message });
    }
  }
}

/** Whether a worker gets as far as answering. A bad image in the cache would fail every kernel. */
async function starts(worker: WorkerLink, signal: AbortSignal): Promise<boolean> {
  const connection = new Connection(worker);
  const listener = whenAborted(signal, () => connection.kill('it was closed'));
  worker.imagePipe.resume();
  try {
    await connection.request({ type: 'reset' });
    return true;
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof KernelGoneError) return false;
    throw error;
  } finally {
    listener.cancel();
    connection.kill('it was only a trial');
    await connection.closed;
  }
}

async function keyOf({ imageKey }: WasmSources, { folder }: Installed, { limits }: Settings) {
  // A folder is never changed, but may be deleted and filled anew. Its names have the versions.
  // A container's layers keep times only to the second.
  const [names, { mtimeMs }] = await Promise.all([readdir(folder), stat(folder)]);
  const packages = [folder, Math.floor(mtimeMs / 1000), names.sort()];
  // An import that fails under one limit may work under another.
  const inputs = JSON.stringify([imageKey, packages, limits.memoryMb, limits.diskMb]);
  return createHash('sha256').update(inputs).digest('hex').slice(0, 32);
}
