import * as z from 'zod';
import { callbackOf, listOf, optionsObject } from '../../core/options.js';

/** Something that a rule found. Only an `error` keeps a tool from being registered. */
export interface ValidatorFinding {
  rule: string;
  severity: 'error' | 'warning';
  message: string;
  line: number;
}

/** What a rule of your own is given. Lines count from 1. */
export interface CodeFacts {
  code: string;
  /** The code with its comments and strings blanked out. */
  bareCode: string;
  /** `from a import b` is `a.b`. */
  imports: { name: string; line: number }[];
  /** Uses of builtins, tools and imports, with aliases resolved: `np.load` is `numpy.load`. */
  references: { name: string; line: number; isCall: boolean }[];
  /** Those at the top level. */
  functions: { name: string; line: number; signature: string; docstring: string }[];
}

const names = listOf(z.string().min(1));

const namedRule = optionsObject({
  /** What its findings are reported under. */
  name: z.string().min(1),
  /** Only an `error` keeps a tool from being registered. Default: `error`. */
  severity: z.enum(['error', 'warning']).optional(),
});

const patternText = z.string().refine(isPattern, 'expected a regular expression');

const patternRule = namedRule.extend({
  /** A regular expression that no line of code may match, outside comments and strings. */
  pattern: z.union([patternText, z.instanceof(RegExp)]),
  /** What the writer of the code is told. */
  message: z.string(),
});

const functionRule = namedRule.extend({
  /** Gives what it finds wrong. */
  check: callbackOf<(facts: CodeFacts) => { message: string; line: number }[]>(),
});

const rule = z.union(
  [
    patternRule,
    // Not copied, so that `check` keeps its `this`, with any fields of its own.
    z.custom<z.input<typeof functionRule>>(
      (given) => functionRule.loose().safeParse(given).success,
    ),
  ],
  'expected { name, pattern, message } or { name, check }',
);

/** A rule of your own: a pattern that no line of code may match, or a function. */
export type ValidatorRule = z.input<typeof rule>;

/** What the validator refuses. A list replaces the default one. */
export const validatorOptions = optionsObject({
  /** If given, only these modules may be imported, whether blocked or not. */
  allowedImports: names.optional(),
  /** Modules that may not be imported. `os` covers `os.path`. */
  blockedImports: names.default(['os', 'sys', 'subprocess', 'socket', 'pickle', 'shelve']),
  /** Builtins and dotted names that may not be used. */
  forbiddenCalls: names.default([
    'exec',
    'eval',
    'compile',
    '__import__',
    'input',
    'getattr',
    'setattr',
  ]),
  /** Whether the tool's function must have type hints. */
  typeHints: z.boolean().default(true),
  /** Whether the tool's function must have a docstring. */
  docstring: z.boolean().default(true),
  /** Rules of your own, which are checked beside the others. */
  rules: listOf(rule).optional(),
});

/** The validator's options, with the defaults filled in. */
export type ValidatorSettings = z.output<typeof validatorOptions>;

function isPattern(text: string): boolean {
  try {
    return Boolean(new RegExp(text));
  } catch {
    return false;
  }
}
