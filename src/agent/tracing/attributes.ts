/** What spans say of content and of models. */

import type { Attributes } from '@opentelemetry/api';
import { clip } from '../../core/text.js';
import { encodeValue } from '../../core/values.js';
import { Secrets } from '../../runs/secrets.js';

const VARIABLE = 'OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT';
const WANTED = ['true', 'span_only', 'span_and_event'];
// A collector refuses a whole batch that is too large, and a cell may print megabytes.
const MAX_CHARS = 16_000;

/** Writes what people, models and code said as attribute values: short, and without API keys. */
export class Content {
  readonly #secrets = new Secrets();

  /** Undefined unless the user has asked for content. */
  static ifWanted(): Content | undefined {
    const setting = process.env[VARIABLE]?.trim().toLowerCase() ?? '';
    return WANTED.includes(setting) ? new Content() : undefined;
  }

  /** Keeps these keys out too. */
  hide(keys: readonly (string | undefined)[]): void {
    this.#secrets.learn(...keys);
  }

  text(text: string): string {
    // Hidden first, since a cut could leave half of a key.
    return clip(JSON.parse(this.#secrets.hide(JSON.stringify(text))), MAX_CHARS);
  }

  /** Always JSON: a value that is too long becomes a string of its head and tail. */
  json(value: unknown): string {
    const json = this.#hidden(value);
    return json.length > MAX_CHARS ? JSON.stringify(clip(json, MAX_CHARS)) : json;
  }

  /** A list of one message, in the conventions' schema. With a `finish` it is the assistant's. */
  messages(said: unknown, finish?: string): string {
    const content =
      typeof said === 'string' ? this.text(said) : clip(this.#hidden(said), MAX_CHARS);
    const parts = [{ type: 'text', content }];
    return JSON.stringify([{ role: finish ? 'assistant' : 'user', parts, finish_reason: finish }]);
  }

  #hidden(value: unknown): string {
    try {
      // What a tool gives may have a key as a short field name, which `Secrets.hide` would leave.
      const quoted = JSON.stringify(this.#secrets.hide(JSON.stringify(encodeValue(value))));
      return JSON.parse(this.#secrets.hide(quoted));
    } catch {
      return '"<not data>"';
    }
  }
}

/** The AI SDK's names for providers, where the conventions have others. The first match stands. */
const PROVIDERS = Object.entries({
  'amazon-bedrock': 'aws.bedrock',
  bedrock: 'aws.bedrock',
  azure: 'azure.ai.openai',
  'google.vertex': 'gcp.vertex_ai',
  vertex: 'gcp.vertex_ai',
  google: 'gcp.gemini',
  mistral: 'mistral_ai',
  xai: 'x_ai',
});
const COMPATIBLE = 'openai-compatible';

/**
 * The provider and model in a name from `run-start`. With a `baseUrl`, all of it is the model's.
 */
export function modelAttributes(name: string, baseUrl?: string): Attributes {
  if (baseUrl !== undefined) return { ...named(COMPATIBLE, name), ...serverAt(baseUrl) };
  if (name === 'local') return named(name, name);

  const [prefix = '', ...path] = name.split('/');
  if (path.length === 0) return named(COMPATIBLE, name);
  // The AI SDK adds the API's name, as in `openai.responses`.
  const known = PROVIDERS.find(([start]) => `${prefix}.`.startsWith(`${start}.`));
  return named(known?.[1] ?? prefix.replace(/\..*/, ''), path.join('/'));
}

function named(provider: string, model: string): Attributes {
  return { 'gen_ai.provider.name': provider, 'gen_ai.request.model': model };
}

/** The path and the query are left out, since either may hold a key. */
function serverAt(baseUrl: string): Attributes {
  if (!URL.canParse(baseUrl)) return {};
  const { hostname, port, protocol } = new URL(baseUrl);
  return {
    'server.address': hostname.replace(/^\[|\]$/g, ''),
    'server.port': Number(port || (protocol === 'https:' ? 443 : 80)),
  };
}
