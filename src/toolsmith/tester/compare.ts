import { decodeValue, encodeValue, isRecord } from '../../core/values.js';

const DEFAULT_TOLERANCE = 1e-9;
// No share of 0 is anything, yet sin(pi) should pass for it.
const TOLERANCE_AT_ZERO = 1e-12;

/** Whether a value from Python is the expected one. `True` is not 1, and a tuple is a list. */
export function matches(actual: unknown, expected: unknown, tolerance?: number): boolean {
  // As it would be had it come from Python too: a Date as text, say.
  return isSame(actual, decodeValue(encodeValue(expected)), tolerance);
}

function isSame(actual: unknown, expected: unknown, tolerance: number | undefined): boolean {
  if (isNumeric(actual) && isNumeric(expected)) return isClose(actual, expected, tolerance);
  if (actual instanceof Uint8Array || expected instanceof Uint8Array) {
    const [found, wanted] = [actual, expected].filter((each) => each instanceof Uint8Array);
    return found !== undefined && wanted !== undefined && Buffer.compare(found, wanted) === 0;
  }
  const areLists = Array.isArray(actual) && Array.isArray(expected);
  if (!areLists && !(isRecord(actual) && isRecord(expected))) return actual === expected;

  const [found, wanted] = [Object.entries(actual), new Map(Object.entries(expected))];
  return (
    found.length === wanted.size &&
    found.every(([key, item]) => wanted.has(key) && isSame(item, wanted.get(key), tolerance))
  );
}

function isNumeric(value: unknown): value is number | bigint {
  return typeof value === 'number' || typeof value === 'bigint';
}

function isClose(actual: number | bigint, expected: number | bigint, tolerance?: number): boolean {
  const isWhole = (value: unknown) => typeof value === 'bigint' || Number.isSafeInteger(value);
  if (isWhole(actual) && isWhole(expected)) {
    return Math.abs(Number(BigInt(actual) - BigInt(expected))) <= (tolerance ?? 0);
  }

  const [a, b] = [Number(actual), Number(expected)];
  if (!Number.isFinite(a) || !Number.isFinite(b)) return Object.is(a, b);
  const usual = b === 0 ? TOLERANCE_AT_ZERO : DEFAULT_TOLERANCE * Math.abs(b);
  return Math.abs(a - b) <= (tolerance ?? usual);
}
