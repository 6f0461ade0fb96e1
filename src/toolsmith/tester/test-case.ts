import * as z from 'zod';
import { optionsObject } from '../../core/options.js';
import { encodeValue } from '../../core/values.js';

/** What a mocked host tool does: gives one value each time, gives each in turn, or fails. */
export type Mock = { returns: unknown } | { returnsInTurn: unknown[] } | { raises: string };

/**
 * One call of a tool, and what must come of it: at least one of `expected`, `raises` and `calls`.
 * Or a `script`.
 */
export interface TestCase {
  /**
   * Its arguments, by name. They take the types that its hints name: `float`, `tuple`, `set`,
   * `dict[int, …]`.
   */
  input?: Record<string, unknown>;
  /** More arguments, each as a Python literal, such as `'{1: 2.0}'`. */
  literals?: Record<string, string>;
  /** In place of `input` and `expected`: Python that calls the tool, and asserts. */
  script?: string;
  expected?: unknown;
  /**
   * How far a number may be from the expected one. Default: a billionth of it, and none for whole
   * ones.
   */
  tolerance?: number;
  /** The name of an exception, or of one of its bases. */
  raises?: string;
  /** By the host tools' Python names. One with no mock returns `None`. */
  mocks?: Record<string, Mock>;
  /** All its calls to host tools, in order. Only the arguments that are given here are compared. */
  calls?: { tool: string; input?: Record<string, unknown> }[];
}

/** The most cases that a version may have. */
export const MAX_CASES = 200;

const fields = z.record(
  z.string(),
  z.unknown(),
  'expected an object, with a key for each argument',
);

const mock = z.union(
  [
    z.strictObject({ returnsInTurn: z.array(z.unknown()) }),
    z.strictObject({ raises: z.string() }),
    z.strictObject({ returns: z.unknown() }),
  ],
  'expected { returns }, { returnsInTurn } or { raises }',
);

/** Checks a {@link TestCase}. */
const testCase = optionsObject({
  input: fields.default({}),
  literals: z.record(z.string(), z.string()).optional(),
  script: z.string().min(1).optional(),
  expected: z.unknown().optional(),
  tolerance: z.number().min(0).optional(),
  raises: z.string().min(1).optional(),
  mocks: z.record(z.string(), mock).optional(),
  calls: z.array(optionsObject({ tool: z.string(), input: fields.optional() })).optional(),
})
  .refine(
    ({ expected, raises, calls, script }) => expected !== undefined || raises || calls || script,
    'it checks nothing; give `expected`, `raises` or `calls`',
  )
  .refine(
    ({ expected, raises }) => expected === undefined || !raises,
    'give `expected` or `raises`, not both',
  )
  .refine(
    ({ script, input, literals, expected, raises }) =>
      !script ||
      (Object.keys({ ...input, ...literals }).length === 0 && expected === undefined && !raises),
    'a `script` takes the place of `input`, `expected` and `raises`',
  )
  .refine(isData, 'it holds something that is no data');

/** Checks a list of them. */
export const testCases = z.array(testCase, 'expected a list of cases').max(MAX_CASES);

/** The cases in order, each once. */
export function distinctCases(cases: readonly TestCase[]): TestCase[] {
  return [...new Map(cases.map((each) => [keyOf(each), each])).values()];
}

/** The same for two cases that are the same. */
export function keyOf(given: TestCase): string {
  return JSON.stringify(encodeValue(given));
}

function isData(value: unknown): boolean {
  try {
    encodeValue(value, 4);
    return true;
  } catch {
    return false;
  }
}
