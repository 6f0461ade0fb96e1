import type { Attributes } from '@opentelemetry/api';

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
