import { type FileHandle, open, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { type Job, trackBytes } from '../../../core/progress.js';
import { describeModel, type ExpectedTensor } from './describe-model.js';
import * as gguf from './gguf.js';
import { listTensors, readWeights, type StoredTensor, weightsIn } from './safetensors.js';

/** What a converted model is called in its cache folder. */
export const CONVERTED_FILE = 'converted-q8_0.gguf';

const WEIGHTS_FILE = /^model(-\d+-of-\d+)?\.safetensors$/;
const SETTINGS_FILE = /^(config|tokenizer|tokenizer_config)\.json$/;

/** Few enough that the event loop is held for only milliseconds at a time. */
const WEIGHTS_PER_SLICE = 2 ** 19;

type PlannedTensor = ExpectedTensor & gguf.GgufTensor & { stored: StoredTensor };

/** Whether the conversion reads a file of this name. */
export function isCheckpointFile(name: string): boolean {
  return WEIGHTS_FILE.test(name) || SETTINGS_FILE.test(name);
}

/**
 * Converts a Transformers checkpoint to a Q8_0 GGUF file, a slice at a time. `target` appears only
 * once it is whole. The caller must be its folder's only writer.
 */
export async function convertToGguf(folder: string, target: string, job: Job): Promise<void> {
  const { metadata, tensors: expected } = await describeModel(folder);
  const tensors = await locateTensors(folder, expected);

  const partial = `${target}.partial`;
  const output = await open(partial, 'w');
  try {
    await output.writeFile(gguf.encodeHeader(metadata, tensors));
    await writeTensors(output, tensors, job);
    await output.sync();
    await output.close();
    await rename(partial, target);
  } catch (error) {
    await output.close();
    await rm(partial, { force: true });
    throw error;
  }
}

async function locateTensors(folder: string, expected: ExpectedTensor[]): Promise<PlannedTensor[]> {
  const shards = (await readdir(folder)).filter((name) => WEIGHTS_FILE.test(name));
  const listings = await Promise.all(shards.map((name) => listTensors(join(folder, name))));
  const unclaimed = new Map(listings.flat());

  const tensors = expected.map((tensor): PlannedTensor => {
    const { source, shape } = tensor;
    const stored = unclaimed.get(source);
    if (!stored) throw new Error(`The safetensors files have no ${source}.`);
    if (String(stored.shape) !== String(shape)) {
      throw new Error(`${source} has shape [${stored.shape}], but config.json implies [${shape}].`);
    }
    unclaimed.delete(source);

    const [, width] = shape;
    const fillsBlocks = width !== undefined && width % gguf.Q8_BLOCK.weights === 0;
    return { ...tensor, stored, encoding: fillsBlocks ? 'Q8_0' : 'F32' };
  });

  // Some checkpoints store a copy of the tied embeddings, or tables that llama.cpp computes itself.
  const unknown = [...unclaimed.keys()].find((name) => !/^lm_head\.weight$|\.inv_freq$/.test(name));
  if (unknown) throw new Error(`${unknown} is not part of the Llama architecture.`);
  return tensors;
}

async function writeTensors(output: FileHandle, tensors: PlannedTensor[], job: Job): Promise<void> {
  const totalBytes = tensors.reduce((sum, tensor) => sum + gguf.sizeOf(tensor), 0);
  const report = trackBytes(job, 'Converting the model to GGUF', totalBytes);
  let doneBytes = 0;

  for (const tensor of tensors) {
    for await (const bytes of encodeSlices(tensor)) {
      job.signal.throwIfAborted();
      await output.writeFile(bytes);
      doneBytes += bytes.length;
      report(doneBytes);
    }
    await output.writeFile(gguf.paddingAfter(gguf.sizeOf(tensor)));
  }
}

async function* encodeSlices(tensor: PlannedTensor): AsyncGenerator<Uint8Array> {
  const { stored, shape, rotaryRows, encoding } = tensor;
  const total = weightsIn(shape);
  const step = rotaryRows ? rotaryRows * weightsIn(shape.slice(1)) : WEIGHTS_PER_SLICE;

  for (let start = 0; start < total; start += step) {
    const slice = await readWeights(stored, start, Math.min(step, total - start));
    const weights = rotaryRows ? interleaveHalves(slice, rotaryRows) : slice;
    yield encoding === 'Q8_0' ? gguf.quantiseQ8(weights) : new Uint8Array(weights.buffer);
  }
}

/**
 * Reorders the rows of one query or key head. Transformers rotates row `i` together with row
 * `i + rows / 2`, while llama.cpp rotates neighbours.
 */
function interleaveHalves(head: Float32Array, rows: number): Float32Array {
  const width = head.length / rows;
  const result = new Float32Array(head.length);

  for (let row = 0; row < rows; row++) {
    const from = Math.floor(row / 2) + (row % 2) * (rows / 2);
    result.set(head.subarray(from * width, (from + 1) * width), row * width);
  }
  return result;
}
