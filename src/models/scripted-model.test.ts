import { expect, test } from 'vitest';
import { type ScriptedModel, scriptedModel } from '../testing.js';
import { openModel } from './open-model.js';

function ask(model: ScriptedModel, content: string, onText = (_: string) => {}) {
  return openModel(model, { onProgress() {} }).reply({
    messages: [{ role: 'user', content }],
    signal: new AbortController().signal,
    onText,
  });
}

test('replies come in order and in pieces, and requests are kept', async () => {
  const model = scriptedModel([
    'A reply of two\nlines.',
    { text: 'Cut', finish: 'length' },
    async (messages) => `You said ${messages.at(-1)?.content}`,
    '',
  ]);
  const pieces: string[] = [];

  await ask(model, 'one', (piece) => pieces.push(piece));
  expect(pieces).toEqual(['A reply ', 'of two\nl', 'ines.']);
  expect(await ask(model, 'two')).toMatchObject({ text: 'Cut', finish: 'length' });
  expect(await ask(model, 'three')).toMatchObject({ text: 'You said three', finish: 'complete' });
  expect(() => model.assertDone()).toThrow('expected 4 calls and got 3');

  expect(await ask(model, 'four')).toMatchObject({ text: '' });
  expect(model.requests[1]).toEqual([{ role: 'user', content: 'two' }]);
  model.assertDone();
});

test('an error is thrown as a provider would throw it', async () => {
  const plain = new Error('Broken.');
  const overloaded = Object.assign(new Error('Overloaded.'), { statusCode: 503 });
  const model = scriptedModel([plain, overloaded, 'Back.']);

  await expect(ask(model, 'one')).rejects.toMatchObject({ code: 'model-failed', cause: plain });
  expect((await ask(model, 'two')).text).toBe('Back.');
});

test('a call past the end fails once, showing what the model was told', async () => {
  const model = scriptedModel([]);
  await expect(ask(model, 'NameError')).rejects.toThrow(/no reply for call 1.*\nNameError/);
  expect(model.requests).toHaveLength(1);
  expect(() => model.assertDone()).toThrow('expected 0 calls and got 1');
});
