/** Reading a provider's stream into a reply, within limits on its size and its silences. */
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { abortable, LinkedStop } from '../core/timing.js';
import { CallFailure } from './diagnose.js';
import { estimatePromptTokens, estimateTokens, type ModelRequest, type Reply } from './model.js';

/** The most that one reply may hold, reasoning included. It stops a model that never would. */
export const MAX_REPLY_CHARS = 1_000_000;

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
type StreamPart = Exclude<z.infer<typeof partSchema>, { type: 'error' }>;

type OpenStream = (abortSignal: AbortSignal) => PromiseLike<{ stream: ReadableStream<unknown> }>;

type Finish = Extract<StreamPart, { type: 'finish' }>;

/** Gathers a stream into a reply. One that ends without saying why is a {@link CallFailure}. */
export async function readReply(
  parts: AsyncIterable<StreamPart>,
  { messages, onText }: Pick<ModelRequest, 'messages' | 'onText'>,
): Promise<Reply> {
  let text = '';
  let reasoning = '';

  function usageOf(reported?: Finish['usage']) {
    const inputTokens = reported?.inputTokens?.total ?? estimatePromptTokens(messages);
    const outputTokens = reported?.outputTokens?.total ?? estimateTokens(reasoning + text);
    return { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
  }

  for await (const part of parts) {
    if (part.type === 'finish') {
      return { text, finish: finishOf(part.finishReason), usage: usageOf(part.usage) };
    }

    const room = MAX_REPLY_CHARS - text.length - reasoning.length;
    const piece = part.delta.slice(0, room);
    if (part.type === 'reasoning-delta') {
      reasoning += piece;
    } else if (piece !== '') {
      text += piece;
      onText(piece);
    }
    if (part.delta.length > room) return { text, finish: 'length', usage: usageOf() };
  }
  throw unfinished();
}

function finishOf({ unified, raw }: Finish['finishReason']): Reply['finish'] {
  // Providers report `other`, with no reason of the server's, when the stream merely stopped.
  if (unified === 'error' || raw === 'error' || (unified === 'other' && !raw)) throw unfinished();
  if (unified === 'length' || /length|max_tokens|context_window/i.test(raw ?? '')) return 'length';
  return unified === 'content-filter' ? 'filtered' : 'complete';
}

function unfinished(): CallFailure {
  return new CallFailure(new Error('The reply broke off before its end.'), { interrupted: true });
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
    const advice = 'Check its server, or use another model.';
    throw new CodewrightError('model-failed', `${problem}. ${advice}`);
  } catch (cause) {
    signal.throwIfAborted();
    throw new CallFailure(cause, { interrupted: accepted || stop.signal.aborted });
  } finally {
    clearTimeout(stallTimer);
    stop.unlink();
    stop.abort();
    // Not awaited: a provider that hangs may hang here too, and its outcome no longer matters.
    opening.then((reader) => reader.cancel()).catch(() => {});
  }
}

async function openReader(open: OpenStream, signal: AbortSignal) {
  const { stream } = await open(signal);
  return stream.getReader();
}
