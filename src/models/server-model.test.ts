import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { type ServerReply, startModelServer } from '../../test/support/model-server.js';
import type { Message } from './model.js';
import { openModel } from './open-model.js';
import type { ServerModel } from './server-model.js';

const messages: Message[] = [
  { role: 'system', content: 'Be brief.' },
  { role: 'user', content: 'Hi.' },
  { role: 'assistant', content: 'Hello.' },
  { role: 'user', content: 'Again.' },
];

const busy = (headers: Record<string, string>) => ({ status: 429, message: 'Slow down.', headers });

/** A test that runs beside others passes its own context. */
async function setUp(
  replies: ServerReply[],
  settings?: Partial<ServerModel>,
  context = { onTestFinished },
) {
  const server = await startModelServer(replies);
  context.onTestFinished(server.close);

  const notices: string[] = [];
  const shown: string[] = [];
  const controller = new AbortController();
  const model = openModel(
    { ...server.model, ...settings },
    { onProgress: ({ message }) => notices.push(message) },
  );
  const ask = () =>
    model.reply({
      messages,
      signal: controller.signal,
      onText: (text) => shown.push(text),
      onRetry: () => shown.push('<void>'),
    });
  return { server, requests: server.requests, notices, shown, controller, ask };
}

describe('a reply', () => {
  test('is streamed without its reasoning', async () => {
    const { ask, shown } = await setUp([{ reasoning: 'Hmm.', content: 'Hello again.' }]);
    expect(await ask()).toEqual({
      text: 'Hello again.',
      finish: 'complete',
      usage: { inputTokens: 10, outputTokens: 5, totalTokens: 15 },
    });
    expect(shown).toEqual(['Hello ', 'again.']);
  });

  test('is asked for with usage, and with nothing that a server might refuse', async () => {
    const { ask, requests } = await setUp(['Yes.']);
    await ask();
    expect(requests[0]).toMatchObject({ messages, stream_options: { include_usage: true } });
    for (const field of ['stop', 'temperature', 'max_tokens']) {
      expect(requests[0]).not.toHaveProperty(field);
    }
  });

  test('has its usage estimated if none is reported', async () => {
    const { ask } = await setUp([{ content: 'x'.repeat(35), usage: false }]);
    expect((await ask()).usage).toEqual({ inputTokens: 8, outputTokens: 10, totalTokens: 18 });
  });

  test.each([
    ['stop', 'complete'],
    ['eos', 'complete'],
    ['length', 'length'],
    ['model_length', 'length'],
    ['content_filter', 'filtered'],
  ])('that ends with %s is %s, even if empty', async (raw, finish) => {
    const { ask } = await setUp([{ finish: raw }]);
    expect(await ask()).toMatchObject({ text: '', finish });
  });

  test('is asked for in the dialect that the server demands, from then on', async () => {
    const refusals = [
      { status: 400, message: "'max_tokens' is not supported. Use 'max_completion_tokens'." },
      { status: 422, body: '{"detail":[{"loc":["body","stream_options"]}]}' },
    ];
    const { ask, requests } = await setUp([...refusals, 'One.', 'Two.'], { maxOutputTokens: 9 });
    expect([(await ask()).text, (await ask()).text]).toEqual(['One.', 'Two.']);
    expect(requests[0]).toMatchObject({ max_tokens: 9 });
    expect(requests[3]).toMatchObject({ max_completion_tokens: 9 });
    expect(requests[3]).not.toHaveProperty('stream_options');
  });
});

describe('a failure that will not pass', () => {
  test.each([
    ['model-auth', 401, 'Incorrect API key provided'],
    ['model-auth', 403, 'No access to this model'],
    ['model-auth', 400, 'API key not valid'],
    ['model-quota', 402, 'Payment required'],
    ['model-quota', 429, 'insufficient_quota'],
    ['model-quota', 429, 'You exceeded your current quota'],
    ['model-quota', 400, 'Your credit balance is too low'],
    ['model-context', 400, "This model's maximum context length is 8192 tokens"],
    ['model-context', 400, "This endpoint's maximum context length is 32768 tokens"],
    ['model-context', 400, 'prompt is too long: 209353 tokens > 200000 maximum'],
    ['model-context', 400, 'The prompt (length 9000) is longer than the maximum model length'],
    ['model-context', 500, 'the request exceeds the available context size'],
    ['model-context', 400, 'The input token count (9000) exceeds the maximum number of tokens'],
    ['model-context', 413, 'Too large'],
    ['model-failed', 404, 'No such model'],
  ])('is %s, at once, for %i %s', async (code, status, message) => {
    const { ask, requests } = await setUp([{ status, message }]);
    await expect(ask()).rejects.toMatchObject({
      code,
      message: expect.stringContaining(`stand-in failed: ${message} (HTTP ${status}). `),
      cause: { statusCode: status },
    });
    expect(requests).toHaveLength(1);
  });

  test.each<[string, ServerReply]>([
    ['model-quota', { status: 429, code: 'insufficient_quota' }],
    ['model-context', { status: 400, body: '{"object":"error","message":"prompt is too long"}' }],
    ['model-quota', { fault: { error: { message: 'No funds', code: 402 } } }],
    ['model-context', { fault: { error: { message: 'No', code: 'context_length_exceeded' } } }],
    ['model-failed', { fault: { error: { message: 'No', type: 'invalid_request_error' } } }],
  ])('is %s for %j', async (code, reply) => {
    const { ask, requests } = await setUp([reply]);
    await expect(ask()).rejects.toMatchObject({ code });
    expect(requests).toHaveLength(1);
  });

  test('never shows the key, even if the server echoes it', async () => {
    const apiKey = 'sk-very-secret';
    const echo = { message: `Bad key ${apiKey}`, headers: { 'retry-after': '0' } };
    const replies = [503, 401].map((status) => ({ status, ...echo }));
    const { ask, notices } = await setUp(replies, { apiKey });

    const logged = inspect([await ask().catch((error) => error), notices], { depth: null });
    expect(logged).toContain('Bad key [API key] (HTTP 401)');
    expect(logged).not.toContain(apiKey);
  });
});

// These spend their time waiting.
describe.concurrent('a failure that may pass', () => {
  const impatient = { stallTimeoutMs: 2000 };

  test.for<ServerReply>([
    { content: 'Half', fault: 'drop' },
    { content: 'Half', fault: 'end' },
    { content: 'Half', fault: 'stall' },
    { content: 'Half', fault: { error: { message: 'Overloaded' } } },
    { content: 'Half', finish: 'error' },
  ])('voids the text so far: %j', async (fault, context) => {
    const { ask, shown, requests } = await setUp([fault, 'Whole'], impatient, context);
    expect((await ask()).text).toBe('Whole');
    expect(shown).toEqual(['Half', '<void>', 'Whole']);
    await requests[0]?.closed;
  });

  test('is retried when not even the headers come', async (context) => {
    const { ask, shown, notices } = await setUp([{ silent: true }, 'Hi'], impatient, context);
    await ask();
    expect(shown).toEqual(['Hi']);
    expect(notices).toEqual([expect.stringContaining('Nothing arrived for 2 s.')]);
  });

  test.for<[Record<string, string>, number]>([
    [{ 'retry-after': '1' }, 1],
    [{ 'retry-after': '9', 'retry-after-ms': '200' }, 0.2],
    [{ date: 'Mon, 01 Jan 2001 00:00:00 GMT', 'retry-after': 'Mon, 01 Jan 2001 00:00:01 GMT' }, 1],
  ])('waits as %j asks', async ([headers, seconds], context) => {
    const { ask, requests, notices } = await setUp([busy(headers), 'Yes.'], {}, context);
    await ask();

    const [first = 0, second = 0] = requests.map(({ receivedAtMs }) => receivedAtMs);
    expect(second - first).toBeGreaterThanOrEqual(seconds * 1000 - 20);
    expect(notices).toEqual([
      `stand-in: Slow down (HTTP 429). Trying again in ${seconds} s (attempt 2 of 5).`,
    ]);
  });

  test('fails rather than wait for an hour', async (context) => {
    const { ask } = await setUp([busy({ 'retry-after': '3600' })], {}, context);
    await expect(ask()).rejects.toThrow('a wait of 3600 s, and the longest allowed is 120 s');
  });

  test('is given five attempts', async (context) => {
    const headers = { 'retry-after': '0' };
    const replies = [408, 409, 429, 500, 529].map((status) => ({ status, headers }));
    const { ask, requests } = await setUp([...replies, 'Too late.'], {}, context);
    await expect(ask()).rejects.toMatchObject({
      code: 'model-unavailable',
      message: expect.stringMatching(/HTTP 529.*5 attempts.*Check that the server at http/),
    });
    expect(requests).toHaveLength(5);
  });

  test('backs off from a server that is down', async (context) => {
    const { ask, server, notices, controller } = await setUp([], {}, context);
    await server.close();
    const reply = ask();
    await vi.waitUntil(() => notices.length >= 2, { timeout: 30_000 });
    controller.abort();
    await expect(reply).rejects.toThrow();

    expect(notices[0]).toMatch(/ECONNREFUSED.* in (0\.[5-9]|1) s/);
    expect(notices[1]).toMatch(/ in (1(\.\d)?|2) s/);
  });
});

describe('an abort rejects with its reason', () => {
  const reason = new Error('Enough.');

  test('before the call', async () => {
    const { ask, controller, requests } = await setUp([]);
    controller.abort(reason);
    await expect(ask()).rejects.toBe(reason);
    expect(requests).toEqual([]);
  });

  test.each<[string, ServerReply]>([
    ['in the stream, and hangs up', { content: 'Half', fault: 'stall' }],
    ['in the wait for a retry', busy({ 'retry-after': '119' })],
  ])('%s', async (_, serverReply) => {
    const { ask, controller, requests, shown, notices } = await setUp([serverReply]);
    const reply = ask();
    await vi.waitUntil(() => shown.length + notices.length > 0, { timeout: 30_000 });
    controller.abort(reason);
    await expect(reply).rejects.toBe(reason);
    await requests[0]?.closed;
  });
});
