/** From the `model` option to a model. */
import { CodewrightError } from '../core/errors.js';
import { fieldOf } from '../core/unknown-values.js';
import { type AiSdkModel, wrapAiSdkModel } from './ai-sdk.js';
import { EmbeddedModel } from './embedded/embedded-model.js';
import type { Model, ModelContext } from './model.js';
import { openHostedModel, PROVIDER_NAMES } from './providers.js';
import { openServerModel, type ServerModel, serverSchema } from './server-model.js';

/**
 * A model: a name (`'openai/…'`, `'anthropic/…'`, `'google/…'`, `'openrouter/…'`, `'ollama/…'`,
 * `'local'` or `'local/<repo or file>'`), an OpenAI-compatible server, or an AI SDK language model.
 */
export type ModelOption = string | ServerModel | AiSdkModel;

const DEFAULT_OPENAI_MODEL = 'openai/gpt-6-luna';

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

function openNamed(fullName: string, origin: string, context: ModelContext): Model {
  const local = /^local(?:\/(.+))?$/.exec(fullName);
  if (local) return new EmbeddedModel(local[1], context);

  const model = openHostedModel(fullName, context);
  if (model) return model;
  throw invalidModel(`${origin} '${fullName}' is not a known provider and a model.`);
}

function openServer(option: ServerModel, context: ModelContext): Model {
  const { data: server, error } = serverSchema.safeParse(option);
  if (error) {
    const problems = error.issues.map(({ path, message }) => [...path, message].join(': '));
    throw invalidModel(`The model's settings are wrong (${problems.join('; ')}).`);
  }
  return openServerModel(server, context);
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
  const calling = fieldOf(model, 'calling') === 'text' ? 'text' : 'tool';
  const settings = {
    name: `${provider}/${modelId}`,
    provider: String(provider).replace(/\..*/, ''),
  };
  return wrapAiSdkModel(model, { ...settings, traits: { calling } }, context);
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
