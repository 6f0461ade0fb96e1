/** A run's events, as server-sent events. */
import { optionsObject, parseOptions } from '../../core/options.js';
import { jsonEscape } from '../../core/text.js';
import { encodeEvent } from '../../runs/records.js';
import { type Route, route, wholeNumber } from '../route.js';
import { resultOf } from '../run-report.js';
import type { Runs } from '../runs.js';

// Proxies drop a connection that is silent for long.
const KEEP_ALIVE_MS = 15_000;

/** The SSE route. */
export function eventStreamRoute(runs: Runs): Route {
  return route(
    {
      id: 'streamEvents',
      method: 'get',
      path: '/v1/runs/:id/events',
      summary: "A run's events, from the start or from Last-Event-ID, until it ends or pauses",
      query: optionsObject({ after: wholeNumber.optional().describe('The last seq seen.') }),
      reply: 'text/event-stream',
    },
    ({ context, param, query }) => {
      const { runId } = runs.heading(param('id'));
      const header = context.req.header('last-event-id') || undefined;
      const lastId = parseOptions(wholeNumber.optional(), header, 'Last-Event-ID');
      // This is how an EventSource is told to stop reconnecting.
      if (lastId !== undefined && runs.feeds.isExhausted(runId, lastId)) {
        return context.body(null, 204);
      }

      const headers = { 'Content-Type': 'text/event-stream', 'X-Accel-Buffering': 'no' };
      // Nothing would read the body of a HEAD, or cancel it.
      if (context.req.method === 'HEAD') return context.body(null, 200, headers);
      runs.feeds.checkRoom();
      return context.body(streamOf(runs, runId, lastId ?? query.after ?? 0), 200, headers);
    },
  );
}

function streamOf(runs: Runs, runId: string, after: number): ReadableStream<Uint8Array> {
  const left = new AbortController();
  runs.feeds.admit(left.signal);
  const messages = messagesOf(runs, runId, after, left.signal);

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

async function* messagesOf(runs: Runs, runId: string, after: number, left: AbortSignal) {
  let sentAt = Date.now();
  for await (const page of runs.feeds.follow(runId, after, left)) {
    if (page.length === 0 && Date.now() - sentAt < KEEP_ALIVE_MS) continue;
    yield page.map(({ seq, body }) => `id: ${seq}\ndata: ${oneLine(body)}\n\n`).join('') || ':\n\n';
    sentAt = Date.now();
  }

  // A run that throws or is stopped has no `run-end`.
  const heading = runs.heading(runId);
  if (resultOf(heading, runs.archive.read(runId))) return;
  const { status, error } = heading;
  yield `event: stopped\ndata: ${oneLine(encodeEvent({ type: 'stopped', runId, status, error }))}\n\n`;
}

/** JSON leaves these as they are, and many clients' line readers split at them. */
function oneLine(json: string): string {
  return json.replace(/[\u0085\u2028\u2029]/g, jsonEscape);
}
