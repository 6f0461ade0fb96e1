/** What is saved of a tool: its name, and the record of each version. */
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import { decodeValue, encodeValue } from '../../core/values.js';
import { isKeyword } from '../../tools/syntax.js';
import type { TestResult } from '../tester/run-tests.js';
import { type TestCase, testCases } from '../tester/test-case.js';

/** Checks a {@link VersionRecord}. */
export const versionRecord = z.object({
  description: z.string(),
  /** The description was given, and is not the docstring. */
  hasOwnDescription: z.boolean().optional(),
  signature: z.string(),
  /** Its parameters, as JSON Schema. */
  input: z.record(z.string(), z.unknown()),
  /** The host tools that it calls. */
  uses: z.array(z.string()),
  /** The saved tools that it calls, each with the version that it was tested with. */
  needs: z.record(z.string(), z.int()).optional(),
  /** What it needs installed: those that it imports, and any that it declares. */
  packages: z.array(z.string()).optional(),
  tests: testCases,
  results: z.array(z.object({ passed: z.boolean(), output: z.string(), durationMs: z.number() })),
  /** Where it came from. All but `predefined` count as generated. */
  origin: z.object({
    kind: z.enum(['model', 'kept', 'improved', 'imported', 'submitted', 'edited', 'predefined']),
    model: z.string().optional(),
    /** What the model was asked for. */
    request: z.string().optional(),
  }),
  /** As ISO text. */
  createdAt: z.string(),
  /** SHA-256 of its code and tests. */
  hash: z.string(),
});

/** All that is recorded of a version. None of it ever changes. */
export interface VersionRecord extends z.input<typeof versionRecord> {
  tests: TestCase[];
  results: TestResult[];
}

/** Code as it is kept and hashed, so that git and editors may change its line ends. */
export function normaliseSource(code: string): string {
  const text = code.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n');
  return text.endsWith('\n') ? text : `${text}\n`;
}

/** What a version's `hash` must be. */
export function hashOf(source: string, tests: TestCase[]): string {
  // Parsed, so that the order in which a case's keys were given does not count.
  const both = JSON.stringify([source, encodeValue(testCases.parse(tests))]);
  return createHash('sha256').update(both).digest('hex');
}

/** The text of `version.json`. */
export function formatRecord(given: VersionRecord): string {
  return `${JSON.stringify(encodeValue(given), null, 2)}\n`;
}

/** The reverse of {@link formatRecord}. Throws what is wrong with the text. */
export function parseRecord(text: string): VersionRecord {
  const parsed = versionRecord.safeParse(decodeValue(JSON.parse(text)));
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new Error(`${issue?.path.join('.')}: ${issue?.message}`);
}

// In lower case, as a name is a folder's too, and some file systems know no other.
const NAME = /^[a-z][a-z\d_]{0,63}$/;
// The kernel's own, and those that Windows keeps for devices.
const TAKEN =
  /^(final_answer|search_tools|create_tool|look_up_tools|hand_off_to_.*|con|prn|aux|nul|com\d|lpt\d)$/;

/** What is wrong with a name for a tool, if anything. */
export function problemWithName(name: unknown): string | undefined {
  if (typeof name !== 'string' || !NAME.test(name)) {
    return `${JSON.stringify(name)} is no name for a tool. Use up to 64 lower-case letters, digits and _, beginning with a letter.`;
  }
  const isTaken = TAKEN.test(name) || isKeyword(name);
  return isTaken ? `The name ${name} is reserved. Choose another.` : undefined;
}

/** Throws unless it is a name that can be in a path. */
export function checkName(name: string): string {
  const problem = problemWithName(name);
  if (problem) throw new CodewrightError('invalid-tool', problem);
  return name;
}
