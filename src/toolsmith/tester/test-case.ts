import * as z from 'zod';
import { optionsObject } from '../../core/options.js';
import { encodeValue } from '../../core/values.js';

/** The most cases that a version may have. */
export const MAX_CASES = 200;

const fields = z.record(
  z.string(),
  z.unknown(),
  'expected an object, with a key for each argument',
);

/** What a mocked host tool does: gives each value in turn, fails, or gives one each time. */
const mock = z.union(
  [
    z.strictObject({ returnsInTurn: z.array(z.unknown()) }),
    z.strictObject({ raises: z.string() }),
    z.strictObject({ returns: z.unknown() }),
  ],
  'expected { returns }, { returnsInTurn } or { raises }',
);

const testCase = optionsObject({
  /**
   * Its arguments, by name. They take the types that its hints name: `float`, `tuple`, `set`,
   * `dict[int, …]`.
   */
  input: fields.default({}),
  /** More arguments, each as a Python literal, such as `'{1: 2.0}'`. */
  literals: z.record(z.string(), z.string()).optional(),
  /** In place of `input` and `expected`: Python that calls the tool, and asserts. */
  script: z.string().min(1).optional(),
  /** What it must return. */
  expected: z.unknown().optional(),
  /** How far a number may be from the expected one. Default: a billionth, and none if whole. */
  tolerance: z.number().min(0).optional(),
  /** The name of an exception, or of one of its bases. */
  raises: z.string().min(1).optional(),
  /** By the host tools' Python names. One with no mock returns `None`. */
  mocks: z.record(z.string(), mock).optional(),
  /** All its calls to host tools, in order. Only the arguments that are given here are compared. */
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

/** One call of a tool, with at least one of `expected`, `raises` and `calls`. Or a `script`. */
export interface TestCase extends z.input<typeof testCase> {}

/** Checks a list of them. */
export const testCases = z.array(testCase, 'expected a list of cases').max(MAX_CASES);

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
