import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { messageOf } from '../../../core/errors.js';
import { unlessAborted } from '../job.js';
import { isPlainPath } from '../model-source.js';

/** Where models are downloaded from, and how patiently. */
export interface Hub {
  endpoint: string;
  token: string | undefined;
  /** How long a server may send nothing. */
  stallMs: number;
  /** The wait before each retry. */
  retryDelaysMs: readonly number[];
}

/** A file of a repository. */
export interface HubFile {
  repo: string;
  path: string;
  size: number;
  /** The hub gives it for large files only. */
  sha256: string | undefined;
}

/** A failure that may pass, so that the request is worth making again. */
export class TransientError extends Error {}

const listingSchema = z.array(
  z.object({
    type: z.string(),
    path: z.string(),
    size: z.int().nonnegative().default(0),
    // A gated repository masks the digest until its terms are accepted.
    lfs: z
      .object({ oid: z.hash('sha256') })
      .optional()
      .catch(undefined),
  }),
);

/** Hugging Face, or the mirror in `HF_ENDPOINT`. */
export function hubFromEnvironment(): Hub {
  const endpoint = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
  if (!z.url({ protocol: /^https?$/ }).safeParse(endpoint).success) {
    throw new Error('HF_ENDPOINT is not an http or https URL.');
  }

  // Checked here because fetch would quote a bad header, and so the token, in its error.
  const token = process.env.HF_TOKEN?.trim() || undefined;
  if (token && !/^[!-~]+$/.test(token)) throw new Error('HF_TOKEN is not a valid token.');

  return { endpoint, token, stallMs: 30_000, retryDelaysMs: [500, 1500, 4000] };
}

/** The files of a repository's main branch, less any whose name is not safe to write to. */
export async function listFiles(hub: Hub, repo: string, signal: AbortSignal): Promise<HubFile[]> {
  const text = await retrying(hub, { signal }, async () => {
    const chunks: Uint8Array[] = [];
    const path = `api/models/${repo}/tree/main?recursive=1`;
    for await (const { bytes } of readFromHub(hub, path, { signal })) chunks.push(bytes);
    return Buffer.concat(chunks).toString();
  });

  return parseListing(hub, text)
    .filter(({ type, path }) => type === 'file' && isPlainPath(path))
    .map(({ path, size, lfs }) => ({ repo, path, size, sha256: lfs?.oid }));
}

/**
 * Streams a resource from byte `start`, each chunk with its position. A server that ignores `Range`
 * starts at 0 instead.
 */
export async function* readFromHub(
  hub: Hub,
  path: string,
  { start = 0, signal }: { start?: number; signal: AbortSignal },
): AsyncGenerator<{ position: number; bytes: Uint8Array }> {
  const connection = new AbortController();
  const abort = () => connection.abort(signal.reason);
  signal.throwIfAborted();
  signal.addEventListener('abort', abort);

  /** Only time spent waiting on the network counts as a stall, and only its failures may pass. */
  async function receive<Value>(pending: Promise<Value>): Promise<Value> {
    const stall = () => connection.abort(new Error(`nothing arrived for ${hub.stallMs / 1000} s`));
    const timer = setTimeout(stall, hub.stallMs);
    try {
      // On Node 20, a read never settles if the abort came after the body's last byte.
      return await unlessAborted(pending, connection.signal);
    } catch (cause) {
      signal.throwIfAborted();
      const reason = messageOf((cause instanceof Error && cause.cause) || cause);
      throw new TransientError(`The connection to ${hostOf(hub)} failed (${reason}).`, { cause });
    } finally {
      clearTimeout(timer);
    }
  }

  // fetch drops Authorization when a redirect leaves the origin, as the one to the CDN does.
  const headers = new Headers();
  if (hub.token) headers.set('authorization', `Bearer ${hub.token}`);
  if (start > 0) headers.set('range', `bytes=${start}-`);

  try {
    const url = `${hub.endpoint}/${path}`;
    const response = await receive(fetch(url, { headers, signal: connection.signal }));
    if (!response.ok || !response.body) throw refusal(hub, response.status);

    let position = Number(
      /^bytes (\d+)-/.exec(response.headers.get('content-range') ?? '')?.[1] ?? 0,
    );
    if (position > start) throw new TransientError(`${hostOf(hub)} sent the wrong range.`);

    const reader = response.body.getReader();
    while (true) {
      const { done, value: bytes } = await receive(reader.read());
      if (done) return;
      yield { position, bytes };
      position += bytes.length;
    }
  } finally {
    signal.removeEventListener('abort', abort);
    connection.abort();
  }
}

/** Retries after a {@link TransientError}. The count starts again whenever `headway` has grown. */
export async function retrying<Result>(
  hub: Hub,
  { signal, headway = () => 0 }: { signal: AbortSignal; headway?: () => number },
  attempt: () => Promise<Result>,
): Promise<Result> {
  let failures = 0;
  while (true) {
    const before = headway();
    try {
      return await attempt();
    } catch (error) {
      if (headway() > before) failures = 0;
      const delayMs = hub.retryDelaysMs[failures++];
      if (!(error instanceof TransientError) || delayMs === undefined) throw error;
      await sleep(delayMs, undefined, { signal });
    }
  }
}

function parseListing(hub: Hub, text: string): z.infer<typeof listingSchema> {
  try {
    return listingSchema.parse(JSON.parse(text));
  } catch (cause) {
    throw new Error(`${hostOf(hub)} did not answer with a list of files.`, { cause });
  }
}

function refusal(hub: Hub, status: number): Error {
  const answer = `${hostOf(hub)} answered ${status}`;
  if (status === 408 || status === 429 || status >= 500) return new TransientError(`${answer}.`);
  if (status === 404) return new Error(`${answer} (not found).`);
  if (status === 401 || status === 403) {
    const hint = hub.token ? 'HF_TOKEN gives no access' : 'needs HF_TOKEN';
    return new Error(`${answer} (missing, blocked, or ${hint}).`);
  }
  return new Error(`${answer}.`);
}

function hostOf(hub: Hub): string {
  return new URL(hub.endpoint).host;
}
