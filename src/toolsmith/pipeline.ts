/** From code and cases to a registered version: validate, test, register. */
import { CodewrightError } from '../core/errors.js';
import { toPythonName } from '../tools/syntax.js';
import type { PythonTool } from '../tools/tool.js';
import type { ToolMaking } from './options.js';
import { dependantsOf, type LoneTool, withNeeds } from './registry/dependencies.js';
import { explaining, unlessDamaged } from './registry/folder.js';
import {
  hashOf,
  normaliseSource,
  problemWithName,
  type VersionRecord,
} from './registry/version.js';
import type { Improvement, Problem, ToolReport } from './report.js';
import { packagesOf, whyUnusable } from './requirements.js';
import { runTests, type TestResult } from './tester/run-tests.js';
import { keyOf, MAX_CASES, MAX_CASES_BYTES, type TestCase } from './tester/test-case.js';
import type { Facts, FunctionFacts } from './validator/facts.js';
import type { ValidatorFinding } from './validator/options.js';
import { validate, validateScript } from './validator/validate.js';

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
  /** A last check, once all cases have passed. It may add to the candidate's draft. */
  prove?(candidate: Candidate): Promise<Problem[]>;
}

/** A draft that has passed every check so far. */
export interface Candidate {
  draft: Draft;
  /** What is recorded of it. */
  lone: LoneTool;
  /** What is run, with the saved tools that it calls. */
  tool: PythonTool;
  warnings: ValidatorFinding[];
  /** Those that it must pass, by their keys. */
  cases: Map<string, TestCase>;
  /** By each case's key. */
  results: Map<string, TestResult>;
  /** The versions of its dependants whose cases it has passed, as `name@1`. */
  served: Set<string>;
  improvement?: Improvement;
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
  const foreign = facts?.unknownNames.filter((each) => !hostNames.includes(each.name)) ?? [];
  const isSaved = (each: { name: string }) =>
    !problemWithName(each.name) && making.folder.find(each.name) !== undefined;
  const errors: Problem[] = [
    ...(name === undefined ? [] : problemsWithName(making, name, draft)),
    ...findings.filter(({ severity }) => severity === 'error'),
    ...undefinedNames(foreign.filter((each) => !isSaved(each))),
    ...(await problemsWithScripts(making, draft)),
  ];
  if (errors.length > 0 || !entry || !facts) {
    return { status: 'validation-failed', name, errors, warnings, tests: [] };
  }

  const lone: LoneTool = {
    kind: 'python',
    name: entry.name,
    version: 0,
    description: draft.description ?? entry.docstring,
    signature: entry.signature,
    input: inputOf(entry),
    uses: hostNames.filter((each) => facts.references.some((used) => used.name === each)),
    calls: [...new Set(foreign.map((each) => each.name))],
    source,
  };
  const tool = await equip(making, lone, facts);
  if (Array.isArray(tool))
    return { status: 'validation-failed', name, errors: tool, warnings, tests: [] };

  const untried = { cases: new Map(), results: new Map(), served: new Set<string>() };
  const candidate: Candidate = { draft, lone, tool, warnings, ...untried };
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

/** Like {@link examine}, for what is to be a new version. That must serve those that call it too. */
export async function examineNew(
  making: ToolMaking,
  draft: Draft,
  signal?: AbortSignal,
): Promise<Candidate | ToolReport> {
  const candidate = await examine(making, draft, signal);
  if ('status' in candidate) return candidate;
  const broken = await runDependants(making, candidate, signal);
  if (broken.length > 0) return reportOf(candidate, 'testing-failed', broken);
  const doubts = (await draft.prove?.(candidate)) ?? [];
  return doubts.length > 0 ? reportOf(candidate, 'not-better', doubts) : candidate;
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
    const failures = [
      ...(await runCases(making, candidate, signal)),
      ...(await runDependants(making, candidate, signal)),
    ];
    if (failures.length > 0) return reportOf(candidate, 'testing-failed', failures);

    const record = recordOf(candidate);
    if (explaining(folder.path, () => folder.addVersion(tool.name, version, tool.source, record))) {
      return { ...reportOf(candidate, 'registered'), version };
    }
  }
}

/** A report on a candidate, with the cases that it has been through. */
export function reportOf(
  { tool, warnings, cases, results, improvement }: Candidate,
  status: ToolReport['status'],
  errors: Problem[] = [],
): ToolReport {
  const tests = [...cases].flatMap(([key, each]) => {
    const result = results.get(key);
    return result ? [{ ...each, ...result }] : [];
  });
  return { status, name: tool.name, errors, warnings, tests, ...(improvement && { improvement }) };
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

  if ([...cases.keys()].reduce((sum, key) => sum + Buffer.byteLength(key), 0) > MAX_CASES_BYTES) {
    const message = `A tool's cases may be ${MAX_CASES_BYTES / 2 ** 20} MB in all, with their files and those it inherits. Use smaller samples.`;
    return [{ rule: 'size', message }];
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

/** Runs the cases of the tools that call it, as they would be with it. Gives what failed. */
async function runDependants(
  making: ToolMaking,
  { lone, served }: Candidate,
  signal?: AbortSignal,
) {
  const { folder, hostTools } = making;
  const find = (name: string) => (name === lone.name ? lone : folder.loadAlone(name));
  const problems: Problem[] = [];
  const report = (message: string) => problems.push({ rule: 'dependant', message });

  for (const name of dependantsOf(lone.name, folder.catalogue.tools)) {
    // One that is edited or damaged cannot be run now either.
    const caller = unlessDamaged(() => withNeeds(find(name), find));
    if (!caller || served.has(`${name}@${caller.version}`)) continue;
    const why = whyUnusable(caller, await making.sandbox(), hostTools);
    if (why) {
      report(`${name} calls it, so its cases must pass too. But ${name} ${why}.`);
      continue;
    }
    const { tests } = folder.read(name, caller.version);
    for (const { message } of (await runTests(making, caller, tests, { signal })).values()) {
      if (message) report(`It would break ${name}, which calls it: ${message}`);
    }
    served.add(`${name}@${caller.version}`);
  }
  return problems;
}

/** Gives it its packages and the saved tools that it calls, or says why they cannot be had. */
async function equip(
  making: ToolMaking,
  lone: LoneTool,
  facts: Facts,
): Promise<PythonTool | Problem[]> {
  try {
    lone.packages = await packagesOf(facts);
    const tool = withNeeds(lone, (name) => making.folder.loadAlone(name));
    const why = whyUnusable(tool, await making.sandbox(), making.hostTools);
    return why ? [{ rule: 'needs', message: `It ${why}. Add it there.` }] : tool;
  } catch (error) {
    if (error instanceof CodewrightError) return [{ rule: 'needs', message: error.message }];
    throw error;
  }
}

function recordOf({ lone, tool, draft, cases, results }: Candidate): VersionRecord {
  const { description, signature, input, uses, calls, packages, source } = lone;
  const needs = tool.needs?.filter(({ name }) => calls.includes(name)) ?? [];
  return {
    description,
    signature,
    input,
    uses,
    ...(needs.length > 0 && {
      needs: Object.fromEntries(needs.map(({ name, version }) => [name, version])),
    }),
    ...(packages?.length && { packages }),
    tests: [...cases.values()],
    results: [...cases.keys()].flatMap((key) => results.get(key) ?? []),
    ...(draft.description !== undefined && { hasOwnDescription: true }),
    origin: draft.origin,
    createdAt: new Date().toISOString(),
    hash: hashOf(source, [...cases.values()]),
  };
}

/** No case need reach such a name, and it would fail in use. */
function undefinedNames(unknown: Facts['unknownNames']): Problem[] {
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
  for (const { script, literals = {} } of [...draft.tests, ...(draft.helperTests ?? [])]) {
    const codes = [script ?? [], Object.values(literals).map((each) => each.trim())].flat();
    const findings = await Promise.all(codes.map((code) => validateScript(making, code)));
    for (const { rule, message } of findings.flat()) {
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
