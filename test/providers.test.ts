/** Hosted providers, through their real client packages, against stand-in servers. */
import { createOpenAI } from '@ai-sdk/openai';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import type { AgentOptions } from '../src/index.js';
import { python, scriptedAgents } from './support/agents.js';
import { type ServerReply, startModelServer } from './support/model-server.js';
import {
  anthropicReply,
  googleReply,
  openAiReply,
  type ProviderReply,
  startProvider,
} from './support/provider-server.js';
import { scratchStore, shopTools } from './support/stores.js';

const scripted = await scriptedAgents();

afterEach(() => {
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
});

const PROVIDERS = {
  openai: {
    model: 'gpt-6-luna',
    key: 'OPENAI_API_KEY',
    home: 'https://api.openai.com',
    path: /^\/v1\/responses$/,
  },
  anthropic: {
    model: 'claude-sonnet-5-5',
    key: 'ANTHROPIC_API_KEY',
    home: 'https://api.anthropic.com',
    path: /^\/v1\/messages$/,
  },
  google: {
    model: 'gemini-3.8-flash',
    key: 'GEMINI_API_KEY',
    home: 'https://generativelanguage.googleapis.com',
    path: /^\/v1beta\/models\/.*:streamGenerateContent/,
  },
};

/** An agent whose requests for the provider's own address go to a stand-in, and nowhere else. */
async function hosted(
  name: keyof typeof PROVIDERS,
  replies: ProviderReply[],
  options?: AgentOptions,
) {
  const { model, key, home, path } = PROVIDERS[name];
  const { origin, requests } = await startProvider(path, replies);
  const send = fetch;
  vi.stubGlobal('fetch', (url, init) => {
    const asked = new URL(url);
    expect(asked.origin).toBe(home);
    return send(origin + asked.pathname + asked.search, init);
  });
  vi.stubEnv(key, 'the-test-key');
  vi.stubEnv(`${name.toUpperCase()}_BASE_URL`, undefined);

  const notices: string[] = [];
  const onProgress = ({ message }) => notices.push(message);
  const { agent } = scripted([], { model: `${name}/${model}`, onProgress, ...options });
  return { agent, requests, notices };
}

async function compatible(replies: ServerReply[], options?: AgentOptions, settings = {}) {
  const server = await startModelServer(replies);
  onTestFinished(server.close);
  return { ...server, ...scripted([], { ...options, model: { ...server.model, ...settings } }) };
}

describe('OpenAI', () => {
  test('stores nothing, gets its reasoning back, and reports cached tokens', async () => {
    const replies = [
      openAiReply(
        { signature: 'sealed' },
        { text: 'Working.', phase: 'commentary' },
        { code: '6 * 7' },
      ),
      openAiReply({ text: 'Nearly.', phase: 'commentary' }, { text: '42.', phase: 'final_answer' }),
    ];
    const options = {
      providerOptions: { openai: { reasoningEffort: 'high' } },
      headers: { 'x-team': 'blue' },
    };
    const { agent, requests } = await hosted('openai', replies, options);
    const { answer, usage } = await agent.run('Multiply.');

    expect(answer).toBe('42.');
    expect(usage).toEqual({
      inputTokens: 200,
      outputTokens: 40,
      totalTokens: 240,
      cachedInputTokens: 120,
      reasoningTokens: 16,
    });
    expect(requests[1].headers).toMatchObject({
      authorization: 'Bearer the-test-key',
      'x-team': 'blue',
    });
    expect(requests[1].body).toMatchObject({
      store: false,
      include: ['reasoning.encrypted_content'],
      reasoning: { effort: 'high' },
      tools: [{ name: 'run_code' }],
      input: [
        ...requests[0].body.input,
        { type: 'reasoning', encrypted_content: 'sealed' },
        { role: 'assistant', phase: 'commentary' },
        { type: 'function_call', call_id: 'call_2', arguments: '{"code":"6 * 7"}' },
        { type: 'function_call_output', call_id: 'call_2', output: 'Output:\n42' },
      ],
    });
  });

  test('a block in both the commentary and the final text runs once', async () => {
    const { made, tools } = shopTools();
    const [setUp, act] = [python('quote(1)'), python('final_answer(quote(2))')];
    const twice = openAiReply(
      { text: `${setUp}\n${python('quote(3)')}`, phase: 'commentary' },
      { text: `${python('quote(3)')}\n${act}`, phase: 'final_answer' },
    );
    await (await hosted('openai', [twice], { tools, calling: 'text' })).agent.run('Go.');
    expect(made).toEqual(['quote 1', 'quote 3', 'quote 2']);
  });

  test('commentary alone is no answer', async () => {
    const replies = [
      openAiReply({ text: 'Let me look.', phase: 'commentary' }),
      openAiReply({ text: 'Done.' }),
    ];
    expect((await (await hosted('openai', replies)).agent.run('Go.')).answer).toBe('Done.');
  });

  test("a model of the user's own is asked to store nothing too", async () => {
    const { origin, requests } = await startProvider(/responses/, [openAiReply({ text: 'Hi.' })]);
    const model = createOpenAI({ baseURL: origin, apiKey: 'none' })('gpt-6-luna');
    expect((await scripted([], { model }).agent.run('Hi.')).answer).toBe('Hi.');
    expect(requests[0].body.store).toBe(false);
  });

  test('a changed address is spoken to by chat completions, in text', async () => {
    const server = await startModelServer([python('final_answer(1)')]);
    onTestFinished(server.close);
    vi.stubEnv('OPENAI_BASE_URL', server.model.baseUrl);
    vi.stubEnv('OPENAI_API_KEY', undefined);
    expect((await scripted([], { model: 'openai/m' }).agent.run('Go.')).answer).toBe(1);
    expect(server.requests[0]).not.toHaveProperty('tools');
    expect(server.requests[0].store).toBe(false);
  });

  test('a changed address that has only the Responses API is found', async () => {
    const { origin } = await startProvider(/responses/, [openAiReply({ text: 'Hi.' })]);
    vi.stubEnv('OPENAI_BASE_URL', `${origin}/v1`);
    vi.stubEnv('OPENAI_API_KEY', undefined);
    expect(
      (await scripted([], { model: 'openai/m', calling: 'tool' }).agent.run('Hi.')).answer,
    ).toBe('Hi.');
  });
});

describe('Anthropic', () => {
  const thinkAndCall = anthropicReply(
    [{ signature: 'signed' }, { text: '\n' }, { code: '1' }, { code: '2' }],
    'tool_use',
  );

  test('caches the prompt, and gets its thinking back with every result in one message', async () => {
    const { agent, requests } = await hosted('anthropic', [
      thinkAndCall,
      anthropicReply([{ text: 'Done.' }]),
    ]);
    const { usage } = await agent.run('Go.');

    expect(usage).toMatchObject({ inputTokens: 200, cachedInputTokens: 120, cacheWriteTokens: 60 });
    expect(requests[1].headers['x-api-key']).toBe('the-test-key');
    expect(requests[1].body).toMatchObject({
      cache_control: { type: 'ephemeral' },
      system: [{ cache_control: { type: 'ephemeral' } }],
      messages: [
        ...requests[0].body.messages,
        {
          content: [
            { type: 'thinking', thinking: 'Hmm.', signature: 'signed' },
            { id: 'toolu_2' },
            { id: 'toolu_3' },
          ],
        },
        { content: [{ tool_use_id: 'toolu_2' }, { tool_use_id: 'toolu_3' }] },
      ],
    });
  });

  test('thinking whose signature is refused is left out, and the run goes on', async () => {
    const error = {
      type: 'invalid_request_error',
      message: 'messages.1.content.0: Invalid `signature` in `thinking` block',
    };
    const replies = [
      thinkAndCall,
      { status: 400, body: { type: 'error', error } },
      anthropicReply([{ text: 'Done.' }]),
    ];
    const { agent, requests } = await hosted('anthropic', replies);
    expect((await agent.run('Go.')).answer).toBe('Done.');
    expect(JSON.stringify(requests[2].body)).not.toContain('signed');
  });

  test("its thinking does not go to another provider's model", async () => {
    const store = await scratchStore();
    const first = await hosted('anthropic', [thinkAndCall, anthropicReply([{ text: 'Done.' }])], {
      store,
    });
    await first.agent.run('Go.', { conversation: 'c' });
    vi.unstubAllGlobals();

    const { agent, requests } = await compatible(['Again.'], { store, calling: 'tool' });
    await agent.run('More.', { conversation: 'c' });
    expect(JSON.stringify(requests[0].messages)).toMatch(/^(?!.*Hmm).*toolu_2/);
  });

  test('a reply that fills the context makes room, and is not asked for at greater length', async () => {
    const long = anthropicReply([{ code: 'print("x" * 9000)' }], 'tool_use');
    const full = anthropicReply([], 'model_context_window_exceeded');
    const { agent, requests } = await hosted('anthropic', [
      long,
      full,
      anthropicReply([{ text: 'Done.' }]),
    ]);
    expect(await agent.run('Go.')).toMatchObject({ answer: 'Done.', steps: 2 });
    expect(JSON.stringify(requests[2].body)).toContain('characters cut');
  });

  test("a chat-completions server at its address is sent none of Anthropic's fields", async () => {
    const server = await startModelServer(['Hi.']);
    onTestFinished(server.close);
    vi.stubEnv('ANTHROPIC_BASE_URL', server.model.baseUrl);
    vi.stubEnv('ANTHROPIC_API_KEY', undefined);
    expect((await scripted([], { model: 'anthropic/m' }).agent.run('Hi.')).answer).toBe('Hi.');
    expect(JSON.stringify(server.requests[0])).not.toMatch(/cache_?control/i);
  });

  test('a refusal ends the run at once, and the run can be resumed', async () => {
    const replies = [
      anthropicReply([{ text: 'I cannot.' }], 'refusal'),
      anthropicReply([{ text: 'Fine.' }]),
    ];
    const { agent, requests } = await hosted('anthropic', replies, { store: await scratchStore() });
    const refusal = { code: 'model-refused', message: expect.stringContaining('I cannot.') };
    await expect(agent.run('Go.', { runId: 'r' })).rejects.toMatchObject(refusal);
    expect(requests).toHaveLength(1);
    expect((await agent.resume('r')).answer).toBe('Fine.');
  });
});

describe('Google', () => {
  const call = (code: string) => ({ functionCall: { name: 'run_code', args: { code } } });
  const done = googleReply([{ text: 'Done.' }]);

  test('gets its signature back, and every result in one turn', async () => {
    const calls = googleReply([{ ...call('1'), thoughtSignature: 'signed' }, call('2')]);
    const { agent, requests } = await hosted('google', [calls, done]);
    expect((await agent.run('Go.')).usage).toMatchObject({
      cachedInputTokens: 120,
      reasoningTokens: 16,
    });

    expect(requests[1].headers['x-goog-api-key']).toBe('the-test-key');
    const [, asked, answered] = requests[1].body.contents;
    expect(asked.parts).toMatchObject([{ ...call('1'), thoughtSignature: 'signed' }, call('2')]);
    expect(answered.parts.map((part) => part.functionResponse.response.content)).toEqual([
      'Output:\n1',
      'Output:\n2',
    ]);
  });

  test('MALFORMED_FUNCTION_CALL goes back to the model', async () => {
    const { agent, requests } = await hosted('google', [
      googleReply([], 'MALFORMED_FUNCTION_CALL'),
      done,
    ]);
    expect(await agent.run('Go.')).toMatchObject({ answer: 'Done.', steps: 2 });
    expect(JSON.stringify(requests[1].body.contents.at(-1))).toContain('malformed');
  });

  test('retryDelay is honoured', async () => {
    const details = [{ '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '0.2s' }];
    const error = {
      code: 429,
      message: 'You exceeded your current quota.',
      status: 'RESOURCE_EXHAUSTED',
      details,
    };
    const { agent, notices } = await hosted('google', [{ status: 429, body: { error } }, done]);
    await agent.run('Go.');
    expect(notices).toEqual([expect.stringContaining('Trying again in 0.2 s')]);
  });

  test('a blocked prompt is a refusal', async () => {
    const { agent } = await hosted('google', [
      [{ promptFeedback: { blockReason: 'PROHIBITED_CONTENT' } }],
    ]);
    await expect(agent.run('Go.')).rejects.toMatchObject({ code: 'model-refused' });
  });
});

describe('a chat-completions server', () => {
  const answer = python('final_answer(1)');

  test.each<ServerReply>([
    { finish: 'content_filter' },
    { status: 403, message: 'm requires moderation. Your input was flagged for "violence".' },
    { deltas: [{ refusal: 'I cannot help with that.' }] },
    { status: 400, code: 'content_filter', message: 'The response was filtered.' },
  ])('that refuses with %j is asked once', async (refusal) => {
    const { agent, requests } = await compatible(Array(6).fill(refusal));
    await expect(agent.run('Go.')).rejects.toMatchObject({ code: 'model-refused' });
    expect(requests).toHaveLength(1);
  });

  const failed = {
    message: 'Failed to call a function.',
    type: 'invalid_request_error',
    code: 'tool_use_failed',
    failed_generation: 'prompt is too long',
  };
  test.each<ServerReply>([
    { status: 400, body: JSON.stringify({ error: failed }) },
    { fault: { error: failed } },
  ])("Groq's tool_use_failed, as %j, goes back to the model", async (failure) => {
    const { agent, requests } = await compatible([failure, answer], { calling: 'tool' });
    expect((await agent.run('Go.')).answer).toBe(1);
    expect(requests[1].messages.at(-1).content).toContain('malformed');
  });

  test("half a block before DeepSeek's insufficient_system_resource does not run", async () => {
    const { made, tools } = shopTools();
    const half = { content: '```python\nquote(1)\n', finish: 'insufficient_system_resource' };
    const { agent } = await compatible([half, answer], { tools });
    expect([(await agent.run('Go.')).answer, made]).toEqual([1, []]);
  });

  test('keep-alive comments are no silence', async () => {
    const slow = { keepAliveMs: 2500, content: answer };
    const { agent, requests } = await compatible([slow], {}, { stallTimeoutMs: 2000 });
    expect([(await agent.run('Go.')).answer, requests.length]).toEqual([1, 1]);
  });

  test('keep-alive comments without end are given up on', async () => {
    const { agent } = await compatible(
      [{ keepAliveMs: 600_000 }, answer, answer],
      {},
      { stallTimeoutMs: 200 },
    );
    expect((await agent.run('Go.')).answer).toBe(1);
  });

  test.each([
    [
      'LM Studio',
      400,
      'The number of tokens to keep from the initial prompt is greater than the context length',
    ],
    [
      'LM Studio',
      400,
      'Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with context length of only 4096 tokens',
    ],
    ['Groq', 400, 'Please reduce the length of the messages or completion.'],
    ['Kimi', 400, 'Invalid request: Your request exceeded model token limit: 262144'],
    [
      'SGLang',
      400,
      "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    ],
    ['SGLang', 400, 'Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).'],
    [
      'Qwen',
      400,
      'InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]',
    ],
    [
      'OpenAI',
      429,
      'Request too large for gpt-6-luna in organization org-1 on tokens per min (TPM): Limit 30000, Requested 45000.',
    ],
  ])("%s's full context is recognised: %i %s", async (_, status, message) => {
    const { agent, requests } = await compatible([
      python('print("x" * 9000)'),
      { status, message },
      answer,
    ]);
    expect((await agent.run('Go.')).answer).toBe(1);
    expect(requests[2].messages.at(-1).content.length).toBeLessThan(5000);
  });

  test("OpenRouter's signed reasoning goes back whole, and Claude is cached", async () => {
    const piece = (more: object) => ({
      reasoning_details: [{ type: 'reasoning.text', index: 0, ...more }],
    });
    const deltas = [piece({ text: 'Hm' }), piece({ text: 'm.' }), piece({ signature: 'signed' })];
    const server = await startModelServer([{ deltas, calls: ['1'] }, 'Done.']);
    onTestFinished(server.close);
    vi.stubEnv('OPENROUTER_BASE_URL', server.model.baseUrl);
    vi.stubEnv('OPENROUTER_API_KEY', undefined);
    await scripted([], { model: 'openrouter/anthropic/claude-sonnet-5.5' }).agent.run('Go.');

    expect(server.requests[1].cache_control).toEqual({ type: 'ephemeral' });
    expect(server.requests[1].messages[2].reasoning_details).toEqual([
      { type: 'reasoning.text', index: 0, text: 'Hmm.', signature: 'signed' },
    ]);
  });

  test('reasoning that a server will not take back is left out', async () => {
    const refusal = {
      status: 400,
      message: "'messages.2' : property 'reasoning_content' is unsupported",
    };
    const replies = [{ reasoning: 'Hmm.', calls: ['1'] }, refusal, 'Done.'];
    const { agent, requests } = await compatible(replies, { calling: 'tool' });
    expect((await agent.run('Go.')).answer).toBe('Done.');
    expect(requests.map(({ messages }) => messages[2]?.reasoning_content)).toEqual([
      undefined,
      'Hmm.',
      undefined,
    ]);
  });

  test("a header's value is kept out of an error", async () => {
    const headers = { 'x-key': 'a-long-secret' };
    const { agent } = await compatible([{ status: 401, message: 'Bad a-long-secret' }], {
      headers,
    });
    await expect(agent.run('Go.')).rejects.toThrow(/Bad \[API key\]/);
  });
});
