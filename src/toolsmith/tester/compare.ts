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
    return (
      actual instanceof Uint8Array &&
      expected instanceof Uint8Array &&
      Buffer.compare(actual, expected) === 0
    );
  }
  if (Array.isArray(actual) && Array.isArray(expected)) {
    return (
      actual.length === expected.length &&
      actual.every((item, index) => isSame(item, expected[index], tolerance))
    );
  }
  if (!isRecord(actual) || !isRecord(expected)) return actual === expected;

  const keys = Object.keys(actual);
  return (
    keys.length === Object.keys(expected).length &&
    keys.every(
      (key) => Object.hasOwn(expected, key) && isSame(actual[key], expected[key], tolerance),
    )
  );
}

function isNumeric(value: unknown): value is number | bigint {
  return typeof value === 'number' || typeof value === 'bigint';
}

function isClose(
  actual: number | bigint,
  expected: number | bigint,
  tolerance: number | undefined,
): boolean {
  const isWhole = (value: number | bigint) =>
    typeof value === 'bigint' || Number.isSafeInteger(value);
  if (isWhole(actual) && isWhole(expected)) {
    return Math.abs(Number(BigInt(actual) - BigInt(expected))) <= (tolerance ?? 0);
  }

  const [a, b] = [Number(actual), Number(expected)];
  if (!Number.isFinite(a) || !Number.isFinite(b)) return Object.is(a, b);
  return (
    Math.abs(a - b) <=
    (tolerance ?? (b === 0 ? TOLERANCE_AT_ZERO : DEFAULT_TOLERANCE * Math.abs(b)))
  );
}
