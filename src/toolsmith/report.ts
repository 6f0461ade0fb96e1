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

/** What came of trying to register a tool. `passed` is only for a test of what is registered. */
export interface ToolReport {
  status: 'registered' | 'passed' | 'validation-failed' | 'testing-failed' | 'denied';
  name?: string;
  version?: number;
  errors: Problem[];
  warnings: ValidatorFinding[];
  /** Each case that was run, with how it went. */
  tests: (TestCase & TestResult)[];
}

/** A report in a sentence or two. */
export function summarise({ status, name, version, errors, tests }: ToolReport): string {
  if (status !== 'registered') {
    return `No tool was registered: ${errors.map(({ message }) => message).join(' ')}`;
  }
  return `Registered ${name} as version ${version}. It passed ${tests.length} test case${tests.length === 1 ? '' : 's'}.`;
}

/** Tells a report that was journalled from nothing. */
export function isReport(value: unknown): value is ToolReport {
  return isRecord(value) && 'status' in value && Array.isArray(value.errors);
}
