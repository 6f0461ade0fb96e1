import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import {
  chmod,
  mkdir,
  mkdtemp,
  readdir,
  readFile,
  rename,
  rm,
  stat,
  writeFile,
} from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { writeToCache } from '../../core/cache-lock.js';
import { CodewrightError, messageOf } from '../../core/errors.js';
import { cacheFolder } from '../../core/paths.js';
import type { Job, ProgressListener } from '../../core/progress.js';
import { withoutCredentials } from './credentials.js';
import { type Installed, readInstalled } from './installed.js';
import { formatRequirement, normaliseName, type Requirement } from './standards/requirement.js';

/** Where an installer works. Both folders are empty at first, and only `site` is kept. */
export interface Workspace {
  site: string;
  scratch: string;
}

/** A site-packages folder to find or make. */
export interface Recipe {
  requirements: readonly Requirement[];
  /** All else that decides what is installed: the interpreter, and where packages come from. */
  inputs: readonly (string | undefined)[];
  fill(workspace: Workspace, job: Job): Promise<void>;
}

const LAYOUT_VERSION = 1;
const SITE = 'site-packages';
const MANIFEST = 'installed.json';
const UNFINISHED = 'unfinished-';

const manifestSchema = z.array(
  z.object({ name: z.string(), version: z.string(), modules: z.array(z.string()) }),
);

/** Finds a recipe's folder in the cache, or makes it. It takes its name only once it is whole. */
export async function cachedInstall(
  recipe: Recipe,
  options: { onProgress: ProgressListener; signal?: AbortSignal },
): Promise<Installed> {
  const { onProgress, signal = new AbortController().signal } = options;
  signal.throwIfAborted();

  const wanted = [...new Set(recipe.requirements.map(formatRequirement))].sort();
  const root = join(cacheFolder(), 'packages');
  const entry = join(root, keyOf(wanted, recipe.inputs));
  const cached = await readEntry(entry);
  if (cached) return cached;

  try {
    return await writeToCache(root, { onProgress, signal }, async (job) => {
      await removeLeftovers(root);
      return (await readEntry(entry)) ?? (await makeEntry(recipe, root, entry, job));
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
    const manifest = JSON.parse(await readFile(join(entry, MANIFEST), 'utf8'));
    return existsSync(folder) ? { folder, packages: manifestSchema.parse(manifest) } : undefined;
  } catch {
    return undefined;
  }
}

async function makeEntry(
  recipe: Recipe,
  root: string,
  entry: string,
  job: Job,
): Promise<Installed> {
  // The name is unique because the installer of a host that was killed may still be writing.
  const work = await mkdtemp(join(root, UNFINISHED));
  try {
    const draft = join(work, 'entry');
    const workspace = { site: join(draft, SITE), scratch: join(work, 'scratch') };
    await mkdir(workspace.site, { recursive: true });
    await mkdir(workspace.scratch);
    if (recipe.requirements.length > 0) await recipe.fill(workspace, job);

    const names = new Set(recipe.requirements.map(({ name }) => name));
    const all = await readInstalled(workspace.site);
    const packages = all.filter(({ name }) => names.has(normaliseName(name)));
    await writeFile(join(draft, MANIFEST), JSON.stringify(packages));
    await seal(draft);

    job.signal.throwIfAborted();
    // Whatever has this name now was found to be damaged.
    await rm(entry, { recursive: true, force: true });
    await rename(draft, entry);

    const summary = packages.map(({ name, version }) => `${name} ${version}`).join(', ');
    if (summary) job.onProgress({ type: 'notice', message: `Installed ${summary}.` });
    return { folder: join(entry, SITE), packages };
  } finally {
    await discard(work);
  }
}

/** Lets anyone read and no one write. Folders stay the owner's to change, so it can be deleted. */
async function seal(folder: string): Promise<void> {
  await chmod(folder, 0o755);
  const entries = await readdir(folder, { withFileTypes: true });

  await Promise.all(
    entries.map(async (entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) await seal(path);
      if (entry.isFile()) await chmod(path, (await stat(path)).mode & 0o100 ? 0o555 : 0o444);
    }),
  );
}

/** One lock covers the whole folder, so its holder knows that unfinished work is abandoned. */
async function removeLeftovers(root: string): Promise<void> {
  const names = (await readdir(root)).filter((name) => name.startsWith(UNFINISHED));
  for (const name of names) await discard(join(root, name));
}

/** What can't be removed now is removed by the next install. */
function discard(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true }).catch(() => {});
}
