/** Runs' events: one run's as server-sent events, or many runs' over a WebSocket. */
import { IncomingMessage } from 'node:http';
import { upgradeWebSocket, type WebSocketServerLike } from '@hono/node-server';
import { WebSocket, WebSocketServer } from 'ws';
import * as z from 'zod';
import { identifier, optionsObject, parseOptions } from '../../core/options.js';
import { jsonEscape } from '../../core/text.js';
import { whenAborted } from '../../core/timing.js';
import { tryJson } from '../../core/unknown-values.js';
import type { EncodedEvent } from '../../runs/storage.js';
import { encodeEvent } from '../../runs/stored-events.js';
import type { Feeds } from '../feeds.js';
import { type AddRoute, wholeNumber } from '../openapi.js';
import { Refusal, refusalOf } from '../refusal.js';
import { resultOf } from '../reports.js';
import type { Runs, RunsOf } from '../runs.js';

/** Where one caller's events come from. */
interface Source {
  runs: Runs;
  feeds: Feeds;
}

// Proxies drop a connection that is silent for long.
const KEEP_ALIVE_MS = 15_000;
const PING_MS = 30_000;

const PROTOCOL = 'codewright.v1';
const MAX_MESSAGE_BYTES = 4096;
const MAX_SUBSCRIPTIONS = 200;
const Close = { goingAway: 1001, refused: 1008 } as const;

const request = z.strictObject({
  type: z.enum(['subscribe', 'unsubscribe']),
  runId: identifier,
  after: z.int().min(0).default(0),
});

/** The two routes. */
export function addEventRoutes(route: AddRoute, runsOf: RunsOf, feeds: Feeds): void {
  route('GET', '/runs/:id/events', {
    operationId: 'streamEvents',
    summary: "A run's events, from the start or from Last-Event-ID, until it ends or pauses",
    query: optionsObject({
      after: wholeNumber.optional().describe('The last seq seen.'),
      wait: z
        .stringbool()
        .default(true)
        .describe('With false, it ends with those that there are now.'),
    }),
    mediaType: 'text/event-stream',
    async handle({ req, body }) {
      const runs = runsOf(req);
      const { runId } = await runs.heading(req.param('id'));
      const header = req.header('last-event-id') || undefined;
      const lastId = parseOptions(wholeNumber.optional(), header, 'Last-Event-ID');
      // This is how an EventSource is told to stop reconnecting.
      if (lastId !== undefined && (await feeds.isExhausted(runId, lastId))) return body(null, 204);

      const headers = { 'Content-Type': 'text/event-stream', 'X-Accel-Buffering': 'no' };
      // Nothing would read the body of a HEAD, or cancel it.
      if (req.method === 'HEAD') return body(null, 200, headers);
      const { after = 0, wait } = req.valid('query');
      if (wait) feeds.checkRoom(runs.caller);
      return body(streamOf({ runs, feeds }, runId, lastId ?? after, wait), 200, headers);
    },
  });

  route('GET', '/ws', {
    operationId: 'openWebSocket',
    summary: 'A WebSocket. Send { "type": "subscribe", "runId": …, "after": SEQ } for each run',
    status: 101,
    handle(context) {
      if (context.req.header('upgrade')?.toLowerCase() !== 'websocket') {
        throw new Refusal(426, 'upgrade-required', 'Connect to this with a WebSocket client.');
      }
      const runs = runsOf(context.req);
      feeds.checkRoom(runs.caller);
      return upgradeWebSocket(context, {
        onOpen: (_, { raw }) => raw instanceof WebSocket && serveSocket(raw, { runs, feeds }),
      });
    },
  });
}

/** It reads a page only when the client has taken the last, where `streamSSE` would read ahead. */
function streamOf(
  { runs, feeds }: Source,
  runId: string,
  after: number,
  waits: boolean,
): ReadableStream<Uint8Array> {
  const left = new AbortController();
  if (waits) feeds.admit(runs.caller, left.signal);
  const messages = waits
    ? messagesOf({ runs, feeds }, runId, after, left.signal)
    : messagesSoFar(feeds, runId, after);

  const pull = async (stream: ReadableStreamDefaultController<Uint8Array>) => {
    // It fails if the run has been deleted, or the store closed. A new request is told so.
    const next = await messages.next().catch(() => undefined);
    if (left.signal.aborted) return;
    if (next && !next.done) return stream.enqueue(Buffer.from(next.value));
    left.abort();
    stream.close();
  };
  return new ReadableStream({ pull, cancel: () => left.abort() }, { highWaterMark: 0 });
}

async function* messagesOf(
  { runs, feeds }: Source,
  runId: string,
  after: number,
  left: AbortSignal,
) {
  let sentAt = Date.now();
  for await (const page of feeds.follow(runId, after, left)) {
    if (page.length === 0 && Date.now() - sentAt < KEEP_ALIVE_MS) continue;
    yield textOf(page) || ':\n\n';
    sentAt = Date.now();
  }

  // A run that throws or is stopped has no `run-end`.
  const heading = await runs.heading(runId);
  if (await resultOf(heading, await runs.reader(runId))) return;
  const { status, error } = heading;
  yield `event: stopped\ndata: ${oneLine(encodeEvent({ type: 'stopped', runId, status, error }))}\n\n`;
}

async function* messagesSoFar(feeds: Feeds, runId: string, after: number) {
  for await (const page of feeds.soFar(runId, after)) yield textOf(page);
}

function textOf(page: EncodedEvent[]): string {
  return page.map(({ seq, body }) => `id: ${seq}\ndata: ${oneLine(body)}\n\n`).join('');
}

/** JSON leaves these as they are, and many clients' line readers split at them. */
function oneLine(json: string): string {
  return json.replace(/[\u0085\u2028\u2029]/g, jsonEscape);
}

function serveSocket(socket: WebSocket, source: Source): void {
  const { runs, feeds } = source;
  const subscriptions = new Map<string, AbortController>();
  /** Those that have yet to send their last message, whether or not they are still wanted. */
  const sending = new Set<Promise<void>>();
  const closed = new AbortController();
  feeds.admit(runs.caller, closed.signal);

  const pings = setInterval(() => socket.bufferedAmount === 0 && socket.ping(), PING_MS).unref();
  const shutdown = whenAborted(feeds.closing, async () => {
    await Promise.all(sending);
    socket.close(Close.goingAway, 'The server is shutting down.');
  });
  socket.on('close', () => {
    closed.abort();
    clearInterval(pings);
    shutdown.cancel();
    for (const each of subscriptions.values()) each.abort();
  });

  socket.on('message', (data) => {
    const asked = request.safeParse(tryJson(String(data))).data;
    const usage = 'Send { "type": "subscribe" or "unsubscribe", "runId": …, "after": SEQ }.';
    if (!asked) return socket.close(Close.refused, usage);

    const { type, runId, after } = asked;
    subscriptions.get(runId)?.abort();
    if (type === 'unsubscribe') return;
    if (sending.size >= MAX_SUBSCRIPTIONS) {
      return socket.close(Close.refused, `A socket may follow ${MAX_SUBSCRIPTIONS} runs at once.`);
    }

    const left = new AbortController();
    subscriptions.set(runId, left);
    const done: Promise<void> = relay(socket, source, runId, after, left.signal).finally(() => {
      sending.delete(done);
      left.abort();
      if (subscriptions.get(runId) === left) subscriptions.delete(runId);
    });
    sending.add(done);
  });
}

async function relay(
  socket: WebSocket,
  { runs, feeds }: Source,
  runId: string,
  seq: number,
  left: AbortSignal,
) {
  /** Settles once the system has taken the text, or the socket has closed. */
  const send = (text: string) => new Promise((resolve) => socket.send(text, resolve));
  const head = `{"type":"event","runId":${JSON.stringify(runId)},"event":`;
  try {
    await runs.heading(runId);
    feeds.checkRoom(runs.caller);
    feeds.admit(runs.caller, left);
    for await (const page of feeds.follow(runId, seq, left)) {
      await Promise.all(page.map(({ body }) => send(`${head}${body}}`)));
    }
    const { status, error } = await runs.heading(runId);
    if (!left.aborted) await send(encodeEvent({ type: 'end', runId, status, error }));
  } catch (error) {
    await send(
      encodeEvent({
        type: 'error',
        runId,
        ...refusalOf(error, { isPublic: runs.caller.user !== undefined }).body,
      }),
    );
  }
}

/** The options that let `@hono/node-server` take WebSockets. */
export interface NodeOptions {
  // Not the type of `ws`, which a user would need @types/ws for.
  websocket: { server: WebSocketServerLike & { clients: Set<{ terminate(): void }> } };
  serverOptions: { IncomingMessage: typeof IncomingMessage };
}

/**
 * Node takes any offer of an upgrade for one, and Java's client offers HTTP/2 with each request.
 * So `upgrade`, which Node sets and then reads, is made to hold for a WebSocket alone.
 */
class PlainUnlessWebSocket extends IncomingMessage {
  declare isOffered: boolean;

  get upgrade(): boolean {
    return this.isOffered && this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(isOffered: boolean) {
    this.isOffered = isOffered;
  }
}

/** New {@link NodeOptions}, for one server. */
export function createNodeOptions(): NodeOptions {
  const server = new WebSocketServer({
    noServer: true,
    maxPayload: MAX_MESSAGE_BYTES,
    handleProtocols: (offered) => offered.has(PROTOCOL) && PROTOCOL,
  });
  return { websocket: { server }, serverOptions: { IncomingMessage: PlainUnlessWebSocket } };
}
