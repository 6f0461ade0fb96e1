/** What a toolsmith says of its work. */
import { isRecord } from '../core/values.js';
import type { TestResult } from './tester/run-tests.js';
import type { TestCase } from './tester/test-case.js';
import type { ValidatorFinding } from './validator/options.js';

/** A reason for a refusal: a finding of the validator's, or a case that failed. */
export interface Problem {
  rule: string;
  message: string;
  line?: number;
}

/** What came of trying to register a tool. `passed` is for what was registered already. */
export interface ToolReport {
  status:
    | 'registered'
    | 'passed'
    | 'validation-failed'
    | 'testing-failed'
    | 'not-better'
    | 'denied';
  name?: string;
  version?: number;
  errors: Problem[];
  warnings: ValidatorFinding[];
  /** Each case that was run, with how it went. */
  tests: (TestCase & TestResult)[];
  /** For `improve`: how the new version is better. */
  improvement?: Improvement;
}

/** A new version against the one before it. */
export interface Improvement {
  /** How many recorded calls the old one fails. */
  failures: number;
  /** How many of those the new one does not. */
  mended: number;
  /** How many times as fast it is. Measured only if it mends none. */
  speedup?: number;
}

/** A report on a draft that is refused unread. */
export function refusalOf(rule: string, message: string): ToolReport {
  return { status: 'validation-failed', errors: [{ rule, message }], warnings: [], tests: [] };
}

/** A report in a sentence or two. */
export function summarise({
  status,
  name,
  version,
  errors,
  tests,
  improvement,
}: ToolReport): string {
  if (status !== 'registered') {
    return `No tool was registered: ${[...new Set(errors.map(({ message }) => message))].join(' ')}`;
  }
  const registered = `Registered ${name} as version ${version}. It passed ${tests.length} test case${tests.length === 1 ? '' : 's'}`;
  if (!improvement) return `${registered}.`;
  const { failures, mended, speedup } = improvement;
  return speedup
    ? `${registered}, and is ${speedup.toFixed(1)} times as fast.`
    : `${registered}, and mends ${mended} of ${failures} recorded failure${failures === 1 ? '' : 's'}.`;
}

/** Whether a value from a journal is a report. */
export function isReport(value: unknown): value is ToolReport {
  return isRecord(value) && 'status' in value && Array.isArray(value.errors);
}
