import { decodeValue, encodeValue, isRecord } from '../../core/values.js';

const DEFAULT_TOLERANCE = 1e-9;
// No share of 0 is anything, yet sin(pi) should pass for it.
const TOLERANCE_AT_ZERO = 1e-12;

/** Where two values part, with a path such as `[3]["total"]`. What one lacks is undefined. */
interface Difference {
  path: string;
  actual: unknown;
  expected: unknown;
}

/** Whether a value from Python is the expected one. `True` is not 1, and a tuple is a list. */
export function matches(actual: unknown, expected: unknown, tolerance?: number): boolean {
  return !firstDifference(actual, expected, tolerance);
}

/** Undefined if it {@link matches}. */
export function firstDifference(actual: unknown, expected: unknown, tolerance?: number) {
  // As it would be had it come from Python too: a Date as text, say.
  return differenceIn(
    { path: '', actual, expected: decodeValue(encodeValue(expected)) },
    tolerance,
  );
}

function differenceIn(pair: Difference, tolerance?: number): Difference | undefined {
  const { path, actual, expected } = pair;
  const unless = (isSame: boolean) => (isSame ? undefined : pair);
  if (isNumeric(actual) && isNumeric(expected)) return unless(isClose(actual, expected, tolerance));
  if (actual instanceof Uint8Array || expected instanceof Uint8Array) {
    const [found, wanted] = [actual, expected].filter((each) => each instanceof Uint8Array);
    return unless(
      found !== undefined && wanted !== undefined && Buffer.compare(found, wanted) === 0,
    );
  }
  const areLists = Array.isArray(actual) && Array.isArray(expected);
  if (!areLists && !(isRecord(actual) && isRecord(expected))) return unless(actual === expected);

  const [found, wanted] = [new Map(Object.entries(actual)), new Map(Object.entries(expected))];
  for (const key of new Set([...wanted.keys(), ...found.keys()])) {
    const inner = `${path}[${areLists ? key : JSON.stringify(key)}]`;
    const items = { path: inner, actual: found.get(key), expected: wanted.get(key) };
    const difference = differenceIn(items, tolerance);
    if (difference) return difference;
  }
  return undefined;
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
