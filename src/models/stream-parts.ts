import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { abortable, whenAborted } from '../core/timing.js';
import type { AiSdkModel } from './ai-sdk.js';

// Such parts keep the stall timer off, and count nothing towards the limit on a reply's size.
const MAX_EMPTY_PARTS = 50_000;

const tokenCount = z.object({ total: z.number().positive() }).optional().catch(undefined);

const partSchema = z.discriminatedUnion('type', [
  z.object({ type: z.enum(['text-delta', 'reasoning-delta']), delta: z.string() }),
  z.object({ type: z.literal('error'), error: z.unknown() }),
  z.object({
    type: z.literal('finish'),
    finishReason: z.object({ unified: z.string(), raw: z.string().nullish() }),
    usage: z.object({ inputTokens: tokenCount, outputTokens: tokenCount }).nullish(),
  }),
]);

/** The parts of a provider's stream that make up a reply. */
export type StreamPart = Exclude<z.infer<typeof partSchema>, { type: 'error' }>;

type OpenStream = (abortSignal: AbortSignal) => ReturnType<AiSdkModel['doStream']>;

/** One call to a provider failed. Its `cause` is what the provider threw or streamed. */
export class CallFailure extends Error {
  /** The provider had accepted the request, or went silent: neither is a refusal. */
  readonly interrupted: boolean;

  constructor(cause: unknown, { interrupted }: { interrupted: boolean }) {
    super('A call to a model failed.', { cause });
    this.interrupted = interrupted;
  }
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
  const stop = new AbortController();
  const listener = whenAborted(signal, () => stop.abort(signal.reason));

  const stall = () => stop.abort(new Error(`Nothing arrived for ${stallTimeoutMs / 1000} s.`));
  const stallTimer = setTimeout(stall, stallTimeoutMs);
  const opening = openReader(open, stop.signal);
  let accepted = false;

  try {
    const reader = await abortable(opening, stop.signal);
    accepted = true;

    for (let emptyParts = 0; emptyParts < MAX_EMPTY_PARTS; ) {
      stallTimer.refresh();
      const { done, value } = await abortable(reader.read(), stop.signal);
      if (done) return;

      const part = partSchema.safeParse(value).data;
      if (part?.type === 'error') throw part.error;
      emptyParts = part && 'delta' in part && part.delta !== '' ? 0 : emptyParts + 1;
      if (part) yield part;
    }
    const problem = `The model streamed ${MAX_EMPTY_PARTS} parts in a row that held no text`;
    throw new CodewrightError(
      'model-failed',
      `${problem}. Check its server, or use another model.`,
    );
  } catch (cause) {
    signal.throwIfAborted();
    throw new CallFailure(cause, { interrupted: accepted || stop.signal.aborted });
  } finally {
    clearTimeout(stallTimer);
    listener.cancel();
    stop.abort();
    // Not awaited: a provider that hangs may hang here too, and its outcome no longer matters.
    opening.then((reader) => reader.cancel()).catch(() => {});
  }
}

async function openReader(open: OpenStream, signal: AbortSignal) {
  const { stream } = await open(signal);
  return stream.getReader();
}
