/** From code and cases to a registered version: validate, test, register. */
import { toIdentifier } from '../tools/python-syntax.js';
import type { PythonTool } from '../tools/python-tool.js';
import { explaining } from './registry/explain-failure.js';
import { problemWithName } from './registry/tool-name.js';
import { hashOf, normaliseSource, type ToolOrigin } from './registry/version.js';
import type { Problem, ToolReport } from './report.js';
import { runTests, type TestResult } from './tester/run-tests.js';
import { distinctCases, keyOf, MAX_CASES, type TestCase } from './tester/test-case.js';
import type { Facts, FunctionFacts } from './validator/facts.js';
import type { ValidatorFinding } from './validator/options.js';
import { validate, validateScript } from './validator/validate.js';
import type { Workshop } from './workshop.js';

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

/** A draft that has passed, so far. */
export interface Candidate {
  draft: Draft;
  tool: PythonTool;
  warnings: ValidatorFinding[];
  cases: TestCase[];
  results: Map<string, TestResult>;
}

/** Validates a draft, and runs its cases and those of the active version. It changes nothing. */
export async function examine(
  workshop: Workshop,
  draft: Draft,
  signal?: AbortSignal,
): Promise<Candidate | ToolReport> {
  const source = normaliseSource(draft.code);
  const sandbox = await workshop.sandbox();
  const { findings, facts, entry } = await validate(
    sandbox,
    { ...draft, code: source },
    workshop.validator,
  );
  const name = draft.name ?? entry?.name;
  const warnings = findings.filter(({ severity }) => severity === 'warning');
  const hostNames = workshop.hostTools.map((each) => toIdentifier(each.name));
  const errors: Problem[] = [
    ...(name === undefined ? [] : problemsWithName(workshop, name, draft)),
    ...findings.filter(({ severity }) => severity === 'error'),
    ...undefinedNames(facts, hostNames),
    ...(await problemsWithScripts(workshop, draft)),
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
  return (
    (await test(workshop, candidate, signal)) ??
    (await testHelpers(workshop, candidate, signal)) ??
    candidate
  );
}

/** Makes it the next version. If another got in first, it must pass that one's cases too. */
export async function register(
  workshop: Workshop,
  candidate: Candidate,
  signal?: AbortSignal,
): Promise<ToolReport> {
  const { folder } = workshop.catalogue;
  const { tool, draft } = candidate;
  for (;;) {
    const version = explaining(folder.path, () => folder.shelf(tool.name).spent + 1);
    const errors = problemsWithName(workshop, tool.name, draft);
    if (errors.length > 0) return { ...reportOf(candidate, 'validation-failed'), errors };
    const failure = await test(workshop, candidate, signal);
    if (failure) return failure;

    const { description, signature, input, uses, source } = tool;
    const { cases: tests, results: byKey } = candidate;
    const results = tests.flatMap((each) => byKey.get(keyOf(each)) ?? []);
    const stamp = {
      ...(draft.description !== undefined && { hasOwnDescription: true }),
      origin: draft.origin,
      createdAt: new Date().toISOString(),
      hash: hashOf(source, tests),
    };
    const record = { description, signature, input, uses, tests, results, ...stamp };
    if (explaining(folder.path, () => folder.addVersion(tool.name, version, source, record))) {
      return { ...reportOf(candidate, 'registered'), version };
    }
  }
}

/** A report on a candidate, with no errors. */
export function reportOf(
  { tool, warnings, cases, results }: Candidate,
  status: ToolReport['status'],
): ToolReport {
  const tests = cases.flatMap((each) => {
    const result = results.get(keyOf(each));
    return result ? [{ ...each, ...result }] : [];
  });
  return { status, name: tool.name, errors: [], warnings, tests };
}

/** Runs the cases that the candidate has not yet been through. Gives a report if it fails. */
async function test(workshop: Workshop, candidate: Candidate, signal: AbortSignal | undefined) {
  const { draft, tool, results } = candidate;
  const { catalogue, hostTools, timeoutMs } = workshop;
  const inherits = !draft.replaceTests && catalogue.folder.shelf(tool.name).active !== undefined;
  const active = inherits ? catalogue.read(tool.name) : undefined;
  const cases = distinctCases([...(active?.tests ?? []), ...draft.tests]);
  candidate.cases = cases;

  const refuse = (errors: Problem[]) => ({ ...reportOf(candidate, 'testing-failed'), errors });
  if (active?.edited) {
    const problem = `Version ${active.version} of ${tool.name} was edited by hand, so its cases may not be those that it passed.`;
    const advice = `Undo the edit, accept it with \`codewright tools test ${tool.name}\`, or replace its cases.`;
    return refuse([{ rule: 'edited', message: `${problem} ${advice}` }]);
  }
  if (cases.length === 0) {
    return refuse([{ rule: 'test', message: 'A tool needs at least one test case.' }]);
  }
  if (cases.length > MAX_CASES) {
    return refuse([
      { rule: 'test', message: `A tool may have ${MAX_CASES} test cases, with those it inherits.` },
    ]);
  }

  const untried = cases.filter((each) => !results.has(keyOf(each)));
  const bench = { sandbox: await workshop.sandbox(), hostTools, timeoutMs, signal };
  const outcomes = await runTests(bench, tool, untried);
  for (const [index, each] of untried.entries()) {
    if (outcomes[index]) results.set(keyOf(each), outcomes[index]);
  }

  const inherited = new Set(active?.tests.map(keyOf));
  const errors = cases.flatMap((each) => {
    const { passed, message, line } = results.get(keyOf(each)) ?? {};
    const from = inherited.has(keyOf(each)) ? ` That case is from version ${active?.version}.` : '';
    return passed ? [] : [{ rule: 'test', message: `${message}${from}`, ...(line && { line }) }];
  });
  return errors.length > 0 ? refuse(errors) : undefined;
}

async function testHelpers(
  workshop: Workshop,
  candidate: Candidate,
  signal: AbortSignal | undefined,
) {
  const { hostTools, timeoutMs } = workshop;
  const { tool, draft } = candidate;
  const bench = { sandbox: await workshop.sandbox(), hostTools, timeoutMs, signal };
  const results = await runTests(bench, tool, draft.helperTests ?? [], { ofHelpers: true });
  const errors = results.flatMap(({ message }) => (message ? { rule: 'test', message } : []));
  return errors.length > 0 ? { ...reportOf(candidate, 'testing-failed'), errors } : undefined;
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

async function problemsWithScripts(workshop: Workshop, draft: Draft): Promise<Problem[]> {
  const problems: Problem[] = [];
  for (const { script } of [...draft.tests, ...(draft.helperTests ?? [])]) {
    if (!script) continue;
    const findings = await validateScript(await workshop.sandbox(), script, workshop.validator);
    problems.push(
      ...findings.map(({ rule, message }) => ({ rule, message: `In a case: ${message}` })),
    );
  }
  return problems;
}

function problemsWithName(
  { catalogue, hostTools }: Workshop,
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
