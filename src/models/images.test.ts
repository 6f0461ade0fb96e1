import { expect, onTestFinished, test } from 'vitest';
import {
  type ErrorReply,
  type ServerReply,
  startModelServer,
} from '../../test/support/model-server.js';
import type { Message } from './model.js';
import { IMAGE_TOKENS } from './model.js';
import { type ModelOption, openModel } from './open-model.js';
import { scriptedModel } from './scripted-model.js';

const images = [
  { data: Uint8Array.of(1, 2, 3), mediaType: 'image/png' },
  { data: Uint8Array.of(0, 255, 254, 0).subarray(1, 3), mediaType: 'image/jpeg' },
];
const plain: Message = { role: 'user', content: 'Look.' };
const illustrated: Message = { ...plain, images };

function ask(model: ModelOption, ...messages: Message[]) {
  const { signal } = new AbortController();
  return openModel(model, { onProgress() {} }).reply({ messages, signal, onText() {} });
}

async function serve(...replies: ServerReply[]) {
  const server = await startModelServer(replies);
  onTestFinished(server.close);
  return server;
}

test("a server gets a user's images as data URLs, and other messages as plain text", async () => {
  const { model, requests } = await serve('A chart.');
  await ask(model, { ...plain, images: [] }, { ...illustrated, role: 'assistant' }, illustrated);

  expect(requests[0]?.messages.map(({ content }) => content)).toEqual([
    'Look.',
    'Look.',
    [
      { type: 'text', text: 'Look.' },
      { type: 'image_url', image_url: { url: 'data:image/png;base64,AQID' } },
      { type: 'image_url', image_url: { url: 'data:image/jpeg;base64,//4=' } },
    ],
  ]);
});

test('a scripted model shows images only where there are some', async () => {
  const model = scriptedModel(['A chart.']);
  await ask(model, { ...plain, images: [] }, illustrated);
  expect(model.requests).toStrictEqual([[plain, illustrated]]);
});

test('an estimate counts each image as a fixed amount', async () => {
  const server = await serve({ content: 'A chart.', usage: false });
  for (const model of [server.model, scriptedModel(['A chart.'])]) {
    expect((await ask(model, illustrated)).usage.inputTokens).toBe(2 + 2 * IMAGE_TOKENS);
  }
});

test.each<ErrorReply>([
  { status: 400, message: 'Invalid content type.' },
  { status: 400, message: 'unknown variant `image_url`' },
  { status: 400, message: 'messages[0].content must be a string' },
  { status: 400, message: 'This is not a multimodal model.' },
  { status: 404, message: 'No endpoint takes image input.' },
  { status: 415, message: 'Unsupported.' },
  { status: 422, body: '{"loc":["messages",0,"content"],"msg":"Input should be a valid string"}' },
  { status: 500, message: 'image input is not supported - hint: provide the mmproj' },
])('after the refusal %j, the model is asked again without the images', async (refusal) => {
  const { model, requests } = await serve(refusal, 'I see none.', refusal);
  expect((await ask(model, illustrated)).text).toBe('I see none.');
  expect(requests[1]?.messages[0]?.content).toMatch(/^Look\.\n\n.*cannot be shown/);
  await expect(ask(model, plain)).rejects.toThrow("Check the model's name");
});

test.each<[ErrorReply, string]>([
  [{ status: 404, message: 'There is no model tiny-vision-2.' }, "Check the model's name"],
  [{ status: 400, message: 'The prompt is too long, with its images.' }, 'Shorten the task'],
])('the refusal %j keeps its own advice', async (refusal, advice) => {
  const { model } = await serve(refusal);
  await expect(ask(model, illustrated)).rejects.toThrow(advice);
});
