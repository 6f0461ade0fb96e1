import type { ModelRequest, Reply, Usage } from './model.js';
import { CallFailure, type StreamPart } from './stream-parts.js';
import { estimatePromptTokens, estimateTokens } from './tokens.js';

/** The most that one reply may hold, reasoning included. It stops a model that never would. */
export const MAX_REPLY_CHARS = 1_000_000;

type Finish = Extract<StreamPart, { type: 'finish' }>;

/** Gathers a stream into a reply. One that ends without saying why is a {@link CallFailure}. */
export async function readReply(
  parts: AsyncIterable<StreamPart>,
  { messages, onText }: Pick<ModelRequest, 'messages' | 'onText'>,
): Promise<Reply> {
  let text = '';
  let reasoning = '';

  function usageOf(reported?: Finish['usage']): Usage {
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
