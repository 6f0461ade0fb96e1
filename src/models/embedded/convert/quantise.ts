import { toHalf } from './half-float.js';

/** Q8_0 stores each run of 32 weights as a half-precision scale and 32 signed bytes. */
export const Q8_BLOCK = { weights: 32, bytes: 34 };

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
    output.setUint16(offset, toHalf(largest / 127), true);
    offset += 2;

    const factor = largest === 0 ? 0 : 127 / largest;
    for (let index = start; index < end; index++) {
      // Math.round branches on each weight, which makes this loop several times slower.
      output.setInt8(offset++, Math.floor((weights[index] ?? 0) * factor + 0.5));
    }
  }
  return new Uint8Array(output.buffer);
}
