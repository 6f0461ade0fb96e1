/** A run's live events as updates, and any messages as a response of server-sent events. */
import * as z from 'zod';
import { callbackOf, optionsObject } from '../core/options.js';
import { fieldOf } from '../core/unknown-values.js';
import type { AgentEvent } from '../runs/events.js';
import { Secrets } from '../runs/secrets.js';
import { type Linker, Narrator, type Outcome, type Update } from './narrator.js';

// Proxies commonly close a connection that has been silent for 30 s or 60 s.
const KEEP_ALIVE_MS = 15_000;

/** What a page is told of a run that ends with no answer. A cause may hold secrets, so has no part. */
export const PROBLEMS: Partial<Record<Outcome['status'], string>> = {
  failed: "The run failed. The server's log has the cause.",
  'step-limit': 'The run reached its limit on steps before it had an answer.',
  budget: 'The run used up its budget before it had an answer.',
};

/** Checks {@link StreamOptions}. */
export const streamOptions = optionsObject({
  /** Hears why a run failed, which the page is never told. Default: it is printed to stderr. */
  onError: callbackOf<(error: unknown) => void>().default(() => logFailure),
});

/** The options of `toUIMessageResponse`. */
export interface StreamOptions extends z.input<typeof streamOptions> {}

/** Checks that a user gave events, and not the promise of `agent.run`. */
export const runEvents = z.custom<AsyncIterable<AgentEvent>>(
  (given) => typeof given === 'object' && given !== null && Symbol.asyncIterator in given,
  'expected the events of agent.stream or agent.resumeStream',
);

function logFailure(error: unknown): void {
  console.error('codewright: a chat failed:', error);
}

/** Only a run's result has its files' bytes. */
const asDataUrl: Linker = ({ mediaType, data }) =>
  data && `data:${mediaType};base64,${Buffer.from(data).toString('base64')}`;

/** The updates of a run that the reader drives. One that fails at once has no `start`. */
export function liveUpdates(
  events: AsyncIterable<AgentEvent>,
  onError: (error: unknown) => void,
): AsyncGenerator<Update> {
  return withKeysWhole(narrate(events, onError));
}

/** Holds back text that may end in part of an API key, since only a whole one can be masked. */
async function* withKeysWhole(updates: AsyncIterable<Update>): AsyncGenerator<Update> {
  const secrets = new Secrets();
  let held = '';
  for await (const update of updates) {
    if (update.type === 'text') held += update.text;
    const isDue = update.type === 'text' ? !secrets.mayGoOn(held) : update.type === 'text-end';
    if (isDue && held !== '' && 'id' in update) {
      yield { type: 'text', id: update.id, text: held };
      held = '';
    }
    if (update.type !== 'text') yield update;
  }
}

async function* narrate(
  events: AsyncIterable<AgentEvent>,
  onError: (error: unknown) => void,
): AsyncGenerator<Update> {
  const narrator = new Narrator(asDataUrl);
  let hasStarted = false;
  let otherwise: 'stopped' | 'failed' = 'stopped';

  try {
    for await (const event of events) {
      if (!hasStarted && event.parentId === undefined) {
        hasStarted = true;
        yield { type: 'start', runId: event.runId };
      }
      yield* narrator.add(event);
    }
  } catch (error) {
    if (fieldOf(error, 'name') !== 'AbortError') {
      otherwise = 'failed';
      onError(error);
    }
  }
  yield* narrator.end(otherwise);
}

/** Sends each message as the client reads. An object goes as JSON, with any API key masked. */
export function eventStream(
  messages: AsyncGenerator<object | string>,
  headers: Record<string, string> = {},
): Response {
  const secrets = new Secrets();
  const encoder = new TextEncoder();
  let keepAlive: NodeJS.Timeout | undefined;

  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const send = (text: string) => controller.enqueue(encoder.encode(`${text}\n\n`));
      keepAlive = setInterval(() => send(':'), KEEP_ALIVE_MS).unref();
      const { done, value } = await messages.next().finally(() => clearInterval(keepAlive));
      if (done) controller.close();
      else send(`data: ${typeof value === 'string' ? value : secrets.hide(JSON.stringify(value))}`);
    },
    cancel() {
      clearInterval(keepAlive);
      // Not awaited, as that takes until the next message.
      messages.return(undefined).catch(() => {});
    },
  });
  return new Response(body, {
    headers: {
      'content-type': 'text/event-stream',
      'cache-control': 'no-store, no-transform',
      'x-accel-buffering': 'no',
      ...headers,
    },
  });
}
