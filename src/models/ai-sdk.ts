/** Calling a language model of the AI SDK. Hosted models and scripted ones all come this way. */
import type { Message, Model, ModelContext, ModelRequest, Reply } from './model.js';
import { readReply, streamParts } from './read-reply.js';
import { type ModelIdentity, withRetries } from './retry.js';

/** How each version of the specification holds a file's bytes. Nothing else that we send differs. */
interface FileData {
  v3: Uint8Array;
  v4: { type: 'data'; data: Uint8Array };
}

/** The versions of the AI SDK's model specification that Codewright speaks. */
export type AiSdkVersion = keyof FileData;

type TextPart = { type: 'text'; text: string };
type FilePart<Data> = { type: 'file'; data: Data; mediaType: string };

/** A message of a prompt. `Data` is the form that an image's bytes take. */
export type AiSdkMessage<Data> =
  | { role: 'system'; content: string }
  | { role: 'user'; content: (TextPart | FilePart<Data>)[] }
  | { role: 'assistant'; content: TextPart[] };

/** What Codewright passes to `doStream`. */
export interface AiSdkCall<Version extends AiSdkVersion = AiSdkVersion> {
  prompt: AiSdkMessage<FileData[Version]>[];
  abortSignal?: AbortSignal;
  maxOutputTokens?: number;
}

/** A language model that follows one version of the specification. */
export interface AiSdkModelOf<Version extends AiSdkVersion> {
  readonly specificationVersion: Version;
  readonly provider: string;
  readonly modelId: string;
  doStream(call: AiSdkCall<Version>): PromiseLike<{ stream: ReadableStream<unknown> }>;
}

/**
 * A language model from an AI SDK provider. Only what Codewright uses is listed, so models fit
 * whichever version of the SDK they come from, and its types need not be installed.
 */
export type AiSdkModel = AiSdkModelOf<'v3'> | AiSdkModelOf<'v4'>;

/** Long, because some models reason in silence before their first word. */
export const DEFAULT_STALL_TIMEOUT_MS = 180_000;

/** A {@link Model} that calls an AI SDK model, with retries and a limit on silence. */
export function wrapAiSdkModel(
  source: AiSdkModel,
  settings: ModelIdentity & { maxOutputTokens?: number; stallTimeoutMs?: number },
  context: ModelContext,
): Model {
  const { name, maxOutputTokens, stallTimeoutMs = DEFAULT_STALL_TIMEOUT_MS } = settings;

  function reply(request: ModelRequest): Promise<Reply> {
    const { messages, signal } = request;
    const open = (abortSignal: AbortSignal) => {
      const options = { abortSignal, maxOutputTokens };
      const tagged = (data: Uint8Array) => ({ type: 'data', data }) as const;
      return source.specificationVersion === 'v3'
        ? source.doStream({ ...options, prompt: toPrompt(messages, (data) => data) })
        : source.doStream({ ...options, prompt: toPrompt(messages, tagged) });
    };

    return withRetries(settings, request, context, (onText) =>
      readReply(streamParts(open, { signal, stallTimeoutMs }), { messages, onText }),
    );
  }

  return { name, baseUrl: settings.baseUrl, small: false, reply, close: async () => {} };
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
