import type { AiSdkCall, AiSdkMessage, AiSdkModel } from './ai-sdk.js';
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
    const hasImages = messages.some(({ images = [] }) => images.length > 0);
    const open = (abortSignal: AbortSignal) =>
      openStream(source, messages, { abortSignal, maxOutputTokens });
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
      () => readReply(streamParts(open, { signal, stallTimeoutMs }), { messages, onText }),
      { model: settings, hasImages, signal, onProgress, onRetry },
    );
  }

  return { name, baseUrl: settings.baseUrl, small: false, reply, close: async () => {} };
}

function openStream(
  source: AiSdkModel,
  messages: readonly Message[],
  options: Omit<AiSdkCall, 'prompt'>,
) {
  if (source.specificationVersion === 'v3') {
    return source.doStream({ ...options, prompt: toPrompt(messages, (data) => data) });
  }
  return source.doStream({
    ...options,
    prompt: toPrompt(messages, (data) => ({ type: 'data', data })),
  });
}

function toPrompt<Data>(
  messages: readonly Message[],
  toFileData: (bytes: Uint8Array) => Data,
): AiSdkMessage<Data>[] {
  return messages.map(({ role, content, images = [] }) => {
    if (role === 'system') return { role, content };

    const text = { type: 'text', text: content } as const;
    if (role === 'assistant') return { role, content: [text] };

    const files = images.map(
      ({ data, mediaType }) => ({ type: 'file', data: toFileData(data), mediaType }) as const,
    );
    return { role, content: [text, ...files] };
  });
}
