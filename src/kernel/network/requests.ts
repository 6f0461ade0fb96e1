/** HTTP requests, which the host makes for code as calls to a tool that no prompt declares. */

import { isUtf8 } from 'node:buffer';
import * as http from 'node:http';
import * as https from 'node:https';
import type { OnReadOpts, Socket } from 'node:net';
import { pipeline, type Transform } from 'node:stream';
import * as zlib from 'node:zlib';
import { HttpProxyAgent } from 'http-proxy-agent';
import { HttpsProxyAgent } from 'https-proxy-agent';
import * as z from 'zod';
import { free } from '../../core/buffers.js';
import { messageOf } from '../../core/errors.js';
import { tellWaiting } from '../../core/progress.js';
import { after } from '../../core/timing.js';
import type { Tool } from '../../tools/tool.js';
import { DOOR_TOOLS, type Errand } from '../doors.js';
import { Body, tooSilent } from './body.js';
import { Masks } from './masks.js';
import { destinationOf, matches, type NetworkOptions } from './options.js';
import { asksApproval, type Route, routeTo } from './routes.js';
import { MAX_SILENCE_MS, Transfers } from './transfers.js';

const requestInput = z.object({
  method: z.string().regex(/^[A-Z-]{1,20}$/),
  url: z.string().max(65_536),
  headers: z.record(z.string(), z.string()),
  /** Text where it is that, so that a person can read what they approve. */
  body: z.union([z.string(), z.instanceof(Uint8Array)]).optional(),
  /** The code's own limit on the server's silence. */
  timeoutMs: z.number().positive().optional(),
});

/** With `atOnce`, the server is not waited for, and an empty part is not the end. */
const readInput = z.object({ id: z.string(), offset: z.int(), atOnce: z.boolean().optional() });

type Request = z.infer<typeof requestInput>;

// This much of a reply is the call's result, and so is in the journal. The rest is streamed.
const RECORDED_BYTES = 256 * 1024;
// A reply that trickles, such as a stream of events, is handed over after this long.
const RECORDING_MS = 1000;

const MAX_HEAD_BYTES = 128 * 1024;
const READ_BYTES = 1024 * 1024;

// These are about one connection, and the host has its own. `host` could name an unlisted site.
const NOT_PASSED_ON = new Set([
  ...['connection', 'keep-alive', 'proxy-authorization', 'proxy-connection', 'te', 'trailer'],
  ...['transfer-encoding', 'upgrade', 'expect', 'host'],
]);
const OTHER_METHOD = /^x-(http-)?method(-override)?$/i;

// Servers put other things in `content-encoding` too, such as a character set, and clients ignore those.
const COMPRESSED = /gzip|deflate|\bbr\b|zstd|compress/;
const DECODERS: Record<string, (() => Transform) | undefined> = {
  gzip: zlib.createUnzip,
  'x-gzip': zlib.createUnzip,
  deflate: zlib.createUnzip,
  br: zlib.createBrotliDecompress,
};

/** The requests of one sandbox's kernels. */
export function openRequests(network: NetworkOptions) {
  const masks = new Masks(network);
  const bodies = new Transfers<Body>();
  const reading = { onread: sharedReading() };
  // A plain connection is never used twice, as whether it is on loopback is decided for each.
  const plainAgent = new http.Agent({ ...reading, keepAlive: false });
  const secureAgent = new https.Agent({ ...reading, keepAlive: true, timeout: 2000 });

  const tool: Tool<Request> = {
    name: DOOR_TOOLS.request,
    description: 'Makes an HTTP request to a listed host.',
    input: requestInput,
    needsApproval: (request) =>
      !isPlainRead(request) && asksApproval(network, destinationOf(parseUrl(request.url))),

    async execute(request, { signal }) {
      const url = parseUrl(request.url);
      const scheme = url.protocol === 'https:' ? 'https' : 'http';
      // The reply to a TRACE is the request, secrets and all.
      if (/^(TRACE|TRACK|CONNECT)$/.test(request.method)) {
        throw new Error(`${request.method} requests are not made`);
      }
      const route = await routeTo(network, destinationOf(url), scheme);
      try {
        return await record(await send(url, request, route, signal), request, signal);
      } catch (error) {
        throw new Error(`The request to ${url.host} failed: ${masks.inText(reasonOf(error))}`);
      }
    },
  };

  function send(url: URL, request: Request, route: Route, signal: AbortSignal) {
    const isSecure = url.protocol === 'https:';
    const { proxy, lookup, host, port } = route;
    const direct = isSecure ? secureAgent : plainAgent;
    const agent = proxy ? new (isSecure ? HttpsProxyAgent : HttpProxyAgent)(proxy) : direct;

    return new Promise<http.IncomingMessage>((resolve, reject) => {
      const { method, body } = request;
      const headers = headersOf(request, isSecure || route.isLoopback ? secretsFor(route) : {});
      const path = url.pathname + url.search;
      const options = {
        host,
        port,
        path,
        method,
        headers,
        agent,
        lookup,
        timeout: silenceOf(request),
        maxHeaderSize: MAX_HEAD_BYTES,
      };
      const sending = (isSecure ? https : http).request(options);
      const giveUp = () => {
        reject(tooSilent(options.timeout));
        sending.destroy();
      };
      // A proxy may be silent before there is a socket to time.
      const waiting = after(options.timeout, giveUp);
      sending.on('socket', waiting.cancel).on('error', waiting.cancel);
      sending.on('error', reject).on('timeout', giveUp);
      sending.on('close', () => reject(new Error('the connection closed with no reply')));
      // From here on, it may be the code that is slow.
      sending.on('response', (reply) => {
        sending.off('timeout', giveUp);
        failIfCut(sending, reply);
        resolve(reply);
      });
      signal.addEventListener('abort', () => sending.destroy(signal.reason));
      sending.end(body);
    });
  }

  function secretsFor(route: Route): Record<string, string> {
    const own = Object.entries(network.headers ?? {}).filter(([host]) => matches(host, route));
    return Object.assign({}, ...own.map(([, headers]) => headers));
  }

  function headersOf(request: Request, secrets: Record<string, string>): Record<string, string> {
    const headers = new Map<string, string>();
    for (const [name, value] of Object.entries(request.headers)) {
      if (!NOT_PASSED_ON.has(name.toLowerCase())) headers.set(name.toLowerCase(), value);
    }
    headers.delete('content-length');
    if (request.body) headers.set('content-length', String(Buffer.byteLength(request.body)));
    if (masks.areNeeded) headers.set('accept-encoding', 'identity');
    // A secret that is echoed could otherwise be read a few letters at a time.
    if (Object.keys(secrets).length > 0) headers.delete('range');
    for (const [name, value] of Object.entries(secrets)) headers.set(name.toLowerCase(), value);
    return Object.fromEntries(headers);
  }

  /** The reply's head and the start of its body. `rest` names what is still to be read. */
  async function record(reply: http.IncomingMessage, request: Request, signal: AbortSignal) {
    const hasBody =
      request.method !== 'HEAD' &&
      reply.statusCode !== 204 &&
      reply.statusCode !== 304 &&
      reply.headers['content-length'] !== '0';
    const encoding = reply.headers['content-encoding']?.toLowerCase() ?? 'identity';
    const decodes = masks.areNeeded && hasBody && COMPRESSED.test(encoding);
    const framing = reply.headers['transfer-encoding'] ?? 'chunked';
    if (!/^(chunked|identity)$/i.test(framing)) {
      reply.destroy();
      throw new Error(`its reply has the transfer encoding ${framing}, which was not asked for`);
    }
    const decoder = decodes && Object.hasOwn(DECODERS, encoding) ? DECODERS[encoding] : undefined;
    if (decodes && !decoder) {
      reply.destroy();
      throw new Error(`its reply is encoded as ${encoding}, which cannot be checked for secrets`);
    }

    const body = new Body(
      silenceOf(request),
      (!decodes && Number(reply.headers['content-length'])) || undefined,
    );
    const steps = [...(decoder ? [decoder()] : []), ...(masks.areNeeded ? [masks.inStream()] : [])];
    // A failure is found by whoever next reads the body.
    pipeline([reply, ...steps, body], () => {});
    const { start, isWhole } = await takeStart(body, signal);

    // A reply that nobody is reading must not keep Node from exiting.
    if (!isWhole) reply.socket?.unref();

    const stale = decodes ? ['content-encoding', 'content-length'] : [];
    const headers = Object.entries(reply.headersDistinct)
      .filter(([name]) => !NOT_PASSED_ON.has(name) && !stale.includes(name))
      .flatMap(([name, values = []]) =>
        values.map((value) => [masks.inText(name), masks.inText(value)]),
      );
    return {
      status: reply.statusCode,
      reason: masks.inText(reply.statusMessage ?? ''),
      headers,
      body: isUtf8(start) ? start.toString() : new Uint8Array(start),
      ...(!isWhole && { rest: bodies.add(body) }),
    };
  }

  const readBody: Errand = async (input, signal) => {
    const { id, offset, atOnce } = readInput.parse(input);
    const body = bodies.get(id);
    // Another offset is that of a fork, or of a cell that was undone.
    if (body?.taken !== offset) {
      throw new Error('the rest of this reply is no longer there. Make the request again');
    }
    if (atOnce && !body.hasMore) return {};
    const parts = await body.next(signal).catch((error: unknown) => {
      bodies.remove(id);
      throw new Error(`The reply broke off: ${masks.inText(reasonOf(error))}`);
    });
    if (parts.length === 0) bodies.remove(id);
    const { taken: doneBytes, totalBytes } = body;
    const isOver = parts.length === 0 || doneBytes === totalBytes;
    tellWaiting(isOver ? undefined : { message: 'Downloading', doneBytes, totalBytes });
    return { payload: parts, onSent: free };
  };

  const closeBody: Errand = async (input) => {
    bodies.remove(z.string().parse(input));
    return {};
  };

  return {
    tool,
    errands: { 'read-body': readBody, 'close-body': closeBody },
    close() {
      bodies.close();
      secureAgent.destroy();
    },
  };
}

/**
 * For sockets that an HTTP parser reads. It copies what it keeps, so they can share one buffer.
 * With a new one for each read, Node would collect the host's whole heap for every 20 MB.
 */
function sharedReading(): OnReadOpts {
  const buffer = Buffer.allocUnsafeSlow(READ_BYTES);
  return {
    buffer,
    callback(this: Socket, length: number) {
      const chunk = buffer.subarray(0, length);
      if (this.readableFlowing && this.readableLength === 0) this.emit('data', chunk);
      else this.push(Buffer.from(chunk));
      return true;
    },
  };
}

/** Node takes a reply that has no length as whole, however its connection ended. */
export function failIfCut(request: http.ClientRequest, reply: http.IncomingMessage): void {
  const { socket } = reply;
  const fail = (error: Error) => reply.complete || reply.destroy(error);
  // A reset that comes with the last data is reported as a plain end, but leaves no peer.
  const onEnd = () => socket.remoteAddress ?? fail(new Error('the connection was reset'));
  request.on('error', fail);
  socket.prependListener('end', onEnd);
  request.once('close', () => socket.off('end', onEnd));
}

async function takeStart(body: Body, signal: AbortSignal) {
  const parts: Buffer[] = [];
  const enough = AbortSignal.timeout(RECORDING_MS);
  const either = AbortSignal.any([signal, enough]);
  try {
    while (body.taken < RECORDED_BYTES) {
      const more = await body.next(either, RECORDED_BYTES - body.taken);
      if (more.length === 0) return { start: Buffer.concat(parts), isWhole: true };
      parts.push(...more);
    }
  } catch (error) {
    if (!enough.aborted || signal.aborted || body.errored) throw error;
  }
  return { start: Buffer.concat(parts), isWhole: false };
}

function silenceOf({ timeoutMs = MAX_SILENCE_MS }: Request): number {
  return Math.min(timeoutMs, MAX_SILENCE_MS);
}

function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new Error('only http:// and https:// URLs can be reached');
}

/** Some servers take a header, or a body, as leave to do more than the method says. */
function isPlainRead({ method, headers, body }: Request): boolean {
  const isRead = method === 'GET' || method === 'HEAD';
  return isRead && !body && !Object.keys(headers).some((name) => OTHER_METHOD.test(name));
}

/** Trying several addresses gives an error that has no words of its own. */
export function reasonOf(error: unknown): string {
  return messageOf(error instanceof AggregateError ? error.errors[0] : error);
}
