/** Getting pages and files over HTTP, with retries, a limit on silence, resuming and checksums. */
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from './errors.js';
import { type Job, trackBytes } from './progress.js';
import { abortable, LinkedStop } from './timing.js';

/** How long to wait for a server. */
export interface Patience {
  /** How long it may send nothing. */
  stallMs: number;
  /** The wait before each retry. */
  retryDelaysMs: readonly number[];
}

/** Something to get over HTTP. Messages name its host and no more, so they hold no secret. */
export interface Resource {
  url: string;
  /** fetch drops `authorization` when a redirect leaves the origin, as one to a CDN does. */
  headers?: Record<string, string>;
  /** What a 401 or 403 may mean here. */
  deniedHint?: string;
  patience?: Patience;
}

/** A file on a server, with what is known of it beforehand. */
export interface RemoteFile extends Resource {
  /** What messages call it. */
  name: string;
  /** Its exact size or, where no listing gives that, the most to accept. */
  size: number | { atMost: number };
  sha256: string | undefined;
}

/** A failure that may pass, so that the request is worth making again. */
export class TransientError extends Error {}

/** An answer that would be the same another time. */
export class RefusalError extends Error {
  readonly status: number;

  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }
}

const DEFAULT_PATIENCE: Patience = { stallMs: 30_000, retryDelaysMs: [500, 1500, 4000] };
const MAX_TEXT_BYTES = 128 * 2 ** 20;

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

  await retrying(file, { signal, keptBytes: () => size }, async () => {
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

/** Gets a listing or a page, with retries. `url` is where any redirects led. */
export function readText(
  resource: Resource,
  signal: AbortSignal,
): Promise<{ text: string; url: string }> {
  return retrying(resource, { signal }, async () => {
    const chunks: Uint8Array[] = [];
    let { url } = resource;
    for await (const { position, bytes, response } of streamResource(resource, { signal })) {
      if (position > MAX_TEXT_BYTES) throw new Error(`${hostOf(resource)} sent too long a page.`);
      chunks.push(bytes);
      url = response.url;
    }
    return { text: Buffer.concat(chunks).toString(), url };
  });
}

/**
 * Streams a resource from byte `start`, each chunk with its position. A server that ignores `Range`
 * starts at 0 instead.
 */
async function* streamResource(
  resource: Resource,
  { start = 0, signal }: { start?: number; signal: AbortSignal },
): AsyncGenerator<{ position: number; bytes: Uint8Array; response: Response }> {
  const { stallMs } = resource.patience ?? DEFAULT_PATIENCE;
  const host = hostOf(resource);
  signal.throwIfAborted();
  const connection = new LinkedStop(signal);

  /** Only time spent waiting on the network counts as a stall, and only its failures may pass. */
  async function receive<Value>(pending: Promise<Value>): Promise<Value> {
    const stall = () => connection.abort(new Error(`nothing arrived for ${stallMs / 1000} s`));
    const timer = setTimeout(stall, stallMs);
    try {
      // On Node 20, a read never settles if the abort came after the body's last byte.
      return await abortable(pending, connection.signal);
    } catch (cause) {
      signal.throwIfAborted();
      const reason = messageOf((cause instanceof Error && cause.cause) || cause);
      throw new TransientError(`The connection to ${host} failed (${reason}).`, { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  try {
    const headers = new Headers(resource.headers);
    if (start > 0) headers.set('range', `bytes=${start}-`);

    const response = await receive(fetch(resource.url, { headers, signal: connection.signal }));
    // Nothing lies past `start`.
    if (response.status === 416 && start > 0) return;
    if (!response.ok || !response.body) throw failureOf(resource, response.status);

    let position = Number(
      /^bytes (\d+)-/.exec(response.headers.get('content-range') ?? '')?.[1] ?? 0,
    );
    if (position > start) throw new TransientError(`${host} sent the wrong range.`);

    const reader = response.body.getReader();
    while (true) {
      const { done, value: bytes } = await receive(reader.read());
      if (done) return;
      yield { position, bytes, response };
      position += bytes.length;
    }
  } finally {
    connection.unlink();
    connection.abort();
  }
}

/** Retries after a {@link TransientError}. The count starts again whenever more bytes are kept. */
async function retrying<Result>(
  { patience = DEFAULT_PATIENCE }: Resource,
  { signal, keptBytes = () => 0 }: { signal: AbortSignal; keptBytes?: () => number },
  attempt: () => Promise<Result>,
): Promise<Result> {
  let failures = 0;
  while (true) {
    const before = keptBytes();
    try {
      return await attempt();
    } catch (error) {
      if (keptBytes() > before) failures = 0;
      const delayMs = patience.retryDelaysMs[failures++];
      if (!(error instanceof TransientError) || delayMs === undefined) throw error;
      await sleep(delayMs, undefined, { signal });
    }
  }
}

/** The host and port of a resource, for a message. */
export function hostOf({ url }: Resource): string {
  return new URL(url).host;
}

function failureOf(resource: Resource, status: number): Error {
  const answer = `${hostOf(resource)} answered ${status}`;
  if (status === 408 || status === 429 || status >= 500) return new TransientError(`${answer}.`);
  if (status === 404) return new RefusalError(`${answer} (not found).`, status);

  const hint = status === 401 || status === 403 ? resource.deniedHint : undefined;
  return new RefusalError(hint ? `${answer} (${hint}).` : `${answer}.`, status);
}
