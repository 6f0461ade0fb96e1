import type { Sandbox } from '../../backends/sandbox.js';
import { clip, truncate } from '../../core/text.js';
import { isRecord } from '../../core/values.js';
import { toIdentifier, toLiteral } from '../../tools/syntax.js';
import type { PythonTool, Tool } from '../../tools/tool.js';
import { type Called, callTool } from '../call-tool.js';
import { matches } from './compare.js';
import type { TestCase } from './test-case.js';

/** How one case went. */
export interface TestResult {
  passed: boolean;
  /** Why not. */
  message?: string;
  /** In the tool's code, if it raised there. */
  line?: number;
  /** What it printed, cut to 2,000 characters. */
  output: string;
  durationMs: number;
}

/** Where cases are run. The host tools lend their names and schemas, and are never called. */
export interface Bench {
  sandbox: Sandbox;
  hostTools: readonly Tool[];
  timeoutMs: number;
  signal: AbortSignal | undefined;
}

type Call = { tool: string; input: unknown };

const MAX_OUTPUT_CHARS = 2000;
const MAX_VALUE_CHARS = 300;

const short = (value: unknown) => truncate(toLiteral(value), MAX_VALUE_CHARS);

/** Runs each case on a clean kernel. Only those `ofHelpers` may pass without calling the tool. */
export async function runTests(
  bench: Bench,
  tool: PythonTool,
  cases: readonly TestCase[],
  { ofHelpers = false } = {},
): Promise<TestResult[]> {
  const { sandbox, hostTools, timeoutMs, signal } = bench;
  if (cases.length === 0) return [];
  let current: { mocks: TestCase['mocks']; calls: Call[] } = { mocks: {}, calls: [] };

  const mocks = hostTools.map(
    ({ name, description, input }): Tool => ({
      name,
      description,
      input,
      execute: (given) => answerCall({ tool: toIdentifier(name), input: given }, current),
    }),
  );
  const kernel = await sandbox.open({ tools: [...mocks, tool], seed: 0, signal });
  try {
    const results: TestResult[] = [];
    for (const each of cases) {
      const misfit = misfitOf(each, tool, hostTools);
      if (misfit) {
        const message = `${describeCase(tool.name, each)} cannot be tried: ${misfit}.`;
        results.push({ passed: false, message, output: '', durationMs: 0 });
        continue;
      }

      if (results.length > 0) await kernel.reset();
      current = { mocks: each.mocks, calls: [] };
      const { input = {}, literals, script } = each;
      const call = { name: tool.name, input, literals, script };
      const { cell, outcome } = await callTool(kernel, call, { timeoutMs, signal });
      signal?.throwIfAborted();

      const failure = judge(each, { cell, outcome }, ofHelpers) ?? judgeCalls(each, current.calls);
      results.push({
        passed: !failure,
        ...(failure && {
          ...failure,
          message: `${describeCase(tool.name, each)} ${failure.message}`,
        }),
        output: clip(cell.stdout + cell.stderr, MAX_OUTPUT_CHARS),
        durationMs: Math.round(cell.durationMs * 10) / 10,
      });
    }
    return results;
  } finally {
    await kernel.close();
  }
}

function answerCall(
  call: Call,
  { mocks = {}, calls }: { mocks: TestCase['mocks']; calls: Call[] },
): unknown {
  const turn = calls.filter(({ tool }) => tool === call.tool).length;
  calls.push(call);
  const mock = Object.hasOwn(mocks, call.tool) ? mocks[call.tool] : undefined;
  if (!mock || 'returns' in mock) return mock?.returns;
  if ('raises' in mock) throw new Error(mock.raises);
  if (turn < mock.returnsInTurn.length) return mock.returnsInTurn[turn];
  throw new Error(`the mock of ${call.tool} has only ${turn} values`);
}

function judge(
  { expected, raises, tolerance, script }: TestCase,
  { cell, outcome: found }: Called,
  ofHelpers: boolean,
) {
  if (!found) return { message: `did not return: ${cell.error?.message ?? 'it exited'}.` };

  const wanted = raises
    ? `raise ${raises}`
    : expected === undefined
      ? 'return'
      : `give ${short(expected)}`;
  if ('raised' in found) {
    if (found.isLoaded && raises && found.raised.includes(raises)) return undefined;
    const line = [...found.traceback.matchAll(/File "<tool \w+>", line (\d+)/g)].at(-1)?.[1];
    const raised = `raised ${found.name}${found.message && ': '}${truncate(found.message, MAX_VALUE_CHARS)}.`;
    const advice = script ? '' : ` It should ${wanted}.`;
    const message = found.isLoaded ? raised + advice : `never ran, as loading its code ${raised}`;
    return { message, ...(line && { line: Number(line) }) };
  }
  if (script) return found.returned || ofHelpers ? undefined : { message: 'never ran the tool.' };
  const isRight =
    !raises && (expected === undefined || matches(found.returned, expected, tolerance));
  return isRight ? undefined : { message: `gave ${short(found.returned)}. It should ${wanted}.` };
}

function judgeCalls({ calls: wanted, tolerance }: TestCase, made: Call[]) {
  if (!wanted) return undefined;
  const fits = (index: number) => {
    const [want, got] = [wanted[index], made[index]];
    const given = isRecord(got?.input) ? got.input : {};
    const hasArguments = Object.entries(want?.input ?? {}).every(([key, value]) =>
      matches(given[key], value, tolerance),
    );
    return want && got && toIdentifier(want.tool) === got.tool && hasArguments;
  };

  const wrong = Array.from({ length: Math.max(wanted.length, made.length) }).findIndex(
    (_, index) => !fits(index),
  );
  if (wrong < 0) return undefined;
  const show = (call: Partial<Call> | undefined) =>
    call?.tool ? describeCall(call.tool, call.input) : 'nothing';
  return {
    message: `called ${show(made[wrong])} as call ${wrong + 1}. It should call ${show(wanted[wrong])}.`,
  };
}

/** A case's call, or the end of its script. */
export function describeCase(name: string, { input, literals, script }: TestCase): string {
  if (!script) return describeCall(name, input, literals);
  return `\`${script.length > MAX_VALUE_CHARS ? '…' : ''}${script.slice(-MAX_VALUE_CHARS)}\``;
}

/** A call as Python would write it. */
function describeCall(name: string, input: unknown, literals: TestCase['literals'] = {}): string {
  const given = [
    ...Object.entries(isRecord(input) ? input : {}).map(
      ([key, value]) => `${key}=${toLiteral(value)}`,
    ),
    ...Object.entries(literals).map(([key, text]) => `${key}=${text}`),
  ];
  return `${name}(${truncate(given.join(', '), MAX_VALUE_CHARS)})`;
}

/** Why a case would not test what it seems to: it names a parameter or a host tool wrongly. */
function misfitOf(
  { input: plain, literals, mocks = {}, script }: TestCase,
  tool: PythonTool,
  hostTools: readonly Tool[],
): string | undefined {
  const hostNames = hostTools.map(({ name }) => toIdentifier(name));
  const stray = Object.keys(mocks).find((name) => !hostNames.includes(name));
  if (stray !== undefined) {
    return `it mocks ${stray}, which is no host tool. There are: ${hostNames.join(', ') || 'none'}`;
  }
  if (script) return undefined;

  const input = { ...plain, ...literals };
  const { properties, required } = tool.input;
  const parameters = Object.keys(isRecord(properties) ? properties : {});
  const unknown = Object.keys(input).find((name) => !parameters.includes(name));
  if (unknown !== undefined) return `${tool.signature} has no parameter ${unknown}`;
  const missing = parameters.find(
    (name) =>
      Array.isArray(required) &&
      required.includes(name) &&
      !(Object.hasOwn(input, name) && input[name] !== undefined),
  );
  return missing && `${tool.signature} needs ${missing}`;
}
