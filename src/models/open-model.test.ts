import type { LanguageModelV3 } from '@ai-sdk/provider';
import { afterEach, beforeEach, expect, expectTypeOf, onTestFinished, test, vi } from 'vitest';
import { startModelServer } from '../../test/support/model-server.js';
import { Agent } from '../index.js';
import { EmbeddedModel } from './embedded/embedded-model.js';
import { type ModelOption, openModel } from './open-model.js';
import { PROVIDER_NAMES } from './providers.js';

const context = { onProgress() {} };

/** Calls `openModel` as untyped JavaScript may. */
const openAnything = (option: unknown) => Reflect.apply(openModel, undefined, [option, context]);

async function requestOf(optionFor: (baseUrl: string) => ModelOption | undefined) {
  const server = await startModelServer(['Hello.']);
  onTestFinished(server.close);
  await openModel(optionFor(server.model.baseUrl), context).reply({
    messages: [{ role: 'user', content: 'Hi.' }],
    signal: new AbortController().signal,
    onText() {},
  });
  return server.requests[0];
}

beforeEach(() => {
  for (const variable of ['CODEWRIGHT_MODEL', 'OLLAMA_HOST']) vi.stubEnv(variable, undefined);
  for (const provider of PROVIDER_NAMES) {
    vi.stubEnv(`${provider.toUpperCase()}_API_KEY`, undefined);
    vi.stubEnv(`${provider.toUpperCase()}_BASE_URL`, undefined);
  }
});

afterEach(() => {
  vi.unstubAllEnvs();
});

test.each([
  ['openai', 'OPENAI_BASE_URL', (url: string) => `${url}/`],
  ['anthropic', 'ANTHROPIC_BASE_URL', (url: string) => new URL(url).origin],
  ['anthropic', 'ANTHROPIC_BASE_URL', (url: string) => url],
  ['openrouter', 'OPENROUTER_BASE_URL', (url: string) => url],
  ['ollama', 'OLLAMA_HOST', (url: string) => new URL(url).host],
])(
  '%s reaches a chat-completions server through %s, with its own key',
  async (provider, urlVariable, valueFor) => {
    const request = await requestOf((baseUrl) => {
      vi.stubEnv(urlVariable, valueFor(baseUrl));
      vi.stubEnv(`${provider.toUpperCase()}_API_KEY`, 'its-key\n');
      return `${provider}/maker/model:7b`;
    });
    expect(request).toMatchObject({ model: 'maker/model:7b', authorization: 'Bearer its-key' });
  },
);

test.each([
  ['', 'http://127.0.0.1:11434/v1'],
  ['0.0.0.0', 'http://127.0.0.1:11434/v1'],
  [':8080', 'http://127.0.0.1:8080/v1'],
  ['[::1]', 'http://[::1]:11434/v1'],
  ['https://ollama.example/', 'https://ollama.example/v1'],
])('OLLAMA_HOST=%j means %s', (OLLAMA_HOST, baseUrl) => {
  vi.stubEnv('OLLAMA_HOST', OLLAMA_HOST);
  expect(openModel('ollama/qwen', context).baseUrl).toBe(baseUrl);
});

test('a key in the environment is not sent to a server named by its URL', async () => {
  vi.stubEnv('OPENAI_API_KEY', 'for-openai-only');
  const request = await requestOf((baseUrl) => ({ name: 'openai/gpt', baseUrl }));
  expect(request).toMatchObject({ model: 'openai/gpt', authorization: undefined });
});

test('a base URL may be the whole endpoint, with a query', async () => {
  const request = await requestOf((url) => ({ name: 'm', baseUrl: `${url}/chat/completions?v=2` }));
  expect(request?.url).toBe('/v1/chat/completions?v=2');
});

test('the default is CODEWRIGHT_MODEL, else OpenAI if it has a key, else the embedded model', () => {
  expect(openModel(undefined, context).name).toBe(new EmbeddedModel(undefined, context).name);
  vi.stubEnv('OPENAI_API_KEY', 'a-key');
  expect(openModel(undefined, context).name).toBe('openai/gpt-6-luna');
  vi.stubEnv('CODEWRIGHT_MODEL', 'ollama/qwen');
  expect(openModel(undefined, context).name).toBe('ollama/qwen');
  vi.stubEnv('CODEWRIGHT_MODEL', 'qwen');
  expect(() => openModel(undefined, context)).toThrow(/CODEWRIGHT_MODEL 'qwen'/);
});

test('what follows local/ goes to the embedded model', () => {
  const { name } = new EmbeddedModel('maker/model', context);
  expect(openModel('local/maker/model', context).name).toBe(name);
});

test('a missing key names its variable', () => {
  expect(() => openModel('anthropic/claude', context)).toThrow(
    expect.objectContaining({
      code: 'model-auth',
      message: expect.stringContaining('Set ANTHROPIC_API_KEY'),
    }),
  );
});

const server = { name: 'm', baseUrl: 'http://127.0.0.1/v1' };

test.each([
  ['gpt-4o', /'openai\/<model>'.*'local'.*baseUrl.*AI SDK/],
  ['openai/', /not a known provider/],
  ['local/', /not a known provider/],
  ['constructor/x', /not a known provider/],
  [null, /cannot be null/],
  [() => {}, /cannot be a function/],
  [{ name: 'm', baseURL: server.baseUrl }, /baseUrl: .*baseURL/],
  [{ ...server, baseUrl: 'localhost:8000' }, /http or https URL/],
  [{ ...server, baseUrl: 'http://me:secret@127.0.0.1' }, /^(?!.*secret).*password/],
  [{ ...server, apiKey: 'secret\nkey' }, /^(?!.*secret).*line break/],
  [{ ...server, stallTimeoutMs: 2 ** 31 }, /stallTimeoutMs/],
  [{ specificationVersion: 'v2', provider: 'p', modelId: 'm' }, /p\/m .* v2\. .*v3 or v4/],
  [{ specificationVersion: 'v3', provider: 'p', modelId: 'm' }, /no doStream/],
])('%j is refused at once', (option, words) => {
  expect(() => openAnything(option)).toThrow(
    expect.objectContaining({ code: 'invalid-option', message: expect.stringMatching(words) }),
  );
});

test('an agent refuses a model of null in the same words', () => {
  expect(() => Reflect.construct(Agent, [{ model: null }])).toThrow('The model cannot be null');
});

test("the AI SDK's own model type is an option", () => {
  expectTypeOf<LanguageModelV3>().toExtend<ModelOption>();
});
