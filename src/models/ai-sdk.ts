/** Calling a language model of the AI SDK. All models but the embedded one come this way. */
import { type AiSdkMessage, type Reader, toPrompt } from './ai-sdk-prompt.js';
import type { Diagnosis } from './diagnose.js';
import {
  type Model,
  type ModelContext,
  type ModelRequest,
  mergeData,
  type ProviderData,
  type Traits,
} from './model.js';
import { readReply } from './read-reply.js';
import { type ModelIdentity, withRetries } from './retry.js';
import { type OpenStream, streamParts } from './stream-parts.js';

/** How each version of the specification holds a file's bytes. Nothing else that we send differs. */
interface FileData {
  v3: Uint8Array;
  v4: { type: 'data'; data: Uint8Array };
}

/** The versions of the AI SDK's model specification that Codewright speaks. */
export type AiSdkVersion = keyof FileData;

/** What Codewright passes to `doStream`. */
export interface AiSdkCall<Version extends AiSdkVersion = AiSdkVersion>
  extends Pick<AiSdkMessage<unknown>, 'providerOptions'> {
  prompt: AiSdkMessage<FileData[Version]>[];
  tools?: { type: 'function'; name: string; description?: string; inputSchema: object }[];
  headers?: Record<string, string | undefined>;
  abortSignal?: AbortSignal;
  maxOutputTokens?: number;
  includeRawChunks?: boolean;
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

/** Makes one call to a server, through the `fetch` that it is given. */
export type Route = (
  call: AiSdkCall<'v3'>,
  fetch: typeof globalThis.fetch,
) => ReturnType<OpenStream>;

/** How a model is called. */
export interface CallSettings extends ModelIdentity {
  /** Whose API it speaks, such as `openai`. */
  provider: string;
  traits: Traits;
  maxOutputTokens?: number | undefined;
  stallTimeoutMs?: number;
}

/** Long, because some models reason in silence before their first word. */
export const DEFAULT_STALL_TIMEOUT_MS = 180_000;

const CACHE = { anthropic: { cacheControl: { type: 'ephemeral' } } };

/** What a provider is asked for unless the user says otherwise: to cache, and to store nothing. */
const USUAL_OPTIONS: Record<string, ProviderData> = {
  openai: { openai: { store: false } },
  azure: { azure: { store: false } },
  xai: { xai: { store: false } },
  anthropic: CACHE,
};

/** A {@link Model} with retries and a limit on silence, which does without what a provider refuses. */
export function wrapAiSdkModel(
  source: AiSdkModel | Route,
  settings: CallSettings,
  context: ModelContext,
): Model {
  const { name, provider, traits, maxOutputTokens } = settings;
  const { stallTimeoutMs = DEFAULT_STALL_TIMEOUT_MS, secrets = [] } = settings;
  const { headers } = context;
  const identity = { ...settings, secrets: [...secrets, ...Object.values(headers ?? {})] };
  const providerOptions = mergeData(USUAL_OPTIONS[provider], context.providerOptions);
  // With a mark of its own, the system prompt is cached from one task to the next too.
  const cacheControl = provider === 'anthropic' && providerOptions?.anthropic?.cacheControl;
  const systemOptions = cacheControl ? { anthropic: { cacheControl } } : undefined;
  const reader: Reader = { name, systemOptions, refused: new WeakSet() };

  function opener({ messages, tool }: ModelRequest): OpenStream {
    return (abortSignal, fetch) => {
      const tools = tool && [{ type: 'function', ...tool } as const];
      const options = { abortSignal, maxOutputTokens, tools, headers, providerOptions };
      const plainPrompt = () => toPrompt(messages, reader, (data) => data);
      if (typeof source === 'function') return source({ ...options, prompt: plainPrompt() }, fetch);

      // Its `fetch` is not ours to watch, so raw chunks are the only signs of life between parts.
      const watched = { ...options, includeRawChunks: true };
      const tagged = (data: Uint8Array) => ({ type: 'data', data }) as const;
      return source.specificationVersion === 'v3'
        ? source.doStream({ ...watched, prompt: plainPrompt() })
        : source.doStream({ ...watched, prompt: toPrompt(messages, reader, tagged) });
    };
  }

  function giveWay({ messages, tool }: ModelRequest, blames: Diagnosis['blames']) {
    // The prompt must change with the tools, so that retry is the agent's to make.
    if (blames.tools && tool) traits.refusesTools = true;
    const refuse = (parts: object[]) =>
      parts.filter((part) => !reader.refused.has(part) && reader.refused.add(part)).length > 0;

    const images = messages.flatMap(({ images = [] }) => images.map(({ data }) => data));
    if (blames.images && refuse(images)) return 'the pictures';
    const echoes = messages.flatMap(({ echo }) => echo ?? []);
    return blames.echo && refuse(echoes) ? 'its earlier reasoning' : undefined;
  }

  const reply: Model['reply'] = (request) =>
    withRetries(identity, request, context, {
      call(onText) {
        const parts = streamParts(opener(request), { signal: request.signal, stallTimeoutMs });
        return readReply(parts, { ...request, onText }, name);
      },
      giveWay: (blames) => giveWay(request, blames),
    });

  return { name, baseUrl: settings.baseUrl, small: false, traits, reply, close: async () => {} };
}
