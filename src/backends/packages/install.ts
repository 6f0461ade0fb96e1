/** Installing Python packages into the cache, once for each set of requirements and interpreter. */

import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { writeToCache } from '../../core/cache-lock.js';
import { CodewrightError, messageOf, systemCodeOf } from '../../core/errors.js';
import { normaliseName } from '../../core/package-name.js';
import { cacheFolder } from '../../core/paths.js';
import type { Job, ProgressListener } from '../../core/progress.js';
import { type Installed, type InstallTask, pinsOf, readInstalled } from './installed.js';
import {
  indexUrlsOf,
  readPipSettings,
  UV_INDEX_VARIABLES,
  withoutCredentials,
} from './pip-settings.js';
import { formatRequirement, parseRequested, type Requirement } from './requirements.js';

/** A site-packages folder to find or make. */
interface Recipe {
  requirements: readonly Requirement[];
  /** All else that decides what is installed: the interpreter, and where packages come from. */
  inputs: readonly (string | undefined)[];
  /** It loads its installer when called, so that a cache hit does not pay for that. */
  fill(task: InstallTask): Promise<void>;
}

interface InstallOptions {
  onProgress: ProgressListener;
  signal?: AbortSignal;
  /** Versions that no package may differ from, by name. */
  constraints?: Record<string, string>;
  /** More of those, for an install that is not in the cache. */
  preferred?: Record<string, string>;
  /** The folder within the cache's that is to hold it. Default: that one itself. */
  within?: string;
}

const LAYOUT_VERSION = 1;
const SITE = 'site-packages';
const MANIFEST = 'installed.json';
const UNFINISHED = 'unfinished-';

const manifestSchema = z.array(
  z.object({ name: z.string(), version: z.string(), modules: z.array(z.string()) }),
);

/**
 * Installs wheels for one of this machine's Pythons, or finds them in the cache. `tag` tells its
 * version, ABI and platform from those of others.
 */
export async function installNative(
  packages: readonly string[],
  { executable, tag }: { executable: string; tag: string },
  options: InstallOptions,
): Promise<Installed> {
  const settings = readPipSettings(dirname(dirname(executable)));
  const uvIndexes = UV_INDEX_VARIABLES.map((name) => process.env[name]);

  return cachedInstall(options, {
    requirements: parseRequested(packages),
    inputs: ['native', tag, ...indexUrlsOf(settings), ...settings.findLinks, ...uvIndexes],
    async fill(task) {
      const { runInstaller } = await import('./pip-and-uv.js');
      await runInstaller({ ...task, executable, settings });
      await useKernelsPython(join(task.site, 'bin'));
    },
  });
}

/**
 * Installs packages for the Pyodide in `pyodideFolder`, or finds them in the cache. It needs no
 * Python. Shared libraries that belong on Pyodide's library path go to `.libs` in the result.
 */
export async function installWasm(
  packages: readonly string[],
  options: InstallOptions & { pyodideFolder: string },
): Promise<Installed> {
  const requirements = parseRequested(packages);
  const indexUrls = indexUrlsOf(readPipSettings());
  const read = (name: string) => fs.readFile(join(options.pyodideFolder, name), 'utf8');
  const [manifest, lock] = await Promise.all([read('package.json'), read('pyodide-lock.json')]);

  return cachedInstall(options, {
    requirements,
    inputs: ['wasm', createHash('sha256').update(lock).digest('hex'), ...indexUrls],
    async fill(task) {
      const { fillSite } = await import('./wasm/catalogue.js');
      await fillSite({ ...task, manifest, lock, indexUrls });
    },
  });
}

/** Has the packages' commands start the `python3` on PATH, which knows what a kernel may import. */
async function useKernelsPython(folder: string): Promise<void> {
  for (const entry of await fs.readdir(folder, { withFileTypes: true }).catch(() => [])) {
    if (!entry.isFile()) continue;
    const path = join(folder, entry.name);
    const text = await fs.readFile(path, 'latin1');
    const changed = text.replace(/^#!.*python[\d.]*\n/, '#!/usr/bin/env python3\n');
    if (changed !== text) await fs.writeFile(path, changed, 'latin1');
  }
}

/** Finds a recipe's folder in the cache, or makes it. It takes its name only once it is whole. */
async function cachedInstall(options: InstallOptions, recipe: Recipe): Promise<Installed> {
  const { onProgress, signal = new AbortController().signal } = options;
  signal.throwIfAborted();

  const wanted = [...new Set(recipe.requirements.map(formatRequirement))].sort();
  const root = join(cacheFolder(), 'packages');
  const { constraints = {}, preferred, within = root } = options;
  const entry = join(within, keyOf(wanted, [...recipe.inputs, ...pinsOf(constraints)]));
  const cached = await readEntry(entry);
  if (cached) return cached;

  try {
    return await writeToCache(root, { onProgress, signal }, async (job) => {
      // One lock covers the whole folder, so its holder knows that unfinished work is abandoned.
      const leftovers = (await fs.readdir(root)).filter((name) => name.startsWith(UNFINISHED));
      for (const name of leftovers) await discard(join(root, name));

      return (
        (await readEntry(entry)) ??
        (await makeEntry(
          recipe,
          { root, entry },
          { ...job, versions: { ...preferred, ...constraints } },
        ))
      );
    });
  } catch (cause) {
    signal.throwIfAborted();
    if (cause instanceof CodewrightError) throw cause;

    const message = `Can't install ${wanted.join(', ')}. ${withoutCredentials(messageOf(cause))}`;
    throw new CodewrightError('package-failed', message, { cause });
  }
}

function keyOf(wanted: string[], inputs: Recipe['inputs']): string {
  // A rotated token leads to the same packages.
  const sources = inputs.map((input) => withoutCredentials(input ?? ''));
  const hash = createHash('sha256').update(JSON.stringify([LAYOUT_VERSION, wanted, sources]));
  return hash.digest('hex').slice(0, 24);
}

async function readEntry(entry: string): Promise<Installed | undefined> {
  const folder = join(entry, SITE);
  try {
    const manifest = JSON.parse(await fs.readFile(join(entry, MANIFEST), 'utf8'));
    return existsSync(folder) ? { folder, packages: manifestSchema.parse(manifest) } : undefined;
  } catch {
    return undefined;
  }
}

async function makeEntry(
  recipe: Recipe,
  { root, entry }: { root: string; entry: string },
  job: Job & Pick<InstallTask, 'versions'>,
): Promise<Installed> {
  const { requirements, fill } = recipe;
  // The name is unique because the installer of a host that was killed may still be writing.
  const work = await fs.mkdtemp(join(root, UNFINISHED));
  try {
    const draft = join(work, 'entry');
    const task = { ...job, requirements, site: join(draft, SITE), scratch: join(work, 'scratch') };
    await fs.mkdir(task.site, { recursive: true });
    await fs.mkdir(task.scratch);
    if (requirements.length > 0) await fill(task);

    const names = new Set(requirements.map(({ name }) => name));
    const all = await readInstalled(task.site);
    const packages = all.filter(({ name }) => names.has(normaliseName(name)));
    await fs.writeFile(join(draft, MANIFEST), JSON.stringify(packages));
    await seal(draft);

    job.signal.throwIfAborted();
    // Whatever has this name now was found to be damaged.
    await fs.rm(entry, { recursive: true, force: true });
    await renameWhenFree(draft, entry);

    const summary = packages.map(({ name, version }) => `${name} ${version}`).join(', ');
    if (summary) job.onProgress({ type: 'notice', message: `Installed ${summary}.` });
    return { folder: join(entry, SITE), packages };
  } finally {
    await discard(work);
  }
}

/** Windows refuses to rename a folder while a virus scanner has one of its new files open. */
async function renameWhenFree(from: string, to: string): Promise<void> {
  for (let triesLeft = process.platform === 'win32' ? 40 : 0; ; triesLeft -= 1) {
    try {
      return await fs.rename(from, to);
    } catch (error) {
      const isInUse = ['EPERM', 'EACCES', 'EBUSY'].includes(systemCodeOf(error) ?? '');
      if (!isInUse || triesLeft === 0) throw error;
      await sleep(250);
    }
  }
}

/** Lets anyone read and no one write. Folders stay the owner's to change, so it can be deleted. */
async function seal(folder: string): Promise<void> {
  await fs.chmod(folder, 0o755);
  const entries = await fs.readdir(folder, { withFileTypes: true });

  await Promise.all(
    entries.map(async (entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) await seal(path);
      if (entry.isFile()) await fs.chmod(path, (await fs.stat(path)).mode & 0o100 ? 0o555 : 0o444);
    }),
  );
}

/** What can't be removed now is removed by the next install. */
function discard(folder: string): Promise<void> {
  return fs.rm(folder, { recursive: true, force: true }).catch(() => {});
}
