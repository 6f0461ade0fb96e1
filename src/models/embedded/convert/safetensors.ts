/** Reading tensors from safetensors files, a slice at a time. */
import { open, stat } from 'node:fs/promises';
import { Float16Array } from '@petamoriken/float16';
import * as z from 'zod';

const BYTES_PER_WEIGHT = { BF16: 2, F16: 2, F32: 4 };

/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;

/** The value of each half-precision float, by its bits. Looking one up is quicker than decoding it. */
const HALVES = Float32Array.from(
  new Float16Array(Uint16Array.from({ length: 2 ** 16 }, (_, bits) => bits).buffer),
);

/** Where a tensor's weights are. */
export interface StoredTensor {
  path: string;
  dtype: keyof typeof BYTES_PER_WEIGHT;
  shape: number[];
  position: number;
}

const count = z.int().nonnegative();
const entriesSchema = z.record(
  z.string(),
  z.object({ dtype: z.string(), shape: z.array(count), data_offsets: z.tuple([count, count]) }),
);

/** The tensors of a safetensors file, by name. */
export async function listTensors(path: string): Promise<[string, StoredTensor][]> {
  const { size } = await stat(path);
  const { entries, dataStart } = await readHeader(path, size).catch((cause: unknown) => {
    throw new Error(`${path} is not a readable safetensors file.`, { cause });
  });

  return Object.entries(entries).map(([name, { dtype, shape, data_offsets: offsets }]) => {
    if (dtype !== 'BF16' && dtype !== 'F16' && dtype !== 'F32') {
      throw new Error(`${name} is stored as ${dtype}. Only BF16, F16 and F32 can be converted.`);
    }

    const [start, end] = offsets;
    if (end - start !== weightsIn(shape) * BYTES_PER_WEIGHT[dtype] || dataStart + end > size) {
      throw new Error(`${path} is damaged or incomplete: ${name} does not fit in it.`);
    }
    return [name, { path, dtype, shape, position: dataStart + start }];
  });
}

/** Reads `length` weights of a tensor, from the one at index `start`. */
export async function readWeights(
  { path, dtype, position }: StoredTensor,
  start: number,
  length: number,
): Promise<Float32Array> {
  const width = BYTES_PER_WEIGHT[dtype];
  const { buffer } = await readBytes(path, position + start * width, length * width);
  if (dtype === 'F32') return new Float32Array(buffer);

  const halves = new Uint16Array(buffer);
  const weights = new Float32Array(length);
  if (dtype === 'F16') {
    for (let index = 0; index < length; index++) weights[index] = HALVES[halves[index] ?? 0] ?? 0;
  } else {
    // A bfloat16 is the upper half of a float32.
    const bits = new Uint32Array(weights.buffer);
    for (let index = 0; index < length; index++) bits[index] = (halves[index] ?? 0) << 16;
  }
  return weights;
}

/** How many weights a tensor of this shape has. */
export function weightsIn(shape: readonly number[]): number {
  return shape.reduce((product, length) => product * length, 1);
}

async function readHeader(path: string, size: number) {
  const length = Number((await readBytes(path, 0, 8)).readBigUInt64LE());
  if (length > Math.min(size, MAX_HEADER_BYTES)) throw new Error('The header is too long.');

  const json: unknown = JSON.parse((await readBytes(path, 8, length)).toString());
  const { __metadata__, ...entries } = z.record(z.string(), z.unknown()).parse(json);
  return { entries: entriesSchema.parse(entries), dataStart: 8 + length };
}

async function readBytes(path: string, position: number, length: number): Promise<Buffer> {
  const file = await open(path);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
    if (bytesRead < length) throw new Error(`${path} ends too soon.`);
    return buffer;
  } finally {
    await file.close();
  }
}
