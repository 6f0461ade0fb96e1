import { afterEach, expect, test, vi } from 'vitest';
import type { AiSdkModelOf } from './ai-sdk.js';
import type { ModelRequest } from './model.js';
import { openModel } from './open-model.js';
import { MAX_REPLY_CHARS } from './read-reply.js';

type DoStream = AiSdkModelOf<'v4'>['doStream'];

const never = () => new Promise<never>(() => {});
const finish = { type: 'finish', finishReason: { unified: 'stop' }, usage: {} };

function ask(doStream: DoStream, request?: Partial<ModelRequest>) {
  const source = { specificationVersion: 'v4', provider: 'p', modelId: 'm', doStream } as const;
  return openModel(source, { onProgress() {} }).reply({
    messages: [{ role: 'user', content: 'Hi.' }],
    signal: new AbortController().signal,
    onText() {},
    ...request,
  });
}

async function streamOf(...parts: object[]) {
  const stream = new ReadableStream({
    start(controller) {
      for (const part of parts) controller.enqueue(part);
      controller.close();
    },
  });
  return { stream };
}

const hello = () => streamOf({ type: 'custom' }, { type: 'text-delta', delta: 'Hello.' }, finish);

afterEach(() => {
  vi.useRealTimers();
});

test('a model of specification v4 replies, and parts of other kinds are passed over', async () => {
  expect(await ask(hello)).toMatchObject({ text: 'Hello.', finish: 'complete' });
});

test('a model of specification v4 is given an image as tagged data', async () => {
  const data = Uint8Array.of(1, 2, 3);
  const doStream = vi.fn<DoStream>(hello);
  await ask(doStream, {
    messages: [{ role: 'user', content: 'Look.', images: [{ data, mediaType: 'image/png' }] }],
  });

  expect(doStream.mock.lastCall?.[0].prompt[0]?.content).toEqual([
    { type: 'text', text: 'Look.' },
    { type: 'file', data: { type: 'data', data }, mediaType: 'image/png' },
  ]);
});

test.each<[string, DoStream]>([
  ['opens', never],
  ['streams', async () => ({ stream: new ReadableStream({ pull: never, cancel: never }) })],
])('a provider that ignores its signal and hangs as it %s is left behind', async (_, hang) => {
  const controller = new AbortController();
  const aborted = ask(hang, { signal: controller.signal });
  setImmediate(() => controller.abort('stop'));
  await expect(aborted).rejects.toBe('stop');

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const stalled = ask(vi.fn<DoStream>(hello).mockImplementationOnce(hang));
  await vi.advanceTimersByTimeAsync(180_000);
  vi.useRealTimers();
  expect((await stalled).text).toBe('Hello.');
});

test('a stream with no finish is asked for again', async () => {
  const doStream = vi.fn(hello).mockImplementationOnce(() => streamOf());
  expect((await ask(doStream)).text).toBe('Hello.');
  expect(doStream).toHaveBeenCalledTimes(2);
});

test.each([
  ['text-delta', MAX_REPLY_CHARS],
  ['reasoning-delta', 0],
])('an endless run of %s is cut and cancelled', async (type, length) => {
  const cancel = vi.fn();
  const stream = new ReadableStream({
    pull: (controller) => controller.enqueue({ type, delta: 'x'.repeat(30_000) }),
    cancel,
  });
  const reply = await ask(async () => ({ stream }));
  expect([reply.text.length, reply.finish]).toEqual([length, 'length']);
  await vi.waitFor(() => expect(cancel).toHaveBeenCalled());
});

test("a listener's own error is not taken for the provider's", async () => {
  const mistake = new Error('Broken listener.');
  function onText(): void {
    throw mistake;
  }
  await expect(ask(hello, { onText })).rejects.toBe(mistake);
});
