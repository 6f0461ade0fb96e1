import * as z from 'zod';
import { optionsObject } from '../../core/options.js';
import { truncate } from '../../core/text.js';
import { encodeValue } from '../../core/values.js';
import { plainFileName } from '../../kernel/files.js';
import { toLiteral } from '../../tools/syntax.js';

/** The most cases that a version may have. */
export const MAX_CASES = 200;

/** The most that those may be, as JSON, with their files. */
export const MAX_CASES_BYTES = 8 * 2 ** 20;

const MAX_PART_CHARS = 2000;

const filesOf = <Content extends z.ZodType>(content: Content) =>
  z
    .record(z.string(), content)
    .refine(
      (files) => Object.keys(files).every((name) => plainFileName(name) === name),
      'expected a path inside the working folder for each, such as "data/sales.csv"',
    );
const content = z.union(
  [z.string(), z.instanceof(Uint8Array<ArrayBufferLike>)],
  'expected text or bytes',
);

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

const caseFields = optionsObject({
  /**
   * Its arguments, by name. They take the types that its hints name: `float`, `tuple`, `set`,
   * `dict[int, …]`, `Path`, and a `DataFrame` or `Series` from records or columns.
   */
  input: fields.default({}),
  /** More arguments, each as a Python expression, such as `'{1: 2.0}'` or `'datetime.date(2020, 1, 31)'`. */
  literals: z.record(z.string(), z.string()).optional(),
  /** In place of `input` and `expected`: Python that calls the tool, and asserts. */
  script: z.string().min(1).optional(),
  /** What it must return. */
  expected: z.unknown().optional(),
  /** What is in its working folder to begin with: text or bytes, by name. */
  files: filesOf(content).optional(),
  /** What it must leave there. `true` is any content. Line ends in text do not count. */
  expectedFiles: filesOf(z.union([content, z.literal(true)])).optional(),
  /** How far a number may be from the expected one. Default: a billionth, and none if whole. */
  tolerance: z.number().min(0).optional(),
  /** The name of an exception, or of one of its bases. */
  raises: z.string().min(1).optional(),
  /** By the host tools' Python names. One with no mock returns `None`. */
  mocks: z.record(z.string(), mock).optional(),
  /** All its calls to host tools, in order. Only the arguments that are given here are compared. */
  calls: z.array(optionsObject({ tool: z.string(), input: fields.optional() })).optional(),
});

/** Checks a call that was recorded, which is a case with no result, but for what it `raises`. */
export const recordedCall = caseFields
  .pick({ input: true, literals: true, files: true, mocks: true, raises: true })
  .strip();

const testCase = caseFields
  .refine(
    ({ expected, raises, calls, script, expectedFiles = {} }) =>
      expected !== undefined || raises || calls || script || Object.keys(expectedFiles).length > 0,
    'it checks nothing; give `expected`, `raises`, `calls` or `expectedFiles`',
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

/** One call of a tool, with at least one of `expected`, `raises`, `calls` and `expectedFiles`. Or a `script`. */
export interface TestCase extends z.input<typeof testCase> {}

/** Checks a list of them. */
export const testCases = z.array(testCase, 'expected a list of cases').max(MAX_CASES);

/** The same for two cases that are the same. */
export function keyOf(given: TestCase): string {
  return JSON.stringify(encodeValue(given));
}

/** As Python, for a person or a model to read. Long texts and lists are cut short. */
export function showCase(each: TestCase): string {
  const parts = Object.entries(each).map(
    ([key, value]) => `${toLiteral(key)}: ${truncate(toLiteral(value), MAX_PART_CHARS)}`,
  );
  return `{${parts.join(', ')}}`;
}

function isData(value: unknown): boolean {
  try {
    encodeValue(value, 4);
    return true;
  } catch {
    return false;
  }
}
