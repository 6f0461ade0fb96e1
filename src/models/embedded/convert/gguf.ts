/** Writing GGUF, llama.cpp's file format: the header, and tensors as Q8_0. */
import { setFloat16 } from '@petamoriken/float16';
import { weightsIn } from './safetensors.js';

/** A GGUF file's metadata. Each value comes from {@link typed}. */
export type Metadata = Record<string, Buffer[]>;

/** A tensor of a GGUF file. The shape is outermost first, as in safetensors. */
export interface GgufTensor {
  name: string;
  shape: number[];
  encoding: keyof typeof ENCODING_IDS;
}

/** Q8_0 stores each run of 32 weights as a half-precision scale and 32 signed bytes. */
export const Q8_BLOCK = { weights: 32, bytes: 34 };

const VERSION = 3;
const ALIGNMENT = 32;
const ENCODING_IDS = { F32: 0, Q8_0: 8 };
const TYPE_IDS = { uint32: 4, int32: 5, float32: 6, bool: 7, string: 8, array: 9 };

/** Encodes a value of the metadata, as the type that llama.cpp expects of its key. */
export const typed = {
  uint32: (value: number) => [uint32(TYPE_IDS.uint32), uint32(value)],
  float32: (value: number) => [
    uint32(TYPE_IDS.float32),
    Buffer.from(Float32Array.of(value).buffer),
  ],
  bool: (value: boolean) => [uint32(TYPE_IDS.bool), Buffer.of(Number(value))],
  string: (value: string) => [uint32(TYPE_IDS.string), string(value)],
  int32s: (values: number[]) => array(TYPE_IDS.int32, values.map(uint32)),
  strings: (values: string[]) => array(TYPE_IDS.string, values.map(string)),
};

/** All that precedes the tensors' data, which must follow in the same order, each one padded. */
export function encodeHeader(metadata: Metadata, tensors: readonly GgufTensor[]): Buffer {
  const entries = Object.entries(metadata);
  const counts = [tensors.length, entries.length].map(uint64);
  const parts = [Buffer.from('GGUF'), uint32(VERSION), ...counts];
  for (const [key, value] of entries) parts.push(string(key), ...value);

  let offset = 0;
  for (const tensor of tensors) {
    const { name, shape, encoding } = tensor;
    parts.push(string(name), uint32(shape.length), ...shape.toReversed().map(uint64));
    parts.push(uint32(ENCODING_IDS[encoding]), uint64(offset));
    offset += sizeOf(tensor) + paddingAfter(sizeOf(tensor)).length;
  }

  const header = Buffer.concat(parts);
  return Buffer.concat([header, paddingAfter(header.length)]);
}

/** The size in bytes of a tensor's data, without padding. */
export function sizeOf({ shape, encoding }: GgufTensor): number {
  const weights = weightsIn(shape);
  return encoding === 'F32' ? weights * 4 : (weights / Q8_BLOCK.weights) * Q8_BLOCK.bytes;
}

/** The zeros that follow a section of this size. */
export function paddingAfter(sizeBytes: number): Buffer {
  return Buffer.alloc((ALIGNMENT - (sizeBytes % ALIGNMENT)) % ALIGNMENT);
}

function array(itemTypeId: number, items: Buffer[]): Buffer[] {
  return [uint32(TYPE_IDS.array), uint32(itemTypeId), uint64(items.length), Buffer.concat(items)];
}

function string(value: string): Buffer {
  const bytes = Buffer.from(value);
  return Buffer.concat([uint64(bytes.length), bytes]);
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

function uint64(value: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(value));
  return bytes;
}

/** Encodes whole blocks of weights as Q8_0. */
export function quantiseQ8(weights: Float32Array): Uint8Array {
  const blocks = weights.length / Q8_BLOCK.weights;
  const output = new DataView(new ArrayBuffer(blocks * Q8_BLOCK.bytes));

  for (let block = 0; block < blocks; block++) {
    const start = block * Q8_BLOCK.weights;
    const end = start + Q8_BLOCK.weights;

    let largest = 0;
    for (let index = start; index < end; index++) {
      const magnitude = Math.abs(weights[index] ?? 0);
      if (magnitude > largest) largest = magnitude;
    }

    let offset = block * Q8_BLOCK.bytes;
    setFloat16(output, offset, largest / 127, true);
    offset += 2;

    const factor = largest === 0 ? 0 : 127 / largest;
    for (let index = start; index < end; index++) {
      // Math.round branches on each weight, which makes this loop several times slower.
      output.setInt8(offset++, Math.floor((weights[index] ?? 0) * factor + 0.5));
    }
  }
  return new Uint8Array(output.buffer);
}
