import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, stat, symlink, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import {
  folderWith,
  recordingJob,
  tinyCheckpoint,
  useHub,
} from '../../../test/support/model-hub.js';
import { embeddedModelStatus } from './embedded-model.js';
import { DEFAULT_MODELS, nameOf } from './model-source.js';
import { obtainModel } from './obtain-model.js';

const [best, second, last] = DEFAULT_MODELS;
const weights = Buffer.from('weights');

function filesNamed(...paths: string[]) {
  return Object.fromEntries(paths.map((path) => [path, weights]));
}

describe('with no model named', () => {
  test('takes the default, and then needs no network', async () => {
    const hub = await useHub({ [best.repo]: filesNamed(best.file) });
    expect(await embeddedModelStatus()).toEqual({ runtimeInstalled: true, cached: undefined });

    const job = recordingJob();
    const model = await obtainModel(undefined, job);
    expect(await readFile(model.path)).toEqual(weights);

    hub.requests.length = 0;
    expect(await obtainModel(undefined, job)).toEqual(model);
    expect((await embeddedModelStatus()).cached).toBe(nameOf(best));
    expect(hub.requests).toEqual([]);
    expect(job.notices()).toEqual([]);
  });

  test('falls back, says why, and keeps only the converted file', async () => {
    await useHub({ [last.repo]: tinyCheckpoint() });
    const job = recordingJob();
    const { name, path } = await obtainModel(undefined, job);

    expect(name).toBe(last.repo);
    expect(await readdir(dirname(path))).toEqual(['converted-q8_0.gguf']);
    expect(job.notices()).toEqual([
      expect.stringMatching(`${best.repo}.*403.*Falling back to ${second.repo}`),
      expect.stringMatching(`${second.repo}.*403.*Falling back to ${last.repo}`),
    ]);
  });

  test('a cached fallback is used, with advice that does bring the default', async () => {
    await useHub({
      [best.repo]: filesNamed(best.file, best.file.replace('q4_k_m', 'q8_0')),
      [second.repo]: filesNamed(second.file),
    });
    await obtainModel(second.repo, recordingJob());

    const job = recordingJob();
    expect((await obtainModel(undefined, job)).name).toBe(nameOf(second));
    expect(job.notices()).toEqual([expect.stringContaining(`--model local/${best.repo}`)]);

    await obtainModel(best.repo, job);
    expect((await obtainModel(undefined, job)).name).toBe(nameOf(best));
  });

  test('the error gives each cause, and says how to name a model', async () => {
    await useHub({});
    await expect(obtainModel(undefined, recordingJob())).rejects.toMatchObject({
      code: 'model-unavailable',
      message: expect.stringMatching(/Qwen.*403.*\n.*403.*\n.*403.*\n.*--model, CODEWRIGHT_MODEL/),
    });
  });

  test('an abort is no reason to fall back', async () => {
    const hub = await useHub({ [best.repo]: filesNamed(best.file) });
    hub.faults.push((response) => response.write('w'));
    const job = recordingJob(() => true);

    await expect(obtainModel(undefined, job)).rejects.toThrow('stopped');
    expect(job.notices()).toEqual([]);
  });

  test('nor is a cache that cannot be written to', async () => {
    const hub = await useHub({ [best.repo]: filesNamed(best.file) });
    await writeFile(join(hub.cache, 'models'), '');
    const job = recordingJob();

    await expect(obtainModel(undefined, job)).rejects.toThrow(/Can't write to.*CODEWRIGHT_CACHE/);
    expect(job.notices()).toEqual([]);
  });

  test.runIf(existsSync('/dev/full'))('a full disk is called that', async () => {
    const hub = await useHub({ [best.repo]: filesNamed(best.file) });
    const folder = join(hub.cache, 'models', best.repo);
    await mkdir(folder, { recursive: true });
    await symlink('/dev/full', join(folder, `${best.file}.partial`));

    await expect(obtainModel(undefined, recordingJob())).rejects.toThrow('the disk is full');
  });
});

describe('from the hub', () => {
  test.each([
    ['m-Q4_K_M.gguf', ['m-f16.gguf', 'm-Q2_K.gguf', 'm-Q8_0.gguf']],
    ['m-q8_0.gguf', ['m-q2_k.gguf', 'mmproj-q4_k_m.gguf']],
    ['m-q4_k_m.gguf', ['m-q4_k_m-00001-of-00002.gguf', 'm-q4_k_m-00002-of-00002.gguf']],
    ['sub/m.gguf', ['README.md']],
    ['m.gguf', ['../q4_k_m.gguf', 'a/../../q4_k_m.gguf', '/q4_k_m.gguf', '..\\q4_k_m.gguf']],
  ])('chooses %s over %j', async (chosen, others) => {
    const hub = await useHub({ 'a/b': filesNamed(...others, chosen) });
    const { path } = await obtainModel('a/b', recordingJob());

    expect(path).toBe(join(hub.cache, 'models/a/b', chosen));
    expect(hub.requests).toHaveLength(2);
  });

  test('gets every part of a split model', async () => {
    const parts = ['m-00001-of-00002.gguf', 'm-00002-of-00002.gguf'];
    await useHub({ 'a/b': filesNamed(...parts) });
    const { path } = await obtainModel('a/b', recordingJob());

    expect(path).toContain(parts[0]);
    expect((await readdir(dirname(path))).sort()).toEqual(parts);
  });

  test('a wrong file name gets the right ones', async () => {
    await useHub({ 'a/b': filesNamed('x.gguf', 'y.gguf') });
    await expect(obtainModel('a/b/z.gguf', recordingJob())).rejects.toThrow('x.gguf, y.gguf');
  });

  test('weights that cannot be converted are not downloaded', async () => {
    const hub = await useHub({ 'a/b': tinyCheckpoint({ config: { architectures: ['Other'] } }) });

    await expect(obtainModel('a/b', recordingJob())).rejects.toThrow('Only Llama models');
    expect(hub.requests.filter(({ url }) => url?.endsWith('.safetensors'))).toEqual([]);
  });

  test('two at once share one download and one conversion', async () => {
    const hub = await useHub({ 'a/b': tinyCheckpoint() });
    const job = recordingJob();
    const [one, other] = await Promise.all([obtainModel('a/b', job), obtainModel('a/b', job)]);

    expect(one).toEqual(other);
    expect(hub.requests.filter(({ url }) => url?.endsWith('.safetensors'))).toHaveLength(1);
  });

  test("waits abortably for a live process's lock, and takes over a dead one's", async () => {
    const hub = await useHub({ 'a/b': filesNamed('m.gguf') });
    const lock = join(hub.cache, 'models/a/b.lock');
    await mkdir(lock, { recursive: true });

    const job = recordingJob(({ message }) => message.startsWith('Waiting'));
    await expect(obtainModel('a/b', job)).rejects.toThrow('stopped');

    await utimes(lock, 0, 0);
    await obtainModel('a/b', recordingJob());
    expect(existsSync(lock)).toBe(false);
  });

  test('sends HF_TOKEN, and never shows it', async () => {
    const hub = await useHub({});
    for (const token of ['hf_secret', 'hf_secret\nmore']) {
      vi.stubEnv('HF_TOKEN', token);
      await expect(obtainModel('a/b', recordingJob())).rejects.toMatchObject({
        message: expect.not.stringContaining('hf_secret'),
      });
    }
    expect(hub.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer hf_secret']);
  });
});

describe('from disk', () => {
  test('uses a GGUF file where it is', async () => {
    const folder = await folderWith(filesNamed('m.gguf'));
    const path = join(folder, 'm.gguf');

    expect((await obtainModel(path, recordingJob())).path).toBe(path);
    expect((await obtainModel(folder, recordingJob())).path).toBe(path);
  });

  test('converts a folder once for each state of it, and leaves it alone', async () => {
    await useHub({});
    const folder = await folderWith(tinyCheckpoint());
    const { path } = await obtainModel(folder, recordingJob());
    const { mtimeMs } = await stat(path);

    await obtainModel(folder, recordingJob());
    expect((await stat(path)).mtimeMs).toBe(mtimeMs);
    expect(await readdir(folder)).toHaveLength(4);

    await utimes(join(folder, 'model.safetensors'), 0, 0);
    expect((await obtainModel(folder, recordingJob())).path).not.toBe(path);
  });

  test.each(['m.gguf', 'models/m.gguf', './a/b', 'a/b/../../../m.gguf'])(
    '%s is a missing path, not a name on the hub',
    async (source) => {
      const hub = await useHub({});
      await expect(obtainModel(source, recordingJob())).rejects.toThrow('no file or folder at');
      expect(hub.requests).toEqual([]);
    },
  );
});
