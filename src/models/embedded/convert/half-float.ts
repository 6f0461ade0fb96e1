const SMALLEST_STEP = 2 ** -24;
const SMALLEST_NORMAL = 2 ** -14;
const INFINITY_BITS = 0x7c00;

const scratch = new DataView(new ArrayBuffer(4));

/** The number that the bits of an IEEE 754 half-precision float stand for. */
export function fromHalf(bits: number): number {
  const sign = bits & 0x8000 ? -1 : 1;
  const exponent = (bits >> 10) & 0x1f;
  const fraction = bits & 0x3ff;

  if (exponent === 0) return sign * fraction * SMALLEST_STEP;
  if (exponent === 0x1f) return fraction === 0 ? sign * Number.POSITIVE_INFINITY : Number.NaN;
  return sign * (0x400 + fraction) * (1 << (exponent - 1)) * SMALLEST_STEP;
}

/** The bits of the half-precision float nearest to a number that is not negative. */
export function toHalf(magnitude: number): number {
  if (magnitude < SMALLEST_NORMAL) return Math.round(magnitude / SMALLEST_STEP);

  // Moves the exponent's bias from 127 to 15, and rounds off 13 bits. A carry raises the exponent.
  scratch.setFloat32(0, magnitude);
  const bits = (scratch.getUint32(0) - ((127 - 15) << 23) + (1 << 12)) >>> 13;
  return Math.min(bits, INFINITY_BITS);
}
