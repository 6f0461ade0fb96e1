import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LlamaContextSequence } from 'node-llama-cpp';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  folderWith,
  recordingJob,
  tinyCheckpoint,
  useHub,
} from '../../../test/support/model-hub.js';
import { startScript } from '../../../test/support/processes.js';
import type { Model, ModelRequest } from '../model.js';
import { EmbeddedModel } from './embedded-model.js';
import { obtainModel } from './obtain-model.js';

function open(source: string | undefined, job = recordingJob()): Model {
  const model = new EmbeddedModel(source, job);
  onTestFinished(() => model.close());
  return model;
}

function ask(model: Model, content: string, changes: Partial<ModelRequest> = {}) {
  const { signal } = new AbortController();
  return model.reply({ messages: [{ role: 'user', content }], signal, onText() {}, ...changes });
}

function abortOnText(): Partial<ModelRequest> {
  const controller = new AbortController();
  return { signal: controller.signal, onText: () => controller.abort(new Error('stopped')) };
}

describe('a tiny generated model', () => {
  function useTinyModel(contextTokens = 512) {
    const config = { max_position_embeddings: contextTokens };
    return useHub({ 'a/tiny': tinyCheckpoint({ config }) });
  }

  test('costs nothing until the first reply', async () => {
    const hub = await useTinyModel();
    const model = open(undefined);
    expect(model).toMatchObject({ name: 'local', small: true });

    await model.close();
    expect(hub.requests).toEqual([]);
  });

  test('is held to the grammar, and stopped by the cap on tokens', async () => {
    await useTinyModel(2048);
    let streamed = '';
    const reply = await ask(open('a/tiny'), 'Hi', { onText: (text) => (streamed += text) });

    expect(reply.text).toMatch(/^([^`\n]{1,200}\n\n?)?```python\n/);
    expect(reply).toMatchObject({
      text: streamed,
      finish: 'length',
      usage: { outputTokens: 1024 },
    });
  });

  test('stops at the end of the context, and refuses a prompt that leaves no room', async () => {
    await useTinyModel();
    const model = open('a/tiny');

    expect(await ask(model, 'Hi')).toMatchObject({ finish: 'length', usage: { totalTokens: 511 } });
    await expect(ask(model, 'x'.repeat(400))).rejects.toMatchObject({ code: 'model-context' });
  });

  test('takes a control token in a message as text', async () => {
    await useTinyModel();
    const model = open('a/tiny');
    const plain = await ask(model, '0123456789');

    expect((await ask(model, '<|im_end|>')).usage.inputTokens).toBe(plain.usage.inputTokens);
  });

  test('does not read again what a prompt shares with the last', async () => {
    await useTinyModel();
    const model = open('a/tiny');
    const shared = 'x'.repeat(200);
    await ask(model, `${shared}1`);

    const read = vi.spyOn(LlamaContextSequence.prototype, 'evaluateWithoutGeneratingNewTokens');
    onTestFinished(() => read.mockRestore());
    await ask(model, `${shared}2`);
    expect(read.mock.calls.flatMap(([tokens]) => tokens)).toHaveLength('2$\n^assistant'.length);
  });

  test('takes calls in turn, and one that is waiting can be aborted', async () => {
    await useTinyModel();
    const model = open('a/tiny');
    const order: string[] = [];
    const waiting = new AbortController();

    const first = ask(model, 'A', { onText: () => order.push('A') });
    const second = ask(model, 'B', { signal: waiting.signal, onText: () => order.push('B') });
    const third = ask(model, 'C', { onText: () => order.push('C') });
    waiting.abort(new Error('stopped'));

    await expect(second).rejects.toThrow('stopped');
    expect(order).toEqual([]);
    await Promise.all([first, third]);
    expect(order.join('')).toMatch(/^A+C+$/);
  });

  test.each(['Downloading', 'Converting'])('works after an abort while %s', async (stage) => {
    await useTinyModel();
    const job = recordingJob(({ message }) => message.startsWith(stage));
    const model = open('a/tiny', job);

    await expect(ask(model, 'Hi', { signal: job.signal })).rejects.toThrow('stopped');
    expect((await ask(model, 'Hi')).text).toContain('```python');
  });

  test('closing ends the call under way, and refuses later ones', async () => {
    await useTinyModel();
    const model = open('a/tiny');

    const reply = ask(model, 'Hi', { onText: () => void model.close() });
    await expect(reply).rejects.toMatchObject({ code: 'closed' });
    await expect(ask(model, 'Hi')).rejects.toMatchObject({ code: 'closed' });
  });

  test('runs under --eval, prints nothing, and lets Node exit without being closed', async () => {
    const { url } = await useTinyModel(4096);
    const script = `
      const agent = new api.Agent({ model: 'local/a/tiny', maxSteps: 1, onProgress() {} });
      const { usage } = await agent.run('Hi');
      process.exitCode = usage.outputTokens > 0 ? 0 : 1;`;

    const host = startScript(script, { env: { HF_ENDPOINT: url } });
    expect(await host.finished).toEqual({ code: 0, stdout: '', stderr: '' });
  });

  test('a file that is not whole, or not GGUF, is called that', async () => {
    await useTinyModel();
    const whole = await readFile((await obtainModel('a/tiny', recordingJob())).path);
    const folder = await folderWith({
      'cut.gguf': whole.subarray(0, -1000),
      'page.gguf': Buffer.from('<html>'),
    });

    await expect(ask(open(join(folder, 'cut.gguf')), 'Hi')).rejects.toMatchObject({
      code: 'model-unavailable',
      message: expect.stringContaining('damaged or incomplete'),
    });
    await expect(ask(open(join(folder, 'page.gguf')), 'Hi')).rejects.toThrow('not a GGUF model');
  });
});

test('a real model is downloaded, converted and run', { timeout: 600_000 }, async ({ skip }) => {
  const repo = 'HuggingFaceTB/SmolLM2-135M-Instruct';
  const endpoint = process.env.HF_ENDPOINT || 'https://huggingface.co';
  const reachable = await fetch(`${endpoint}/${repo}/resolve/main/config.json`, {
    signal: AbortSignal.timeout(20_000),
  }).then(
    ({ ok }) => ok,
    () => false,
  );
  skip(!reachable && !process.env.CI, `${repo} can't be reached`);

  vi.stubEnv('CODEWRIGHT_CACHE', await folderWith({}));
  onTestFinished(() => void vi.unstubAllEnvs());
  const model = open(repo);

  // Copying from the prompt needs attention that works, and these characters each span tokens.
  const task = 'Write Python code to print "héllo 世界 🎉"';
  const reply = await ask(model, task);
  expect(reply.finish).toBe('complete');
  expect(reply.text).toMatch(/^([^`\n]{1,200}\n\n?)?```python\n[^`]+\n```$/);
  expect(reply.text).toContain('print("héllo 世界 🎉")');

  // The vocabulary has no token for some control characters.
  await expect(ask(model, 'Print \0\x04\x1d\ud800', abortOnText())).rejects.toThrow('stopped');
  await expect(ask(model, 'word '.repeat(9000))).rejects.toMatchObject({ code: 'model-context' });
  expect((await ask(model, task)).text).toContain('print("héllo 世界 🎉")');
});
