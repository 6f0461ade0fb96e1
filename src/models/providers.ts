/** The providers that a model's name may begin with, and the API by which each is called. */
import { CodewrightError } from '../core/errors.js';
import { type Route, wrapAiSdkModel } from './ai-sdk.js';
import { chatCompletions, type Endpoint } from './chat-completions.js';
import { CallFailure, diagnose } from './diagnose.js';
import type { Model, ModelContext, Traits } from './model.js';
import { ollama } from './ollama.js';
import { endpointOf } from './server-model.js';

interface Provider {
  baseUrl: string;
  /** Default: `<NAME>_API_KEY`. The first that is set counts. */
  keyVariables?: string[];
  /** Default: `<NAME>_BASE_URL`. */
  urlVariable?: string;
  /** Turns that variable's value, as the provider's own tools read it, into a base URL. */
  toBaseUrl?(value: string): string;
  /** Loads the maker of its models in the AI SDK. */
  load?(): Promise<(settings: ClientSettings) => (modelId: string) => { doStream: Route }>;
}

type ClientSettings = { baseURL: string; apiKey: string; fetch: typeof fetch };

const PROVIDERS = new Map<string, Provider>(
  Object.entries({
    openai: {
      baseUrl: 'https://api.openai.com/v1',
      load: async () => (await import('@ai-sdk/openai')).createOpenAI,
    },
    anthropic: {
      baseUrl: 'https://api.anthropic.com/v1',
      toBaseUrl: withVersion,
      load: async () => (await import('@ai-sdk/anthropic')).createAnthropic,
    },
    google: {
      baseUrl: 'https://generativelanguage.googleapis.com/v1beta',
      keyVariables: ['GEMINI_API_KEY', 'GOOGLE_GENERATIVE_AI_API_KEY', 'GOOGLE_API_KEY'],
      load: async () => (await import('@ai-sdk/google')).createGoogleGenerativeAI,
    },
    openrouter: { baseUrl: 'https://openrouter.ai/api/v1' },
    ollama: { baseUrl: ollamaUrl(''), urlVariable: 'OLLAMA_HOST', toBaseUrl: ollamaUrl },
  }),
);

/** The providers that can be named before the slash in `'provider/model'`. */
export const PROVIDER_NAMES: readonly string[] = [...PROVIDERS.keys()];

/** Opens `provider/model`, without loading or contacting anything. Undefined for no such provider. */
export function openHostedModel(name: string, context: ModelContext): Model | undefined {
  const [, prefix = '', modelId] = /^([^/]*)\/(.*)$/s.exec(name) ?? [];
  const provider = PROVIDERS.get(prefix);
  if (!provider || !modelId) return undefined;

  const { urlVariable = `${prefix.toUpperCase()}_BASE_URL`, toBaseUrl, load } = provider;
  const { keyVariables = [`${prefix.toUpperCase()}_API_KEY`] } = provider;
  const keySource = keyVariables.find((each) => process.env[each]?.trim()) ?? keyVariables[0] ?? '';
  const ownUrl = process.env[urlVariable]?.trim();
  // A proxy or a server of the user's own may need no key.
  if (!process.env[keySource]?.trim() && !ownUrl && prefix !== 'ollama') {
    const advice = `Set ${keySource}, or name the model 'local', which needs none.`;
    throw new CodewrightError('model-auth', `${name} needs an API key. ${advice}`);
  }

  const baseUrl = ownUrl ? (toBaseUrl?.(ownUrl) ?? ownUrl) : provider.baseUrl;
  const server = { name: modelId, baseUrl, apiKey: process.env[keySource] };
  const endpoint = endpointOf(server, prefix, { baseUrl: urlVariable, apiKey: keySource });
  const isHome = new URL(baseUrl).host.endsWith(new URL(provider.baseUrl).host);
  // Any server may stand in for OpenAI, and some ignore `tools`. Ollama says what each model has.
  const isUnknown = prefix === 'ollama' || (prefix === 'openai' && !isHome);
  const traits: Traits = { calling: isUnknown ? 'text' : 'tool' };
  const local = prefix === 'ollama' ? ollama(endpoint, traits, context) : undefined;

  const own = local?.route ?? (load && byPackage(load, endpoint));
  const chat = chatCompletions(endpoint);
  // Most servers that stand in for OpenAI have only a part of its Responses API, or none.
  const [first, second] = prefix === 'openai' ? [chat, own] : [own, chat];
  const route = !isHome && first && second ? eitherRoute(first, second) : (own ?? chat);

  const identity = { name, baseUrl: endpoint.baseUrl, secrets: [endpoint.apiKey], keySource };
  const model = wrapAiSdkModel(route, { ...identity, provider: prefix, traits }, context);
  return { ...model, learnTraits: local?.learnTraits };
}

function byPackage(load: NonNullable<Provider['load']>, endpoint: Endpoint): Route {
  const { baseUrl: baseURL, modelId, query, apiKey = '' } = endpoint;
  return async (call, send) => {
    const fetch: typeof send = (address, init) => {
      const url = new URL(String(address));
      for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
      return send(url, init);
    };
    const create = await load();
    return create({ baseURL, apiKey, fetch })(modelId).doStream(call, fetch);
  };
}

/** For a server that may speak either API. The one that it has answered is used from then on. */
function eitherRoute(first: Route, second: Route): Route {
  let chosen = first;
  return async (...request) => {
    const tried = chosen;
    try {
      return await tried(...request);
    } catch (failure) {
      if (tried !== first || !isWrongRoute(failure)) throw failure;
      const opened = await Promise.resolve(second(...request)).catch((other: unknown) => {
        throw isWrongRoute(other) ? failure : other;
      });
      chosen = second;
      return opened;
    }
  };
}

function isWrongRoute(cause: unknown): boolean {
  const { status = 0, message } = diagnose(new CallFailure(cause, { interrupted: false }));
  return [404, 405, 501].includes(status) || message.includes('v1/responses');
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
