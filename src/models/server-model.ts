import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { MAX_TIMER_MS } from '../core/timing.js';
import type { AiSdkCall, AiSdkModelOf } from './ai-sdk.js';
import { DEFAULT_STALL_TIMEOUT_MS, wrapAiSdkModel } from './ai-sdk.js';
import { CallFailure, diagnose } from './diagnose.js';
import type { Model, ModelContext } from './model.js';

/** Checks the settings of a model on an OpenAI-compatible server, and fills in the defaults. */
export const serverSchema = z.strictObject({
  /** The model's name on that server. */
  name: z.string().min(1),
  /** The address up to `/chat/completions`, such as `http://localhost:8000/v1`. */
  baseUrl: z.string(),
  /** Sent as a bearer token. No key is taken from the environment in its place. */
  apiKey: z.string().optional(),
  /** The most tokens that a reply may take. By default the server decides. */
  maxOutputTokens: z.int().positive().optional(),
  /** How long the server may stay silent before the call is made again. */
  stallTimeoutMs: z.number().positive().max(MAX_TIMER_MS).default(DEFAULT_STALL_TIMEOUT_MS),
});

/** A model on any server that speaks OpenAI's chat completions API. */
export type ServerModel = z.input<typeof serverSchema>;

/** What messages call a model and its settings, in the user's own terms. */
export interface ServerLabels {
  name: string;
  baseUrl: string;
  apiKey: string;
}

type Body = Record<string, unknown>;

/** Fields that servers disagree on. One that refuses a request for them names them in its error. */
const DIALECTS: Record<string, (body: Body) => Body> = {
  stream_options: (body) => ({ ...body, stream_options: undefined }),
  max_completion_tokens: ({ max_tokens, ...body }) => ({
    ...body,
    max_completion_tokens: max_tokens,
  }),
};

/** Opens a model on an OpenAI-compatible server. Nothing is loaded or sent until its first reply. */
export function openServerModel(
  server: ServerModel,
  labels: ServerLabels,
  context: ModelContext,
): Model {
  const url = parseBaseUrl(server.baseUrl, labels.baseUrl);
  const baseUrl = url.origin + url.pathname.replace(/\/(?:chat\/completions\/?)?$/, '');
  const apiKey = parseApiKey(server.apiKey, labels.apiKey);
  const query = Object.fromEntries(url.searchParams);

  const source = chatModel(server.name, { baseUrl, apiKey, query });
  const settings = { ...server, name: labels.name, baseUrl, apiKey, keySource: labels.apiKey };
  return wrapAiSdkModel(source, settings, context);
}

function chatModel(
  modelId: string,
  { baseUrl, apiKey, query }: { baseUrl: string; apiKey?: string; query: Record<string, string> },
): AiSdkModelOf<'v3'> {
  const provider = 'openai-compatible';
  const adopted = new Set<(body: Body) => Body>();

  async function doStream(call: AiSdkCall<'v3'>): Promise<{ stream: ReadableStream<unknown> }> {
    const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
    const rewrites = [...adopted];
    const model = createOpenAICompatible({
      name: provider,
      baseURL: baseUrl,
      apiKey,
      queryParams: query,
      includeUsage: true,
      transformRequestBody: (body) => rewrites.reduce((each, rewrite) => rewrite(each), body),
    }).chatModel(modelId);

    try {
      return await model.doStream(call);
    } catch (cause) {
      const rewrite = rewritesAskedFor(cause).find((each) => !rewrites.includes(each));
      if (!rewrite) throw cause;
      adopted.add(rewrite);
      return doStream(call);
    }
  }

  return { specificationVersion: 'v3', provider, modelId, doStream };
}

function rewritesAskedFor(cause: unknown): ((body: Body) => Body)[] {
  const { code, message } = diagnose(new CallFailure(cause, { interrupted: false }));
  return Object.entries(DIALECTS)
    .filter(([field]) => code === 'model-failed' && message.includes(field))
    .map(([, rewrite]) => rewrite);
}

// Neither of these quotes the value that it refuses, since that may hold a secret.

function parseBaseUrl(text: string, label: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    const message = `${label} must be an http or https URL, such as http://localhost:8000/v1.`;
    throw new CodewrightError('invalid-option', message);
  }
  if (url.username || url.password) {
    const message = `${label} must not hold a user name or password. Give an API key instead.`;
    throw new CodewrightError('invalid-option', message);
  }
  return url;
}

function parseApiKey(text: string | undefined, label: string): string | undefined {
  const apiKey = text?.trim();
  if (apiKey && /[^ -~]/.test(apiKey)) {
    const message = `${label} holds a line break or a character outside ASCII. Copy the key again.`;
    throw new CodewrightError('invalid-option', message);
  }
  return apiKey || undefined;
}
