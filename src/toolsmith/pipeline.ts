/** From code and cases to a registered version: validate, test, register. */
import { isRecord } from '../core/values.js';
import { toIdentifier } from '../tools/syntax.js';
import type { PythonTool } from '../tools/tool.js';
import type { ToolMaking } from './options.js';
import { explaining } from './registry/folder.js';
import {
  hashOf,
  normaliseSource,
  problemWithName,
  type ToolOrigin,
  type VersionRecord,
} from './registry/version.js';
import { runTests, type TestResult } from './tester/run-tests.js';
import { distinctCases, keyOf, MAX_CASES, type TestCase } from './tester/test-case.js';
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
  /**
   * Asserts on its other functions. They must pass, but are not kept and prove nothing of the tool.
   */
  helperTests?: readonly TestCase[] | undefined;
  description?: string | undefined;
  replaceTests?: boolean | undefined;
  origin: ToolOrigin;
}

/** A draft that has passed every check so far. */
export interface Candidate {
  draft: Draft;
  tool: PythonTool;
  warnings: ValidatorFinding[];
  cases: TestCase[];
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
  const sandbox = await making.sandbox();
  const { findings, facts, entry } = await validate(
    sandbox,
    { ...draft, code: source },
    making.validator,
  );
  const name = draft.name ?? entry?.name;
  const warnings = findings.filter(({ severity }) => severity === 'warning');
  const hostNames = making.hostTools.map((each) => toIdentifier(each.name));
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
  const candidate: Candidate = { draft, tool, warnings, cases: [], results: new Map() };
  for (const check of [runCases, runHelperCases]) {
    const failures = await check(making, candidate, signal);
    if (failures.length > 0) return reportOf(candidate, 'testing-failed', failures);
  }
  return candidate;
}

/** Makes it the next version. If another got in first, it must pass that one's cases too. */
export async function register(
  making: ToolMaking,
  candidate: Candidate,
  signal?: AbortSignal,
): Promise<ToolReport> {
  const { folder } = making.catalogue;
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
  const tests = cases.flatMap((each) => {
    const result = results.get(keyOf(each));
    return result ? [{ ...each, ...result }] : [];
  });
  return { status, name: tool.name, errors, warnings, tests };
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
async function runCases(
  making: ToolMaking,
  candidate: Candidate,
  signal?: AbortSignal,
): Promise<Problem[]> {
  const { draft, tool, results } = candidate;
  const { catalogue, hostTools, timeoutMs } = making;
  const inherits = !draft.replaceTests && catalogue.folder.activeVersion(tool.name) !== undefined;
  const active = inherits ? catalogue.read(tool.name) : undefined;
  const cases = distinctCases([...(active?.tests ?? []), ...draft.tests]);
  candidate.cases = cases;

  if (active?.edited) {
    const problem = `Version ${active.version} of ${tool.name} was edited by hand, so its cases may not be those that it passed.`;
    const advice = `Undo the edit, accept it with \`codewright tools test ${tool.name}\`, or replace its cases.`;
    return [{ rule: 'edited', message: `${problem} ${advice}` }];
  }
  if (cases.length === 0)
    return [{ rule: 'test', message: 'A tool needs at least one test case.' }];
  if (cases.length > MAX_CASES) {
    const message = `A tool may have ${MAX_CASES} test cases, with those it inherits.`;
    return [{ rule: 'test', message }];
  }

  const untried = cases.filter((each) => !results.has(keyOf(each)));
  const bench = { sandbox: await making.sandbox(), hostTools, timeoutMs, signal };
  const outcomes = await runTests(bench, tool, untried);
  for (const [index, each] of untried.entries()) {
    if (outcomes[index]) results.set(keyOf(each), outcomes[index]);
  }

  const inherited = new Set(active?.tests.map(keyOf));
  return cases.flatMap((each) => {
    const { passed, message, line } = results.get(keyOf(each)) ?? {};
    const from = inherited.has(keyOf(each)) ? ` That case is from version ${active?.version}.` : '';
    return passed ? [] : [{ rule: 'test', message: `${message}${from}`, ...(line && { line }) }];
  });
}

async function runHelperCases(
  making: ToolMaking,
  { tool, draft }: Candidate,
  signal?: AbortSignal,
): Promise<Problem[]> {
  const { hostTools, timeoutMs } = making;
  const bench = { sandbox: await making.sandbox(), hostTools, timeoutMs, signal };
  const results = await runTests(bench, tool, draft.helperTests ?? [], { ofHelpers: true });
  return results.flatMap(({ message }) => (message ? { rule: 'test', message } : []));
}

function recordOf({ tool, draft, cases, results }: Candidate): VersionRecord {
  const { description, signature, input, uses, source } = tool;
  return {
    description,
    signature,
    input,
    uses,
    tests: cases,
    results: cases.flatMap((each) => results.get(keyOf(each)) ?? []),
    ...(draft.description !== undefined && { hasOwnDescription: true }),
    origin: draft.origin,
    createdAt: new Date().toISOString(),
    hash: hashOf(source, cases),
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
    if (!script) continue;
    const findings = await validateScript(await making.sandbox(), script, making.validator);
    problems.push(
      ...findings.map(({ rule, message }) => ({ rule, message: `In a case: ${message}` })),
    );
  }
  return problems;
}

function problemsWithName(
  { catalogue, hostTools }: ToolMaking,
  name: string,
  { origin }: Draft,
): Problem[] {
  const isPredefined = () =>
    hostTools.some((each) => toIdentifier(each.name) === name) ||
    (origin.kind !== 'predefined' && catalogue.isPredefined(name));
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
