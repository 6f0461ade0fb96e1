import { CodewrightError } from '../core/errors.js';
import type { ServerLabels, ServerModel } from './server-model.js';

interface Provider {
  baseUrl: string;
  urlVariable: string;
  /** Turns the variable's value, as the provider's own tools read it, into a base URL. */
  toBaseUrl?(value: string): string;
  keyVariable: string;
  keyIsOptional?: boolean;
}

const PROVIDERS = new Map<string, Provider>(
  Object.entries({
    openai: {
      baseUrl: 'https://api.openai.com/v1',
      urlVariable: 'OPENAI_BASE_URL',
      keyVariable: 'OPENAI_API_KEY',
    },
    anthropic: {
      baseUrl: 'https://api.anthropic.com/v1',
      urlVariable: 'ANTHROPIC_BASE_URL',
      toBaseUrl: withVersion,
      keyVariable: 'ANTHROPIC_API_KEY',
    },
    openrouter: {
      baseUrl: 'https://openrouter.ai/api/v1',
      urlVariable: 'OPENROUTER_BASE_URL',
      keyVariable: 'OPENROUTER_API_KEY',
    },
    ollama: {
      baseUrl: 'http://127.0.0.1:11434/v1',
      urlVariable: 'OLLAMA_HOST',
      toBaseUrl: ollamaUrl,
      keyVariable: 'OLLAMA_API_KEY',
      keyIsOptional: true,
    },
  }),
);

/** The providers that can be named before the slash in `'provider/model'`. */
export const PROVIDER_NAMES: readonly string[] = [...PROVIDERS.keys()];

/** Where `'provider/model'` is served and with what key, or undefined if that names no model. */
export function resolveProvider(
  fullName: string,
  environment: NodeJS.ProcessEnv,
): { server: ServerModel; labels: ServerLabels } | undefined {
  const [prefix = '', ...path] = fullName.split('/');
  const provider = PROVIDERS.get(prefix);
  const name = path.join('/');
  if (!provider || !name) return undefined;

  const { urlVariable, keyVariable, keyIsOptional, toBaseUrl } = provider;
  const ownUrl = environment[urlVariable]?.trim();
  const apiKey = environment[keyVariable]?.trim();
  // A proxy or a server of the user's own may need no key.
  if (!apiKey && !ownUrl && !keyIsOptional) {
    const advice = `Set ${keyVariable}, or name the model 'local', which needs none.`;
    throw new CodewrightError('model-auth', `${fullName} needs an API key. ${advice}`);
  }

  const baseUrl = ownUrl ? (toBaseUrl?.(ownUrl) ?? ownUrl) : provider.baseUrl;
  return {
    server: { name, baseUrl, apiKey },
    labels: { name: fullName, baseUrl: urlVariable, apiKey: keyVariable },
  };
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
