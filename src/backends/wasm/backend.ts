import { realpathSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { CodewrightError } from '../../core/errors.js';
import { abortable } from '../../core/timing.js';
import { type Backend, type Capability, checkRequired } from '../../kernel/backend.js';
import type { Mount } from '../mounts.js';
import type { SandboxSettings } from '../options.js';
import { PACKAGES_FOLDER } from './realm/disk.js';
import { findSources } from './sources.js';
import type { ListedMount } from './worker/load-realm.js';
import { loadImage, spawnWorker } from './worker-process.js';

// WebAssembly addresses 4 GB, and Emscripten keeps the last page.
const MAX_MEMORY_MB = 4095;

const OFFERED: Capability[] = [
  'confinement',
  // Windows has no signal that interrupts a process and leaves it running.
  ...(process.platform === 'win32' ? [] : (['restore'] as const)),
  'time-limit',
  'memory-limit',
  'disk-limit',
];

/** Pyodide in a bare JS realm, one child process for each kernel. */
export async function createWasmBackend(settings: SandboxSettings): Promise<Backend> {
  const { limits } = settings;
  checkRequired('wasm', OFFERED, settings.require);
  if (limits.memoryMb > MAX_MEMORY_MB) {
    const message = `The wasm backend can give a kernel ${MAX_MEMORY_MB} MB. Lower limits.memoryMb.`;
    throw new CodewrightError('backend-unsupported', message);
  }

  const sources = findSources(settings.timeZone);
  const installed = await installPackages(settings, sources.pyodideFolder);
  const packages = installed?.packages ?? [];
  const packageMounts = installed
    ? [{ source: realpathSync(installed.folder), target: PACKAGES_FOLDER }]
    : [];
  const mounts = [...settings.mounts, ...packageMounts];
  const closing = new AbortController();
  let loading: Promise<Buffer> | undefined;

  return {
    name: 'wasm',
    capabilities: OFFERED,
    pythonVersion: sources.pythonVersion,
    packages: packages.map(({ name }) => name),
    // A shared library that is loaded before any checkpoint cannot spoil a restore.
    imports: {
      paths: packageMounts.map(({ target }) => target),
      preload: packages.flatMap(({ modules }) => modules),
    },
    filesAreFragile: true,
    resetsInPlace: true,
    idleMb: 160,

    async launch({ signal }) {
      loading ??= loadImage(sources, closing.signal).catch((error: unknown) => {
        loading = undefined;
        throw error;
      });
      const image = await abortable(loading, signal);
      const listing = await listMounts(mounts);
      const worker = spawnWorker(sources, limits.memoryMb, {
        listingBytes: listing.length,
        imageBytes: image.length,
        diskBytes: limits.diskMb * 2 ** 20,
        mounts,
      });
      worker.imagePipe.resume().write(listing);
      worker.imagePipe.write(image);
      return worker;
    },

    async close() {
      closing.abort();
      await loading?.catch(() => {});
      loading = undefined;
    },
  };
}

async function installPackages(
  { packages, onProgress, signal }: SandboxSettings,
  pyodideFolder: string,
) {
  if (packages.length === 0) return undefined;
  const { installWasm } = await import('../packages/install.js');
  return installWasm(packages, { pyodideFolder, onProgress, signal });
}

/**
 * The top of each mount, as JSON for a worker. Node's permission model would not let that list a
 * folder such as `data` if it may also read `data2`, though it can read all that is inside both.
 */
async function listMounts(mounts: readonly Mount[]): Promise<Buffer> {
  const list = async (mount: Mount): Promise<ListedMount> => ({
    ...mount,
    names: await readdir(mount.source).catch(() => undefined),
  });
  return Buffer.from(JSON.stringify(await Promise.all(mounts.map(list))));
}
