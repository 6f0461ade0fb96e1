/** The events of any number of runs, over one WebSocket. */
import { upgradeWebSocket } from '@hono/node-server';
import { WebSocket } from 'ws';
import * as z from 'zod';
import { identifier } from '../../core/options.js';
import { whenAborted } from '../../core/timing.js';
import { tryJson } from '../../core/unknown-values.js';
import { encodeEvent } from '../../runs/records.js';
import { Refusal, refusalOf } from '../refusal.js';
import { type Route, route } from '../route.js';
import type { Runs } from '../runs.js';

const MAX_SUBSCRIPTIONS = 200;
const PING_MS = 30_000;
const Close = { goingAway: 1001, refused: 1008 } as const;

const request = z.strictObject({
  type: z.enum(['subscribe', 'unsubscribe']),
  runId: identifier,
  after: z.int().min(0).default(0),
});

/** The WebSocket route. */
export function webSocketRoute(runs: Runs): Route {
  const summary =
    'A WebSocket. Send { "type": "subscribe", "runId": …, "after": SEQ } for each run';
  return route(
    { id: 'openWebSocket', method: 'get', path: '/v1/ws', summary, status: 101 },
    ({ context }) => {
      if (context.req.header('upgrade')?.toLowerCase() !== 'websocket') {
        throw new Refusal(426, 'upgrade-required', 'Connect to this with a WebSocket client.');
      }
      runs.feeds.checkRoom();
      return upgradeWebSocket(context, {
        onOpen(_, { raw }) {
          if (raw instanceof WebSocket) attend(raw, runs);
        },
      });
    },
  );
}

function attend(socket: WebSocket, runs: Runs): void {
  const subscriptions = new Map<string, AbortController>();
  /** Those that have yet to send their last message, whether or not they are still wanted. */
  const sending = new Set<Promise<void>>();
  const closed = new AbortController();
  runs.feeds.admit(closed.signal);

  const pings = setInterval(() => socket.bufferedAmount === 0 && socket.ping(), PING_MS).unref();
  const shutdown = whenAborted(runs.feeds.closing, async () => {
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
    if (!asked) {
      return socket.close(
        Close.refused,
        'Send { "type": "subscribe" or "unsubscribe", "runId": …, "after": SEQ }.',
      );
    }
    const { type, runId, after } = asked;
    subscriptions.get(runId)?.abort();
    if (type === 'unsubscribe') return;
    if (sending.size >= MAX_SUBSCRIPTIONS) {
      return socket.close(Close.refused, `A socket may follow ${MAX_SUBSCRIPTIONS} runs at once.`);
    }

    const left = new AbortController();
    subscriptions.set(runId, left);
    const done: Promise<void> = relay(socket, runs, { runId, after }, left.signal).finally(() => {
      sending.delete(done);
      left.abort();
      if (subscriptions.get(runId) === left) subscriptions.delete(runId);
    });
    sending.add(done);
  });
}

async function relay(
  socket: WebSocket,
  runs: Runs,
  { runId, after }: { runId: string; after: number },
  left: AbortSignal,
): Promise<void> {
  /** Settles once the system has taken the text, or the socket has closed. */
  const send = (text: string) => new Promise((resolve) => socket.send(text, resolve));
  const head = `{"type":"event","runId":${JSON.stringify(runId)},"event":`;
  try {
    runs.heading(runId);
    runs.feeds.checkRoom();
    runs.feeds.admit(left);
    for await (const page of runs.feeds.follow(runId, after, left)) {
      await Promise.all(page.map(({ body }) => send(`${head}${body}}`)));
    }
    const { status, error } = runs.heading(runId);
    if (!left.aborted) await send(encodeEvent({ type: 'end', runId, status, error }));
  } catch (error) {
    await send(encodeEvent({ type: 'error', runId, ...refusalOf(error).body }));
  }
}
