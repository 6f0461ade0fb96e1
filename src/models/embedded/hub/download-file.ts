import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type Job, trackBytes } from '../job.js';
import { type Hub, type HubFile, readFromHub, retrying, TransientError } from './hub.js';

/**
 * Downloads a file to `target`, which appears only once it is verified. What has arrived is kept
 * for the next try. The caller must be the folder's only writer.
 */
export async function downloadFile(
  hub: Hub,
  file: HubFile,
  target: string,
  job: Job,
): Promise<void> {
  const partial = `${target}.partial`;
  await mkdir(dirname(target), { recursive: true });

  // With no checksum, a stale beginning would go unnoticed. Such files are small.
  if (file.sha256 === undefined) await rm(partial, { force: true });

  // The first try may have continued a damaged file, or one that has since changed on the hub.
  for (let tries = 0; tries < 2; tries++) {
    const output = await open(partial, 'a');
    try {
      await receiveRest(hub, file, output, job);
      await output.sync();
    } finally {
      await output.close();
    }

    if (await isIntact(partial, file, job.signal)) return rename(partial, target);
    await rm(partial);
  }
  throw new Error(`${file.path} arrived twice with the wrong SHA-256 checksum.`);
}

async function receiveRest(hub: Hub, file: HubFile, output: FileHandle, job: Job): Promise<void> {
  const { signal } = job;
  const path = `${file.repo}/resolve/main/${file.path}`;
  const report = trackBytes(job, `Downloading ${file.repo}/${file.path}`, file.size);

  let { size } = await output.stat();

  await retrying(hub, { signal, headway: () => size }, async () => {
    if (size >= file.size) return;

    for await (const { position, bytes } of readFromHub(hub, path, { start: size, signal })) {
      if (position + bytes.length > file.size) {
        throw new Error(`${file.path} is longer than the ${file.size} bytes that the hub lists.`);
      }

      // A server that ignores Range sends again what is already here.
      const fresh = bytes.subarray(size - position);
      await output.appendFile(fresh);
      size += fresh.length;
      report(size);
    }

    if (size < file.size) {
      throw new TransientError(`${file.path} ended after ${size} of ${file.size} bytes.`);
    }
  });
}

async function isIntact(path: string, file: HubFile, signal: AbortSignal): Promise<boolean> {
  if ((await stat(path)).size !== file.size) return false;
  if (file.sha256 === undefined) return true;

  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path, { signal, highWaterMark: 2 ** 20 })) {
    hash.update(chunk);
  }
  return hash.digest('hex') === file.sha256;
}
