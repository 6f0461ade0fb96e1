import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type Job, trackBytes } from '../progress.js';
import { type Resource, retrying, streamResource, TransientError } from './resource.js';

/** A file on a server, with what is known of it beforehand. */
export interface RemoteFile extends Resource {
  /** What messages call it. */
  name: string;
  /** Its exact size or, where no listing gives that, the most to accept. */
  size: number | { atMost: number };
  sha256: string | undefined;
}

/**
 * Downloads a file to `target`, which appears only once it is verified. What has arrived is kept
 * for the next try. The caller must be the folder's only writer.
 */
export async function downloadFile(file: RemoteFile, target: string, job: Job): Promise<void> {
  const partial = `${target}.partial`;
  await mkdir(dirname(target), { recursive: true });

  // With no checksum, a stale beginning would go unnoticed.
  if (file.sha256 === undefined) await rm(partial, { force: true });

  // The first try may have continued a damaged file, or one that has since changed on the server.
  for (let tries = 0; tries < 2; tries++) {
    const output = await open(partial, 'a');
    try {
      await receiveRest(file, output, job);
      await output.sync();
    } finally {
      await output.close();
    }

    if (await isIntact(partial, file, job.signal)) return rename(partial, target);
    await rm(partial);
  }
  throw new Error(`${file.name} arrived twice with the wrong SHA-256 checksum.`);
}

/** The hexadecimal SHA-256 digest of a file. */
export async function sha256OfFile(path: string, signal: AbortSignal): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path, { signal, highWaterMark: 2 ** 20 })) {
    hash.update(chunk);
  }
  return hash.digest('hex');
}

async function receiveRest(file: RemoteFile, output: FileHandle, job: Job): Promise<void> {
  const { signal } = job;
  const listedSize = typeof file.size === 'number' ? file.size : undefined;
  const maxSize = typeof file.size === 'number' ? file.size : file.size.atMost;
  const track = (totalBytes: number) => trackBytes(job, `Downloading ${file.name}`, totalBytes);

  // Positions and lengths have to count the file's own bytes.
  const resource = { ...file, headers: { ...file.headers, 'accept-encoding': 'identity' } };
  let { size } = await output.stat();
  let report: ((doneBytes: number) => void) | undefined;

  await retrying(file, { signal, headway: () => size }, async () => {
    if (size >= maxSize) return;

    for await (const chunk of streamResource(resource, { start: size, signal })) {
      const { position, bytes, response } = chunk;
      if (position + bytes.length > maxSize) {
        throw new Error(`${file.name} is longer than the ${maxSize} bytes that it may have.`);
      }

      // A server that ignores Range sends again what is already here.
      const fresh = bytes.subarray(size - position);
      await output.appendFile(fresh);
      size += fresh.length;

      const totalBytes = listedSize ?? announcedSize(response);
      if (totalBytes) report ??= track(totalBytes);
      report?.(size);
    }

    if (listedSize !== undefined && size < listedSize) {
      throw new TransientError(`${file.name} ended after ${size} of ${listedSize} bytes.`);
    }
    if (!report) track(size)(size);
  });
}

function announcedSize({ headers }: Response): number | undefined {
  if (headers.has('content-encoding')) return undefined;
  const size = headers.get('content-range')?.split('/')[1] ?? headers.get('content-length');
  return Number(size) || undefined;
}

async function isIntact(path: string, file: RemoteFile, signal: AbortSignal): Promise<boolean> {
  if (typeof file.size === 'number' && (await stat(path)).size !== file.size) return false;
  return file.sha256 === undefined || (await sha256OfFile(path, signal)) === file.sha256;
}
