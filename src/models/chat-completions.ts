/** Calling a server that speaks OpenAI's chat completions API, in the form that it wants. */
import type { MetadataExtractor } from '@ai-sdk/openai-compatible';
import * as z from 'zod';
import type { AiSdkCall, Route } from './ai-sdk.js';
import { CallFailure, diagnose } from './diagnose.js';

/** A model on a server. */
export interface Endpoint {
  /** The key of its settings in `providerOptions`. */
  provider: string;
  modelId: string;
  /** Up to the path of the call, with no query. */
  baseUrl: string;
  query: Record<string, string>;
  apiKey: string | undefined;
}

type Body = Record<string, unknown>;

/** Fields that servers disagree on, and how to do without each. One that refuses a field names it. */
const DISPUTED_FIELDS: Record<string, (body: Body) => Body> = {
  stream_options: ({ stream_options: _, ...body }) => body,
  store: ({ store: _, ...body }) => body,
  cache_control: ({ cache_control: _, ...body }) => body,
  max_completion_tokens: ({ max_tokens, ...body }) => ({
    ...body,
    max_completion_tokens: max_tokens,
  }),
};

/** The route to a model by chat completions. */
export function chatCompletions({ provider, modelId, baseUrl, query, apiKey }: Endpoint): Route {
  const disputed = new Set<string>();
  const usual = {
    ...(new URL(baseUrl).hostname === 'api.openai.com' && { store: false }),
    // Other makers' models are cached unasked.
    ...(provider === 'openrouter' &&
      modelId.includes('anthropic/') && { cache_control: { type: 'ephemeral' } }),
  };

  return async function send(call, fetch) {
    const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
    // A copy, since another call may learn of a field while this one is under way.
    const heeded = [...disputed];
    const model = createOpenAICompatible({
      name: provider,
      baseURL: baseUrl,
      apiKey,
      fetch,
      queryParams: query,
      includeUsage: true,
      metadataExtractor: REASONING_DETAILS,
      // That is an option of Anthropic's package, for its own API.
      transformRequestBody: ({ cacheControl: _, ...body }) =>
        heeded.reduce<Body>((kept, field) => DISPUTED_FIELDS[field]?.(kept) ?? kept, {
          ...usual,
          ...body,
        }),
    }).chatModel(modelId);

    try {
      return await model.doStream(withSignatures(call, provider));
    } catch (cause) {
      const { code, message } = diagnose(new CallFailure(cause, { interrupted: false }));
      const field = Object.keys(DISPUTED_FIELDS).find(
        (each) => message.includes(each) && !heeded.includes(each),
      );
      if (code !== 'model-failed' || !field) throw cause;
      disputed.add(field);
      return send(call, fetch);
    }
  };
}

/** The package gives Gemini's signatures under the provider's name, and takes them under `google`. */
function withSignatures(call: AiSdkCall<'v3'>, provider: string): AiSdkCall<'v3'> {
  const prompt = call.prompt.map((message) => {
    if (message.role !== 'assistant') return message;
    const content = message.content.map((part) => ({
      ...part,
      providerOptions: { google: part.providerOptions?.[provider] ?? {} },
    }));
    return { ...message, content };
  });
  return { ...call, prompt };
}

const detail = z.looseObject({
  type: z.string(),
  index: z.number().optional(),
  text: z.string().nullish(),
});
const withDetails = z.object({
  choices: z.tuple([z.object({ delta: z.object({ reasoning_details: z.array(detail) }) })]),
});

/** OpenRouter streams signed reasoning in pieces, as `reasoning_details`, and wants it back whole. */
const REASONING_DETAILS: MetadataExtractor = {
  extractMetadata: async () => undefined,
  createStreamExtractor() {
    const details: z.infer<typeof detail>[] = [];
    return {
      processChunk(chunk) {
        const pieces = withDetails.safeParse(chunk).data?.choices[0].delta.reasoning_details;
        for (const piece of pieces ?? []) {
          const last = details.at(-1);
          const isText = piece.type === 'reasoning.text';
          if (isText && last?.type === piece.type && last.index === piece.index) {
            Object.assign(last, piece, { text: (last.text ?? '') + (piece.text ?? '') });
          } else details.push(piece);
        }
      },
      buildMetadata: () =>
        details.length > 0
          ? { openaiCompatible: { reasoning_details: z.json().parse(details) } }
          : undefined,
    };
  },
};
