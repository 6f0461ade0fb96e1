import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { writeToCache } from '../../../core/cache-lock.js';
import { downloadFile } from '../../../core/download/download-file.js';
import type { Job } from '../../../core/progress.js';
import { CONVERTED_FILE, convertToGguf, isCheckpointFile } from '../convert/convert-to-gguf.js';
import { describeModel } from '../convert/describe-model.js';
import { chooseGguf, continues } from '../gguf-choice.js';
import { cachePath, findCached } from '../model-cache.js';
import { type HubSource, isGguf } from '../model-source.js';
import { type Hub, type HubFile, hubFromEnvironment, listFiles, remoteFile } from './hub.js';

/** The path of a hub model's GGUF file. The network is used only if the cache doesn't have it. */
export async function fetchModel(source: HubSource, job: Job): Promise<string> {
  const cached = await findCached(source);
  if (cached) return cached;

  const hub = hubFromEnvironment();
  const files = await listFiles(hub, source.repo, job.signal);
  const paths = files.map(({ path }) => path);
  const wanted = source.file ?? chooseGguf(paths);
  const gguf = files.find(({ path }) => path === wanted);
  const folder = cachePath(source.repo);

  if (gguf) {
    // The first part goes last, so that finding it in the cache means that all are there.
    const parts = [...files.filter(({ path }) => continues(gguf.path, path)), gguf];
    await writeToCache(folder, job, (lockedJob) => downloadMissing(hub, parts, folder, lockedJob));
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
  return writeToCache(folder, job, (lockedJob) =>
    fetchAndConvert(hub, checkpoint, folder, lockedJob),
  );
}

async function fetchAndConvert(
  hub: Hub,
  checkpoint: HubFile[],
  folder: string,
  job: Job,
): Promise<string> {
  const target = join(folder, CONVERTED_FILE);
  if (existsSync(target)) return target;

  // The small files tell whether the large ones are worth downloading.
  const sourceFolder = join(folder, 'safetensors');
  const settings = checkpoint.filter((file) => !isWeights(file));
  await downloadMissing(hub, settings, sourceFolder, { ...job, onProgress: () => {} });
  await describeModel(sourceFolder);

  await downloadMissing(hub, checkpoint, sourceFolder, job);
  await convertToGguf(sourceFolder, target, job);
  await rm(sourceFolder, { recursive: true });
  return target;
}

async function downloadMissing(
  hub: Hub,
  files: HubFile[],
  folder: string,
  job: Job,
): Promise<void> {
  for (const file of files) {
    const target = join(folder, file.path);
    if (!existsSync(target)) await downloadFile(remoteFile(hub, file), target, job);
  }
}

function isWeights({ path }: HubFile): boolean {
  return path.endsWith('.safetensors');
}
