import { basename, dirname } from 'node:path';
import { CodewrightError } from '../../core/errors.js';
import { abortable } from '../../core/timing.js';
import {
  type Backend,
  type Capability,
  checkRequired,
  type Installer,
  type LaidBaseline,
} from '../../kernel/backend.js';
import type { SandboxSettings } from '../options.js';
import { namesIn } from '../packages/installed.js';
import { installsFolder } from '../packages/installs-folder.js';
import { Spare } from '../spare.js';
import { loadBareImage } from './image.js';
import { loadPackageImage, type StartingPoint } from './package-image.js';
import { PACKAGES_FOLDER } from './realm/disk.js';
import { rehearse } from './rehearsal.js';
import { findSources } from './sources.js';
import type { ListedBaseline } from './worker/baseline.js';
import type { ListedMount } from './worker/mounted.js';
import { hasSignals, listMounts, spawnWorker } from './worker-process.js';

// WebAssembly addresses 4 GB, and Emscripten keeps the last page.
const MAX_MEMORY_MB = 4095;

/** Pyodide in a bare JS realm, one child process for each kernel. */
export async function createWasmBackend(settings: SandboxSettings): Promise<Backend> {
  if (process.versions.bun) {
    const message =
      "The wasm backend cannot run on Bun, as it is confined by Node's permission model. Use Node, or another backend.";
    throw new CodewrightError('backend-unavailable', message);
  }
  const { limits } = settings;
  const offered: Capability[] = [
    'confinement',
    // With no signal, a long call into C cannot be undone.
    ...(hasSignals() ? (['restore'] as const) : []),
    'time-limit',
    'memory-limit',
    'disk-limit',
  ];
  checkRequired('wasm', offered, settings.require);
  if (limits.memoryMb > MAX_MEMORY_MB) {
    const message = `The wasm backend can give a kernel ${MAX_MEMORY_MB} MB. Lower limits.memoryMb.`;
    throw new CodewrightError('backend-unsupported', message);
  }

  const sources = findSources(settings.timeZone);
  const installed = await installPackages(settings, sources.pyodideFolder);
  const within = installsFolder(settings.installs);
  const closing = new AbortController();
  let loading: Promise<StartingPoint> | undefined;
  let start: StartingPoint | undefined;

  const load = async (): Promise<StartingPoint> =>
    installed
      ? loadPackageImage(sources, installed, settings, closing.signal)
      : { image: await loadBareImage(sources, closing.signal), mounts: [] };

  function loadOnce(): Promise<StartingPoint> {
    loading ??= load().then(
      (loaded) => {
        start = loaded;
        return loaded;
      },
      (error: unknown) => {
        loading = undefined;
        throw error;
      },
    );
    return loading;
  }

  function spawn(mounts: ListedMount[] = [], baseline?: LaidBaseline) {
    const worker = spawnWorker(sources, limits.memoryMb, {
      image: start?.image ?? loadOnce().then(({ image }) => image),
      diskMb: limits.diskMb,
      mounts: [...mounts, ...(start?.mounts ?? [])],
      installsFolder: within,
      baseline: baseline && listingOf(baseline),
    });
    worker.imagePipe.resume();
    return worker;
  }
  const spare = new Spare({ launch: spawn, delayMs: 100, prepare: rehearse });

  return {
    name: 'wasm',
    capabilities: offered,
    pythonVersion: sources.pythonVersion,
    packages: installed?.packages.map(({ name }) => name) ?? [],
    dependencies: installed && (await namesIn(installed.folder)),
    // It is asked for after a launch, by when the image has been made.
    get imports() {
      return start?.imports;
    },
    filesAreFragile: true,
    resetsInPlace: true,
    idleMb: 160,
    installer: within ? installerFor(sources.pyodideFolder, within) : undefined,

    async launch({ signal, baseline }) {
      // A worker lists the user's folders as it starts, so a spare's view of them would be stale.
      const canSpare = !baseline && settings.mounts.length === 0;
      const mounts = await listMounts(settings.mounts);
      // With no packages a worker needs nothing of its image at first, so both start together.
      if (installed) await abortable(loadOnce(), signal);
      const link = (canSpare && (await spare.take(signal))) || spawn(mounts, baseline);
      await abortable(loadOnce(), signal).catch((error: unknown) => {
        link.kill();
        throw error;
      });
      if (canSpare) spare.follow(link);
      return link;
    },

    async close() {
      closing.abort();
      await loading?.catch(() => {});
      await spare.close();
      loading = undefined;
    },
  };
}

function listingOf({ path, folders, files }: LaidBaseline): ListedBaseline {
  return {
    path,
    folders: [...folders],
    files: Array.from(files, ([name, { mode, size }]) => [name, mode, size]),
  };
}

function installerFor(pyodideFolder: string, within: string): Installer {
  return {
    async install(requirements, options) {
      const { installWasm } = await import('../packages/install.js');
      return installWasm(requirements, { ...options, pyodideFolder, within });
    },
    placeOf: (source) => ({ source, path: `${PACKAGES_FOLDER}-${basename(dirname(source))}` }),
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
