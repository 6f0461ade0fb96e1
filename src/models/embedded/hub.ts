/** Downloading a model from Hugging Face, or from the mirror in `HF_ENDPOINT`. */
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { writeToCache } from '../../core/cache-lock.js';
import {
  downloadFile,
  hostOf,
  type RemoteFile,
  type Resource,
  readText,
} from '../../core/download.js';
import type { Job } from '../../core/progress.js';
import { CONVERTED_FILE, convertToGguf, isCheckpointFile } from './convert/convert-to-gguf.js';
import { describeModel } from './convert/describe-model.js';
import {
  cachePath,
  chooseGguf,
  continues,
  findCached,
  type HubSource,
  isGguf,
  isPlainPath,
} from './model-source.js';

/** A file of a repository. */
type HubFile = RemoteFile & { path: string };

const listingSchema = z.array(
  z.object({
    type: z.string(),
    path: z.string(),
    size: z.int().nonnegative().default(0),
    // Only large files have a digest, and a gated repository masks it until its terms are accepted.
    lfs: z
      .object({ oid: z.hash('sha256') })
      .optional()
      .catch(undefined),
  }),
);

/** The path of a hub model's GGUF file. The network is used only if the cache doesn't have it. */
export async function fetchModel(source: HubSource, job: Job): Promise<string> {
  const cached = await findCached(source);
  if (cached) return cached;

  const files = await listFiles(source.repo, job.signal);
  const paths = files.map(({ path }) => path);
  const wanted = source.file ?? chooseGguf(paths);
  const gguf = files.find(({ path }) => path === wanted);
  const folder = cachePath(source.repo);

  if (gguf) {
    // The first part goes last, so that finding it in the cache means that all are there.
    const parts = [...files.filter(({ path }) => continues(gguf.path, path)), gguf];
    await writeToCache(folder, job, (lockedJob) => downloadMissing(parts, folder, lockedJob));
    return join(folder, gguf.path);
  }

  if (source.file !== undefined) {
    const choices = paths.filter(isGguf).join(', ') || 'none';
    throw new Error(`The repository has no ${source.file}. Its GGUF files: ${choices}.`);
  }

  const checkpoint = files.filter(({ path }) => isCheckpointFile(path));
  if (!checkpoint.some(isWeights)) {
    throw new Error('The repository holds no GGUF file and no safetensors model.');
  }
  return writeToCache(folder, job, (lockedJob) => fetchAndConvert(checkpoint, folder, lockedJob));
}

async function fetchAndConvert(checkpoint: HubFile[], folder: string, job: Job): Promise<string> {
  const target = join(folder, CONVERTED_FILE);
  if (existsSync(target)) return target;

  // The small files tell whether the large ones are worth downloading.
  const sourceFolder = join(folder, 'safetensors');
  const settings = checkpoint.filter((file) => !isWeights(file));
  await downloadMissing(settings, sourceFolder, { ...job, onProgress: () => {} });
  await describeModel(sourceFolder);

  await downloadMissing(checkpoint, sourceFolder, job);
  await convertToGguf(sourceFolder, target, job);
  await rm(sourceFolder, { recursive: true });
  return target;
}

async function downloadMissing(files: HubFile[], folder: string, job: Job): Promise<void> {
  for (const file of files) {
    const target = join(folder, file.path);
    if (!existsSync(target)) await downloadFile(file, target, job);
  }
}

function isWeights({ path }: HubFile): boolean {
  return path.endsWith('.safetensors');
}

/** The files of a repository's main branch, less any whose name is not safe to write to. */
async function listFiles(repo: string, signal: AbortSignal): Promise<HubFile[]> {
  const listing = resourceAt(`api/models/${repo}/tree/main?recursive=1`);
  const { text } = await readText(listing, signal);

  try {
    return listingSchema
      .parse(JSON.parse(text))
      .filter(({ type, path }) => type === 'file' && isPlainPath(path))
      .map(({ path, size, lfs }) => ({
        ...resourceAt(`${repo}/resolve/main/${path}`),
        name: `${repo}/${path}`,
        path,
        size,
        sha256: lfs?.oid,
      }));
  } catch (cause) {
    throw new Error(`${hostOf(listing)} did not answer with a list of files.`, { cause });
  }
}

function resourceAt(path: string): Resource {
  const endpoint = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
  if (!z.url({ protocol: /^https?$/ }).safeParse(endpoint).success) {
    throw new Error('HF_ENDPOINT is not an http or https URL. Correct it, or unset it.');
  }

  // Checked here because fetch would quote a bad header, and so the token, in its error.
  const token = process.env.HF_TOKEN?.trim();
  if (token && !/^[!-~]+$/.test(token)) {
    throw new Error('HF_TOKEN is not a valid token. Copy it again.');
  }

  return {
    url: `${endpoint}/${path}`,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    deniedHint: `missing, blocked, or ${token ? 'HF_TOKEN gives no access' : 'needs HF_TOKEN'}`,
  };
}
