import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { getFloat16 } from '@petamoriken/float16';
import { readGgufFileInfo } from 'node-llama-cpp';
import { expect, test } from 'vitest';
import {
  type Files,
  folderWith,
  recordingJob,
  TINY_SHAPES,
  tinyCheckpoint,
  tinySafetensors,
  tinyWeight,
} from '../../../../test/support/model-hub.js';
import { convertToGguf } from './convert-to-gguf.js';

const F32 = 0;

async function convert(files: Files): Promise<string> {
  const target = join(await folderWith({}), 'm.gguf');
  await convertToGguf(await folderWith(files), target, recordingJob());
  return target;
}

function withWeights(safetensors: Buffer): Files {
  return { ...tinyCheckpoint(), 'model.safetensors': safetensors };
}

/** Finds a tensor with node-llama-cpp's parser, which shares no code with the writer. */
async function readTensor(path: string, name: string): Promise<number[]> {
  const tensor = (await readGgufFileInfo(path)).tensorInfo?.find((info) => info.name === name);
  if (!tensor) throw new Error(`There is no ${name}.`);

  const data = (await readFile(path)).subarray(Number(tensor.fileOffset));
  const length = tensor.dimensions.map(Number).reduce((product, size) => product * size);
  return Array.from({ length }, (_, index) => {
    if (tensor.ggmlType === F32) return data.readFloatLE(index * 4);
    const block = Math.floor(index / 32) * 34;
    const scale = getFloat16(new DataView(data.buffer, data.byteOffset), block, true);
    return scale * data.readInt8(block + 2 + (index % 32));
  });
}

function largestError(weights: number[], sourceIndex = (index: number) => index): number {
  return Math.max(
    ...weights.map((weight, index) => Math.abs(weight - tinyWeight(sourceIndex(index)))),
  );
}

test('describes the model and its tokenizer', async () => {
  const { metadata, tensorInfo } = await readGgufFileInfo(await convert(tinyCheckpoint()));

  expect(metadata).toMatchObject({
    general: { architecture: 'llama' },
    llama: { attention: { head_count: 4, head_count_kv: 2 }, rope: { freq_base: 50_000 } },
    tokenizer: { ggml: { pre: 'smollm', merges: ['Ġ Ġ'], eos_token_id: 1 } },
  });
  expect(metadata.tokenizer.ggml.tokens).toHaveLength(128);
  expect(metadata.tokenizer.ggml.token_type.slice(0, 3)).toEqual([3, 3, 1]);
  expect(tensorInfo).toHaveLength(Object.keys(TINY_SHAPES).length);
});

test('quantises matrices to within half a step, and keeps the rest exact', async () => {
  const path = await convert(tinyCheckpoint());

  for (const name of ['token_embd', 'blk.0.attn_v', 'blk.0.ffn_gate', 'blk.0.ffn_up']) {
    expect(largestError(await readTensor(path, `${name}.weight`))).toBeLessThan(0.0045);
  }
  for (const name of ['output_norm', 'blk.0.ffn_down']) {
    expect(largestError(await readTensor(path, `${name}.weight`))).toBe(0);
  }
});

test.each(['attn_q', 'attn_k'])('interleaves the halves of each head of %s', async (name) => {
  const order = [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15];
  const rows = [0, 16, 32, 48].flatMap((head) => order.map((row) => head + row));
  const sourceIndex = (index: number) => Number(rows[Math.floor(index / 64)]) * 64 + (index % 64);

  const weights = await readTensor(await convert(tinyCheckpoint()), `blk.0.${name}.weight`);
  expect(largestError(weights, sourceIndex)).toBeLessThan(0.0045);
});

test('gives the same file from shards, and from float16 and float32', async () => {
  const { 'model.safetensors': _, ...settings } = tinyCheckpoint();
  const shapes = Object.entries(TINY_SHAPES);
  const sharded = await convert({
    ...settings,
    'model-00001-of-00002.safetensors': tinySafetensors(
      Object.fromEntries(shapes.slice(0, 5)),
      'F16',
    ),
    'model-00002-of-00002.safetensors': tinySafetensors(Object.fromEntries(shapes.slice(5)), 'F32'),
  });

  expect(await readFile(sharded)).toEqual(await readFile(await convert(tinyCheckpoint())));
});

test.each<[string, Files]>([
  ['architectures', tinyCheckpoint({ config: { architectures: ['Qwen2ForCausalLM'] } })],
  ['rope_scaling', tinyCheckpoint({ config: { rope_scaling: { rope_type: 'llama3' } } })],
  ['pre_tokenizer', tinyCheckpoint({ tokenizer: { pre_tokenizer: { type: 'Metaspace' } } })],
  ['no lm_head.weight', tinyCheckpoint({ config: { tie_word_embeddings: false } })],
  ['config.json implies [32,64]', tinyCheckpoint({ config: { intermediate_size: 32 } })],
  ["Can't read config.json", { ...tinyCheckpoint(), 'config.json': Buffer.from('{') }],
  ['stored as I16', withWeights(tinySafetensors(TINY_SHAPES, 'I16'))],
  ['extra is not part', withWeights(tinySafetensors({ ...TINY_SHAPES, extra: [1] }))],
  ['damaged or incomplete', withWeights(tinySafetensors().subarray(0, -1))],
  ['not a readable safetensors file', withWeights(Buffer.from('a pointer to a large file'))],
])('refuses with "%s"', async (message, files) => {
  await expect(convert(files)).rejects.toThrow(message);
});

test('an abort leaves nothing behind', async () => {
  const source = await folderWith(tinyCheckpoint());
  const folder = await folderWith({});
  const job = recordingJob(() => true);

  await expect(convertToGguf(source, join(folder, 'm.gguf'), job)).rejects.toThrow('stopped');
  expect(await readdir(folder)).toEqual([]);
});
