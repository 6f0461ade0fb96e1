import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { writeToCache } from '../../core/cache-lock.js';
import { CodewrightError, messageOf } from '../../core/errors.js';
import type { Job } from '../../core/progress.js';
import { CONVERTED_FILE, convertToGguf, isCheckpointFile } from './convert/convert-to-gguf.js';
import { fetchModel } from './hub.js';
import {
  cachePath,
  chooseGguf,
  DEFAULT_MODELS,
  findCachedDefault,
  HOW_TO_NAME_A_MODEL,
  nameOf,
  parseSource,
} from './model-source.js';

/** Finds, downloads or converts a model's GGUF file. If it can't, the error is `model-unavailable`. */
export async function obtainModel(wanted: string | undefined, job: Job) {
  const cached = wanted === undefined && (await cachedDefault(job));
  if (cached) return cached;

  const choices =
    wanted === undefined
      ? DEFAULT_MODELS.map((source) => ({ source, name: nameOf(source), label: source.repo }))
      : [{ source: parseSource(wanted), name: wanted, label: wanted }];
  const reasons: string[] = [];
  const causes: unknown[] = [];

  for (const { source, name, label } of choices) {
    if (reasons.length > 0) {
      const message = `Can't get ${reasons.at(-1)} Falling back to ${label}.`;
      job.onProgress({ type: 'notice', message });
    }

    try {
      const path = await ('path' in source ? fromDisk(source.path, job) : fetchModel(source, job));
      return { name, path };
    } catch (cause) {
      job.signal.throwIfAborted();
      reasons.push(`${label}: ${messageOf(cause)}`);
      causes.push(cause);
      // The next model would go to the same disk.
      if (cause instanceof CodewrightError && cause.code === 'file-error') break;
    }
  }

  const message = `The embedded model can't be had.\n  ${reasons.join('\n  ')}\n${HOW_TO_NAME_A_MODEL}`;
  const cause = causes.length === 1 ? causes[0] : new AggregateError(causes);
  throw new CodewrightError('model-unavailable', message, { cause });
}

async function cachedDefault({ onProgress }: Job) {
  const cached = await findCachedDefault();
  if (!cached) return undefined;

  const [preferred] = DEFAULT_MODELS;
  if (cached.source !== preferred) {
    const message =
      `Using the fallback model ${cached.source.repo}, which is already downloaded. ` +
      `To get the default, run once with --model local/${preferred.repo}.`;
    onProgress({ type: 'notice', message });
  }
  return { name: nameOf(cached.source), path: cached.path };
}

async function fromDisk(path: string, job: Job): Promise<string> {
  if (!existsSync(path)) throw new Error(`There is no file or folder at ${path}.`);
  if (!(await stat(path)).isDirectory()) return path;

  const names = (await readdir(path)).sort();
  const gguf = chooseGguf(names);
  if (gguf) return join(path, gguf);

  const inputs = names.filter(isCheckpointFile).map((name) => join(path, name));
  if (inputs.length === 0) throw new Error(`${path} holds no GGUF file and no safetensors model.`);

  // No owner on the hub starts with an underscore.
  const folder = cachePath('_converted', `${basename(path)}-${await fingerprintOf(inputs)}`);
  const target = join(folder, CONVERTED_FILE);
  if (existsSync(target)) return target;

  await writeToCache(folder, job, async (lockedJob) => {
    if (!existsSync(target)) await convertToGguf(path, target, lockedJob);
  });
  return target;
}

/** Changes whenever one of the files does, without reading gigabytes to find out. */
async function fingerprintOf(paths: string[]): Promise<string> {
  const hash = createHash('sha256');
  for (const path of paths) {
    const { size, mtimeMs } = await stat(path);
    hash.update(JSON.stringify([path, size, mtimeMs]));
  }
  return hash.digest('hex').slice(0, 12);
}
