import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../errors.js';
import { abortable, whenAborted } from '../timing.js';

/** How long to bear with a server. */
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
export async function* streamResource(
  resource: Resource,
  { start = 0, signal }: { start?: number; signal: AbortSignal },
): AsyncGenerator<{ position: number; bytes: Uint8Array; response: Response }> {
  const { stallMs } = resource.patience ?? DEFAULT_PATIENCE;
  const host = hostOf(resource);
  const connection = new AbortController();
  signal.throwIfAborted();
  const listener = whenAborted(signal, () => connection.abort(signal.reason));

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
    listener.cancel();
    connection.abort();
  }
}

/** Retries after a {@link TransientError}. The count starts again whenever `headway` has grown. */
export async function retrying<Result>(
  { patience = DEFAULT_PATIENCE }: Resource,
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
