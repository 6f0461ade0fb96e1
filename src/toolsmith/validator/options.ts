import * as z from 'zod';
import { callback, optionsObject } from '../../core/options.js';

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

/** A rule of your own: a pattern that no line of code may match, or a function. */
export type ValidatorRule = { name: string; severity?: ValidatorFinding['severity'] } & (
  | { pattern: RegExp | string; message: string }
  | { check(facts: CodeFacts): { message: string; line: number }[] }
);

/** What the validator refuses. A list replaces the default one, and `os` covers `os.path`. */
export interface ValidatorOptions {
  /** If given, only these may be imported, whether blocked or not. */
  allowedImports?: readonly string[];
  /** Default: os, sys, subprocess, socket, pickle and shelve. */
  blockedImports?: readonly string[];
  /**
   * Builtins, or dotted names. Default: exec, eval, compile, __import__, open, input, getattr,
   * setattr.
   */
  forbiddenCalls?: readonly string[];
  /** Whether the tool's function must have type hints. Default: true. */
  typeHints?: boolean;
  /** Whether it must have a docstring. Default: true. */
  docstring?: boolean;
  rules?: readonly ValidatorRule[];
}

const names = z.array(z.string().min(1));
const ruleHead = { name: z.string().min(1), severity: z.enum(['error', 'warning']).optional() };

/** Checks a rule that is plain data. */
export const patternRule = optionsObject({
  ...ruleHead,
  pattern: z.string().refine(isPattern, 'expected a regular expression'),
  message: z.string(),
});

/** Checks {@link ValidatorOptions}, and fills in the defaults. */
export const validatorOptions = optionsObject({
  allowedImports: names.optional(),
  blockedImports: names.default(['os', 'sys', 'subprocess', 'socket', 'pickle', 'shelve']),
  forbiddenCalls: names.default([
    'exec',
    'eval',
    'compile',
    '__import__',
    'open',
    'input',
    'getattr',
    'setattr',
  ]),
  typeHints: z.boolean().default(true),
  docstring: z.boolean().default(true),
  rules: z
    .array(
      z.union(
        [
          patternRule,
          patternRule.extend({ pattern: z.instanceof(RegExp) }),
          optionsObject({ ...ruleHead, check: callback }),
        ],
        'expected { name, pattern, message } or { name, check }',
      ),
    )
    .optional(),
});

/** {@link ValidatorOptions} with the defaults filled in. */
export type ValidatorSettings = Omit<z.infer<typeof validatorOptions>, 'rules'> &
  Pick<ValidatorOptions, 'rules'>;

function isPattern(text: string): boolean {
  try {
    return Boolean(new RegExp(text));
  } catch {
    return false;
  }
}
