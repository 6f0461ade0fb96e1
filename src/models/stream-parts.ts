/** Reading a provider's stream, within limits on its silences. */
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { abortable, LinkedStop, MAX_TIMER_MS } from '../core/timing.js';
import { CallFailure } from './diagnose.js';

// Such parts keep the stall timer off, and count nothing towards the limit on a reply's size.
const MAX_EMPTY_PARTS = 50_000;

/** For how many times `stallTimeoutMs` a server may send nothing but signs of life. */
const KEEP_ALIVE_FACTOR = 10;

const count = z.int().positive().optional().catch(undefined);
const id = z.string().catch('');
const providerMetadata = z
  .record(z.string(), z.record(z.string(), z.unknown()))
  .optional()
  .catch(undefined);

const partSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.enum([
      'text-start',
      'text-delta',
      'text-end',
      'reasoning-start',
      'reasoning-delta',
      'reasoning-end',
    ]),
    id,
    delta: z.string().default(''),
    providerMetadata,
  }),
  z.object({ type: z.literal('tool-input-delta'), delta: z.string() }),
  z.object({
    type: z.literal('tool-call'),
    toolCallId: id,
    toolName: z.string(),
    input: z.string(),
    providerExecuted: z.boolean().optional(),
    providerMetadata,
  }),
  z.object({ type: z.literal('error'), error: z.unknown() }),
  z.object({
    type: z.literal('finish'),
    finishReason: z.object({ unified: z.string(), raw: z.string().nullish() }),
    usage: z
      .object({
        inputTokens: z.object({ total: count, cacheRead: count, cacheWrite: count }).nullish(),
        outputTokens: z.object({ total: count, reasoning: count }).nullish(),
      })
      .nullish()
      .catch(undefined),
    providerMetadata,
  }),
]);

/** The parts of a provider's stream that make up a reply. */
export type StreamPart = Exclude<z.infer<typeof partSchema>, { type: 'error' }>;

/** Begins a call. Whatever arrives through that `fetch` counts as a sign of life. */
export type OpenStream = (
  abortSignal: AbortSignal,
  fetch: typeof globalThis.fetch,
) => PromiseLike<{ stream: PartStream }>;

/** As much of a web stream as is used, which Node's types and the DOM's agree on. */
interface PartStream {
  getReader(): { read(): Promise<{ done: boolean; value?: unknown }>; cancel(): Promise<void> };
}

/**
 * Calls a model once and yields what it streams. Throws a {@link CallFailure} when the provider
 * fails or is silent for `stallTimeoutMs`, and the signal's reason when aborted.
 */
export async function* streamParts(
  open: OpenStream,
  { signal, stallTimeoutMs }: { signal: AbortSignal; stallTimeoutMs: number },
): AsyncGenerator<StreamPart, void> {
  signal.throwIfAborted();
  const stop = new LinkedStop(signal);
  const stopAfter = (waitMs: number, what: string) =>
    setTimeout(() => stop.abort(new Error(`${what} arrived for ${waitMs / 1000} s.`)), waitMs);
  const silence = stopAfter(stallTimeoutMs, 'Nothing');
  const patienceMs = Math.min(stallTimeoutMs * KEEP_ALIVE_FACTOR, MAX_TIMER_MS);
  const idling = stopAfter(patienceMs, 'Nothing but keep-alives');

  const fetch = watchedFetch(() => stop.signal.aborted || silence.refresh());
  const opening = (async () => (await open(stop.signal, fetch)).stream.getReader())();
  let accepted = false;

  try {
    const reader = await abortable(opening, stop.signal);
    accepted = true;

    for (let emptyParts = 0; emptyParts < MAX_EMPTY_PARTS; ) {
      silence.refresh();
      const { done, value } = await abortable(reader.read(), stop.signal);
      if (done) return;

      const part = partSchema.safeParse(value).data;
      if (part?.type === 'error') throw part.error;
      emptyParts = part && 'delta' in part && part.delta !== '' ? 0 : emptyParts + 1;
      if (!part) continue;
      idling.refresh();
      yield part;
    }
    const problem = `The model streamed ${MAX_EMPTY_PARTS} parts in a row that held no text`;
    const advice = 'Check its server, or use another model.';
    throw new CodewrightError('model-failed', `${problem}. ${advice}`);
  } catch (cause) {
    signal.throwIfAborted();
    throw new CallFailure(cause, { interrupted: accepted || stop.signal.aborted });
  } finally {
    clearTimeout(silence);
    clearTimeout(idling);
    stop.unlink();
    stop.abort();
    // Not awaited: a provider that hangs may hang here too, and its outcome no longer matters.
    opening.then((reader) => reader.cancel()).catch(() => {});
  }
}

/** A provider's package drops keep-alive comments, so they can only be seen as bytes. */
function watchedFetch(onBytes: () => void): typeof fetch {
  return async (...request) => {
    const response = await fetch(...request);
    if (!response.ok || !response.body) return response;
    const watch = new TransformStream({
      transform(chunk, controller) {
        onBytes();
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(watch), response);
  };
}
