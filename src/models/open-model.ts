/** From the `model` option to a model. */
import { CodewrightError } from '../core/errors.js';
import { type AiSdkModel, wrapAiSdkModel } from './ai-sdk.js';
import { EmbeddedModel } from './embedded/embedded-model.js';
import type { Model, ModelContext } from './model.js';
import { openServerModel, type ServerModel, serverSchema } from './server-model.js';

/**
 * A model: a name (`'openai/…'`, `'anthropic/…'`, `'openrouter/…'`, `'ollama/…'`, `'local'` or
 * `'local/<repo or file>'`), an OpenAI-compatible server, or an AI SDK language model.
 */
export type ModelOption = string | ServerModel | AiSdkModel;

const DEFAULT_OPENAI_MODEL = 'openai/gpt-4o-mini';

/** Each has its key in `<NAME>_API_KEY`, and may be moved by `<NAME>_BASE_URL` or `urlVariable`. */
interface Provider {
  baseUrl: string;
  urlVariable?: string;
  /** Turns the variable's value, as the provider's own tools read it, into a base URL. */
  toBaseUrl?(value: string): string;
}

const PROVIDERS = new Map<string, Provider>([
  ['openai', { baseUrl: 'https://api.openai.com/v1' }],
  ['anthropic', { baseUrl: 'https://api.anthropic.com/v1', toBaseUrl: withVersion }],
  ['openrouter', { baseUrl: 'https://openrouter.ai/api/v1' }],
  ['ollama', { baseUrl: ollamaUrl(''), urlVariable: 'OLLAMA_HOST', toBaseUrl: ollamaUrl }],
]);

/** The providers that can be named before the slash in `'provider/model'`. */
export const PROVIDER_NAMES: readonly string[] = [...PROVIDERS.keys()];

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

  const [, prefix = '', name] = /^([^/]*)\/(.*)$/s.exec(fullName) ?? [];
  const provider = PROVIDERS.get(prefix);
  if (!provider || !name) {
    throw invalidModel(`${origin} '${fullName}' is not a known provider and a model.`);
  }

  const { urlVariable = `${prefix.toUpperCase()}_BASE_URL`, toBaseUrl } = provider;
  const keyVariable = `${prefix.toUpperCase()}_API_KEY`;
  const ownUrl = process.env[urlVariable]?.trim();
  const apiKey = process.env[keyVariable]?.trim();
  // A proxy or a server of the user's own may need no key.
  if (!apiKey && !ownUrl && prefix !== 'ollama') {
    const advice = `Set ${keyVariable}, or name the model 'local', which needs none.`;
    throw new CodewrightError('model-auth', `${fullName} needs an API key. ${advice}`);
  }

  const baseUrl = ownUrl ? (toBaseUrl?.(ownUrl) ?? ownUrl) : provider.baseUrl;
  const labels = { name: fullName, baseUrl: urlVariable, apiKey: keyVariable };
  return openServerModel({ name, baseUrl, apiKey }, labels, context);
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
  return wrapAiSdkModel(model, { name: `${provider}/${modelId}` }, context);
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

function withVersion(url: string): string {
  return `${url.replace(/(?:\/v1)?\/?$/, '')}/v1`;
}

/** `OLLAMA_HOST` is also the address that Ollama listens on: `0.0.0.0`, `:8080` or `host`. */
function ollamaUrl(value: string): string {
  if (value.includes('://')) return withVersion(value);

  const [address = '', ...path] = value.split('/');
  const port = /:\d+$/.exec(address)?.[0] ?? '';
  const host = address.slice(0, address.length - port.length);
  const reachable = ['', '0.0.0.0', '[::]'].includes(host) ? '127.0.0.1' : host;
  return withVersion([`http://${reachable}${port || ':11434'}`, ...path].join('/'));
}
