/** From code and cases to a registered version: validate, test, register. */
import { isRecord } from '../core/values.js';
import { toPythonName } from '../tools/syntax.js';
import type { PythonTool } from '../tools/tool.js';
import type { ToolMaking } from './options.js';
import { explaining } from './registry/folder.js';
import {
  hashOf,
  normaliseSource,
  problemWithName,
  type VersionRecord,
} from './registry/version.js';
import { runTests, type TestResult } from './tester/run-tests.js';
import { keyOf, MAX_CASES, type TestCase } from './tester/test-case.js';
import type { Facts, FunctionFacts } from './validator/facts.js';
import type { ValidatorFinding } from './validator/options.js';
import { validate, validateScript } from './validator/validate.js';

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

/** A tool that is not yet checked. */
export interface Draft {
  name?: string | undefined;
  code: string;
  tests: readonly TestCase[];
  /** Asserts on its other functions. They must pass, but are not kept, and prove nothing of it. */
  helperTests?: readonly TestCase[] | undefined;
  description?: string | undefined;
  replaceTests?: boolean | undefined;
  origin: VersionRecord['origin'];
}

/** A draft that has passed every check so far. */
export interface Candidate {
  draft: Draft;
  tool: PythonTool;
  warnings: ValidatorFinding[];
  /** Those that it must pass, by their keys. */
  cases: Map<string, TestCase>;
  /** By each case's key. */
  results: Map<string, TestResult>;
}

/** Validates a draft, and runs its cases and those of the active version. It changes nothing. */
export async function examine(
  making: ToolMaking,
  draft: Draft,
  signal?: AbortSignal,
): Promise<Candidate | ToolReport> {
  const source = normaliseSource(draft.code);
  const { findings, facts, entry } = await validate(making, source, draft.name);
  const name = draft.name ?? entry?.name;
  const warnings = findings.filter(({ severity }) => severity === 'warning');
  const hostNames = making.hostTools.map((each) => toPythonName(each.name));
  const errors: Problem[] = [
    ...(name === undefined ? [] : problemsWithName(making, name, draft)),
    ...findings.filter(({ severity }) => severity === 'error'),
    ...undefinedNames(facts, hostNames),
    ...(await problemsWithScripts(making, draft)),
  ];
  if (errors.length > 0 || !entry || !facts) {
    return { status: 'validation-failed', name, errors, warnings, tests: [] };
  }

  const tool: PythonTool = {
    kind: 'python',
    name: entry.name,
    version: 0,
    description: draft.description ?? entry.docstring,
    signature: entry.signature,
    input: inputOf(entry),
    uses: hostNames.filter((each) => facts.references.some((used) => used.name === each)),
    source,
  };
  const candidate: Candidate = { draft, tool, warnings, cases: new Map(), results: new Map() };
  const failures = await runCases(making, candidate, signal);
  if (failures.length === 0) {
    const helped = await runTests(making, tool, draft.helperTests ?? [], {
      signal,
      ofHelpers: true,
    });
    for (const { message } of helped.values())
      if (message) failures.push({ rule: 'test', message });
  }
  return failures.length > 0 ? reportOf(candidate, 'testing-failed', failures) : candidate;
}

/** Makes it the next version. If another got in first, it must pass that one's cases too. */
export async function register(
  making: ToolMaking,
  candidate: Candidate,
  signal?: AbortSignal,
): Promise<ToolReport> {
  const { folder } = making;
  const { tool, draft } = candidate;
  for (;;) {
    const version = explaining(folder.path, () => folder.numbering(tool.name).highest + 1);
    const errors = problemsWithName(making, tool.name, draft);
    if (errors.length > 0) return reportOf(candidate, 'validation-failed', errors);
    const failures = await runCases(making, candidate, signal);
    if (failures.length > 0) return reportOf(candidate, 'testing-failed', failures);

    const record = recordOf(candidate);
    if (explaining(folder.path, () => folder.addVersion(tool.name, version, tool.source, record))) {
      return { ...reportOf(candidate, 'registered'), version };
    }
  }
}

/** A report on a candidate, with the cases that it has been through. */
export function reportOf(
  { tool, warnings, cases, results }: Candidate,
  status: ToolReport['status'],
  errors: Problem[] = [],
): ToolReport {
  const tests = [...cases].flatMap(([key, each]) => {
    const result = results.get(key);
    return result ? [{ ...each, ...result }] : [];
  });
  return { status, name: tool.name, errors, warnings, tests };
}

/** A report on a draft that is refused unread. */
export function refusalOf(rule: string, message: string): ToolReport {
  return { status: 'validation-failed', errors: [{ rule, message }], warnings: [], tests: [] };
}

/** A report in a sentence or two. */
export function summarise({ status, name, version, errors, tests }: ToolReport): string {
  if (status !== 'registered') {
    return `No tool was registered: ${errors.map(({ message }) => message).join(' ')}`;
  }
  return `Registered ${name} as version ${version}. It passed ${tests.length} test case${tests.length === 1 ? '' : 's'}.`;
}

/** Whether a value from a journal is a report. */
export function isReport(value: unknown): value is ToolReport {
  return isRecord(value) && 'status' in value && Array.isArray(value.errors);
}

/** Runs the cases that the candidate has not yet been through. Gives what failed. */
async function runCases(making: ToolMaking, candidate: Candidate, signal?: AbortSignal) {
  const { draft, tool, results } = candidate;
  const inherits = !draft.replaceTests && making.folder.numbering(tool.name).versions.length > 0;
  const active = inherits ? making.folder.read(tool.name) : undefined;
  const all = [...(active?.tests ?? []), ...draft.tests];
  const cases = new Map(all.map((each) => [keyOf(each), each]));
  candidate.cases = cases;

  if (active?.edited) {
    const problem = `Version ${active.version} of ${tool.name} was edited by hand, so its cases may not be those that it passed.`;
    const advice = `Undo the edit, accept it with \`codewright tools test ${tool.name}\`, or replace its cases.`;
    return [{ rule: 'edited', message: `${problem} ${advice}` }];
  }
  if (cases.size === 0) return [{ rule: 'test', message: 'A tool needs at least one test case.' }];
  if (cases.size > MAX_CASES) {
    const message = `A tool may have ${MAX_CASES} test cases, with those it inherits.`;
    return [{ rule: 'test', message }];
  }

  const untried = [...cases].flatMap(([key, each]) => (results.has(key) ? [] : each));
  for (const [each, result] of await runTests(making, tool, untried, { signal })) {
    results.set(keyOf(each), result);
  }

  const inherited = new Set(active?.tests.map(keyOf));
  return [...cases.keys()].flatMap((key): Problem[] => {
    const { passed, message, line } = results.get(key) ?? {};
    const from = inherited.has(key) ? ` That case is from version ${active?.version}.` : '';
    return passed ? [] : [{ rule: 'test', message: `${message}${from}`, ...(line && { line }) }];
  });
}

function recordOf({ tool, draft, cases, results }: Candidate): VersionRecord {
  const { description, signature, input, uses, source } = tool;
  return {
    description,
    signature,
    input,
    uses,
    tests: [...cases.values()],
    results: [...cases.keys()].flatMap((key) => results.get(key) ?? []),
    ...(draft.description !== undefined && { hasOwnDescription: true }),
    origin: draft.origin,
    createdAt: new Date().toISOString(),
    hash: hashOf(source, [...cases.values()]),
  };
}

/** No case need reach such a name, and it would fail in use. */
function undefinedNames(facts: Facts | undefined, hostNames: string[]): Problem[] {
  const unknown = facts?.unknownNames.filter(({ name }) => !hostNames.includes(name)) ?? [];
  return unknown
    .filter((each) => each === unknown.find(({ name }) => name === each.name))
    .map(({ name, line }) => ({
      rule: 'undefined-name',
      line,
      message: `${name} is not defined. Define or import it, or if it is a host tool, add that to \`tools\`.`,
    }));
}

async function problemsWithScripts(making: ToolMaking, draft: Draft): Promise<Problem[]> {
  const problems: Problem[] = [];
  for (const { script } of [...draft.tests, ...(draft.helperTests ?? [])]) {
    for (const { rule, message } of script ? await validateScript(making, script) : []) {
      problems.push({ rule, message: `In a case: ${message}` });
    }
  }
  return problems;
}

function problemsWithName({ folder, hostTools }: ToolMaking, name: string, { origin }: Draft) {
  const isPredefined = () =>
    hostTools.some((each) => toPythonName(each.name) === name) ||
    (origin.kind !== 'predefined' && folder.isPredefined(name));
  const message =
    problemWithName(name) ??
    (isPredefined() && `${name} is a predefined tool. Choose another name.`);
  return message ? [{ rule: 'name', message }] : [];
}

function inputOf({ parameters }: FunctionFacts): Record<string, unknown> {
  return {
    type: 'object',
    properties: Object.fromEntries(parameters.map(({ name, schema }) => [name, schema])),
    required: parameters.filter(({ isRequired }) => isRequired).map(({ name }) => name),
  };
}
