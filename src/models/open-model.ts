import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { MAX_TIMER_MS } from '../core/timing.js';
import type { AiSdkModel } from './ai-sdk.js';
import { openEmbeddedModel } from './embedded/embedded-model.js';
import type { Model, ModelContext } from './model.js';
import { providerModel } from './provider-model.js';
import { PROVIDER_NAMES, resolveProvider } from './providers.js';
import { openServerModel, type ServerModel } from './server-model.js';

/**
 * A model: a name (`'openai/…'`, `'anthropic/…'`, `'openrouter/…'`, `'ollama/…'`, `'local'` or
 * `'local/<repo or file>'`), an OpenAI-compatible server, or an AI SDK language model.
 */
export type ModelOption = string | ServerModel | AiSdkModel;

const DEFAULT_OPENAI_MODEL = 'openai/gpt-4o-mini';

/** Checks the settings of a model on an OpenAI-compatible server. */
export const serverSchema = z.strictObject({
  name: z.string().min(1),
  baseUrl: z.string(),
  apiKey: z.string().optional(),
  maxOutputTokens: z.int().positive().optional(),
  stallTimeoutMs: z.number().positive().max(MAX_TIMER_MS).optional(),
});

/**
 * Checks a model option and returns the model, without loading or contacting anything. With no
 * option it is `CODEWRIGHT_MODEL`, else OpenAI if there is a key for it, else the embedded model.
 */
export function openModel(option: ModelOption | undefined, context: ModelContext): Model {
  if (option === undefined) return openDefault(context);
  if (typeof option === 'string') return openNamed(option, 'The model', context);
  if (typeof option !== 'object' || option === null) {
    throw invalidModel(`The model cannot be ${option === null ? 'null' : `a ${typeof option}`}.`);
  }
  return 'specificationVersion' in option
    ? openAiSdk(option, context)
    : openServer(option, context);
}

function openDefault(context: ModelContext): Model {
  const { CODEWRIGHT_MODEL, OPENAI_API_KEY } = process.env;
  const fallback = OPENAI_API_KEY?.trim() ? DEFAULT_OPENAI_MODEL : 'local';
  return openNamed(CODEWRIGHT_MODEL?.trim() || fallback, 'CODEWRIGHT_MODEL', context);
}

function openNamed(name: string, origin: string, context: ModelContext): Model {
  const local = /^local(?:\/(.+))?$/.exec(name);
  if (local) return openEmbeddedModel(local[1], context);

  const resolved = resolveProvider(name, process.env);
  if (!resolved) throw invalidModel(`${origin} '${name}' is not a known provider and a model.`);
  return openServerModel(resolved.server, resolved.labels, context);
}

function openServer(option: ServerModel, context: ModelContext): Model {
  const { data: server, error } = serverSchema.safeParse(option);
  if (error) {
    const problems = error.issues.map(({ path, message }) => [...path, message].join(': '));
    throw invalidModel(`The model's settings are wrong (${problems.join('; ')}).`);
  }
  const apiKey = "the model's apiKey (for --base-url, CODEWRIGHT_API_KEY)";
  const labels = { name: server.name, baseUrl: "The model's baseUrl", apiKey };
  return openServerModel(server, labels, context);
}

function openAiSdk(model: AiSdkModel, context: ModelContext): Model {
  const { specificationVersion, provider, modelId } = model;
  if (!['v3', 'v4'].includes(specificationVersion)) {
    const problem = `${provider}/${modelId} follows AI SDK specification ${specificationVersion}.`;
    const advice = 'Install a release of its provider package that follows v3 or v4.';
    throw new CodewrightError('invalid-option', `${problem} ${advice}`);
  }
  if (typeof model.doStream !== 'function') {
    throw invalidModel('That AI SDK object is not a language model: it has no doStream method.');
  }
  return providerModel(model, { name: `${provider}/${modelId}` }, context);
}

function invalidModel(problem: string): CodewrightError {
  const names = PROVIDER_NAMES.map((provider) => `'${provider}/<model>'`).join(', ');
  const forms =
    `Use ${names}, 'local', 'local/<repo or file>', { name, baseUrl, apiKey } for an ` +
    'OpenAI-compatible server, or an AI SDK language model.';
  return new CodewrightError('invalid-option', `${problem} ${forms}`);
}

/** The key that a model was given outright, if it was. */
export function apiKeyOf(option: ModelOption | undefined): string | undefined {
  return option && typeof option === 'object' && 'apiKey' in option ? option.apiKey : undefined;
}
