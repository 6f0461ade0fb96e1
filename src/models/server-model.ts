import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { MAX_TIMER_MS } from '../core/timing.js';
import { DEFAULT_STALL_TIMEOUT_MS, wrapAiSdkModel } from './ai-sdk.js';
import { chatCompletions, type Endpoint } from './chat-completions.js';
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
  /** The size of its context. Give it for a small one, and the agent's defaults shrink to fit. */
  contextTokens: z.int().positive().optional(),
  /** How long the server may stay silent before the call is made again. */
  stallTimeoutMs: z.number().positive().max(MAX_TIMER_MS).default(DEFAULT_STALL_TIMEOUT_MS),
});

/** A model on any server that speaks OpenAI's chat completions API. */
export type ServerModel = z.input<typeof serverSchema>;

/** Opens a model on an OpenAI-compatible server. Nothing is loaded or sent until its first reply. */
export function openServerModel(server: ServerModel, context: ModelContext): Model {
  const { name, maxOutputTokens, stallTimeoutMs, contextTokens } = server;
  const keySource = "the model's apiKey (for --base-url, CODEWRIGHT_API_KEY)";
  const labels = { baseUrl: "The model's baseUrl", apiKey: keySource };
  const endpoint = endpointOf(server, 'openaiCompatible', labels);
  const { provider, baseUrl, apiKey } = endpoint;

  const identity = { name, baseUrl, secrets: [apiKey], keySource };
  const traits = { calling: 'text', contextTokens } as const;
  const settings = { ...identity, provider, traits, maxOutputTokens, stallTimeoutMs };
  return wrapAiSdkModel(chatCompletions(endpoint), settings, context);
}

/** Checks a server's address and key. `labels` are what messages call them, in the user's terms. */
export function endpointOf(
  server: ServerModel,
  provider: string,
  labels: Record<'baseUrl' | 'apiKey', string>,
): Endpoint {
  const url = parseBaseUrl(server.baseUrl, labels.baseUrl);
  return {
    provider,
    modelId: server.name,
    baseUrl: url.origin + url.pathname.replace(/\/(?:chat\/completions\/?)?$/, ''),
    query: Object.fromEntries(url.searchParams),
    apiKey: parseApiKey(server.apiKey, labels.apiKey),
  };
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
