import type { AiSdkMessage, AiSdkModel } from './ai-sdk.js';
import type { ModelIdentity } from './explain-failure.js';
import type { Message, Model, ModelContext, ModelRequest, Reply } from './model.js';
import { readReply } from './read-reply.js';
import { withRetries } from './retry.js';
import { streamParts } from './stream-parts.js';

/** Long, because some models reason in silence before their first word. */
const DEFAULT_STALL_TIMEOUT_MS = 180_000;

/** Limits on each call to a model. */
export interface CallLimits {
  /** The most tokens that a reply may take. By default the server decides. */
  maxOutputTokens?: number;
  /** How long the server may stay silent before the call is made again. Default: 180,000. */
  stallTimeoutMs?: number;
}

/** A {@link Model} that calls an AI SDK model, with retries and a limit on silence. */
export function providerModel(
  source: AiSdkModel,
  settings: ModelIdentity & CallLimits,
  { onProgress }: ModelContext,
): Model {
  const { name, maxOutputTokens, stallTimeoutMs = DEFAULT_STALL_TIMEOUT_MS } = settings;

  function reply(request: ModelRequest): Promise<Reply> {
    const { messages, signal } = request;
    const call = { prompt: messages.map(toAiSdkMessage), maxOutputTokens };
    let hasGivenText = false;

    function onText(text: string): void {
      hasGivenText = true;
      request.onText(text);
    }

    function onRetry(): void {
      if (hasGivenText) request.onRetry?.();
      hasGivenText = false;
    }

    return withRetries(
      () => readReply(streamParts(source, call, { signal, stallTimeoutMs }), { messages, onText }),
      { model: settings, signal, onProgress, onRetry },
    );
  }

  return { name, small: false, reply, close: async () => {} };
}

function toAiSdkMessage({ role, content }: Message): AiSdkMessage {
  if (role === 'system') return { role, content };
  return { role, content: [{ type: 'text', text: content }] };
}
