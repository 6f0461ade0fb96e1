import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { MAX_TIMER_MS } from '../core/timing.js';
import { type AiSdkCall, DEFAULT_STALL_TIMEOUT_MS, wrapAiSdkModel } from './ai-sdk.js';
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

/** Fields that servers disagree on. One that refuses a request for them names them in its error. */
const DISPUTED_FIELDS = ['stream_options', 'max_completion_tokens'];

/**
 * Opens a model on an OpenAI-compatible server. Nothing is loaded or sent until its first reply.
 * `labels` are what messages call the model and its settings, in the user's own terms.
 */
export function openServerModel(
  server: ServerModel,
  labels: Record<'name' | 'baseUrl' | 'apiKey', string>,
  context: ModelContext,
): Model {
  const url = parseBaseUrl(server.baseUrl, labels.baseUrl);
  const baseUrl = url.origin + url.pathname.replace(/\/(?:chat\/completions\/?)?$/, '');
  const apiKey = parseApiKey(server.apiKey, labels.apiKey);
  const provider = 'openai-compatible';
  const disputed = new Set<string>();

  async function doStream(call: AiSdkCall<'v3'>): Promise<{ stream: ReadableStream<unknown> }> {
    const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
    // A copy, since another call may learn of a field while this one is under way.
    const heeded = new Set(disputed);
    const model = createOpenAICompatible({
      name: provider,
      baseURL: baseUrl,
      apiKey,
      queryParams: Object.fromEntries(url.searchParams),
      includeUsage: !heeded.has('stream_options'),
      transformRequestBody: heeded.has('max_completion_tokens') ? renameTokenLimit : undefined,
    }).chatModel(server.name);

    try {
      return await model.doStream(call);
    } catch (cause) {
      const { code, message } = diagnose(new CallFailure(cause, { interrupted: false }));
      const field = DISPUTED_FIELDS.find((each) => message.includes(each) && !heeded.has(each));
      if (code !== 'model-failed' || !field) throw cause;
      disputed.add(field);
      return doStream(call);
    }
  }

  const source = { specificationVersion: 'v3', provider, modelId: server.name, doStream } as const;
  const settings = { ...server, name: labels.name, baseUrl, apiKey, keySource: labels.apiKey };
  return wrapAiSdkModel(source, settings, context);
}

function renameTokenLimit({ max_tokens, ...body }: Record<string, unknown>) {
  return { ...body, max_completion_tokens: max_tokens };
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
