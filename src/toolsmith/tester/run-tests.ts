import { clip, truncate } from '../../core/text.js';
import { isRecord } from '../../core/values.js';
import { fieldsOf } from '../../tools/schema-shape.js';
import { toLiteral, toPythonName } from '../../tools/syntax.js';
import type { PythonTool, Tool } from '../../tools/tool.js';
import type { Called } from '../call-tool.js';
import { type BenchSettings, type Call, openBench } from './bench.js';
import { firstDifference, matches } from './compare.js';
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

const MAX_OUTPUT_CHARS = 2000;
const MAX_VALUE_CHARS = 300;

const short = (value: unknown) => truncate(toLiteral(value), MAX_VALUE_CHARS);

/** Runs each case on a clean kernel. Only those `ofHelpers` may pass without calling the tool. */
export async function runTests(
  settings: BenchSettings,
  tool: PythonTool,
  cases: readonly TestCase[],
  { signal, ofHelpers = false }: { signal: AbortSignal | undefined; ofHelpers?: boolean },
): Promise<Map<TestCase, TestResult>> {
  const results = new Map<TestCase, TestResult>();
  if (cases.length === 0) return results;

  const bench = await openBench(settings, tool, signal);

  async function tryCase(each: TestCase): Promise<TestResult> {
    const misfit = misfitOf(each, tool, settings.hostTools);
    if (misfit)
      return { passed: false, message: `cannot be tried: ${misfit}.`, output: '', durationMs: 0 };

    const tried = await bench.try(each);
    const { cell } = tried;
    const failure =
      judge(each, tried, ofHelpers) ?? judgeCalls(each, tried.calls) ?? judgeFiles(each, tried);
    const output = clip(cell.stdout + cell.stderr, MAX_OUTPUT_CHARS);
    return {
      passed: !failure,
      ...failure,
      output,
      durationMs: Math.round(cell.durationMs * 10) / 10,
    };
  }

  try {
    for (const each of cases) {
      const result = await tryCase(each);
      if (result.message) result.message = `${describeCase(tool.name, each)} ${result.message}`;
      results.set(each, result);
    }
    return results;
  } finally {
    await bench.close();
  }
}

function judge(each: TestCase, { cell, outcome: found }: Called, ofHelpers: boolean) {
  const { expected, raises, tolerance, script } = each;
  if (!found) return { message: `did not return: ${cell.error?.message ?? 'it exited'}.` };

  const toGive = expected === undefined ? 'return' : `give ${short(expected)}`;
  const wanted = raises ? `raise ${raises}` : toGive;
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
  if (isRight) return undefined;

  // The start of a table is all that is shown, and the fault may be further on.
  const isCut = !raises && toLiteral(expected).length > MAX_VALUE_CHARS;
  const at = isCut ? firstDifference(found.returned, expected, tolerance) : undefined;
  if (!at?.path) return { message: `gave ${short(found.returned)}. It should ${wanted}.` };
  const show = (value: unknown) => (value === undefined ? 'nothing' : short(value));
  return { message: `gave ${show(at.actual)} at ${at.path}. It should give ${show(at.expected)}.` };
}

function judgeFiles({ expectedFiles = {} }: TestCase, { files }: Called) {
  for (const [name, wanted] of Object.entries(expectedFiles)) {
    const found = Object.hasOwn(files, name) && files[name];
    if (!found) return { message: `left no file ${name}.` };
    if (wanted instanceof Uint8Array && !matches(found, wanted)) {
      return { message: `wrote other bytes in ${name} than it should.` };
    }
    if (typeof wanted !== 'string') continue;

    const [got = [], want = []] = [Buffer.from(found).toString(), wanted].map((text) =>
      text.split(/(?<=\n)/).map((line) => line.replace('\r\n', '\n')),
    );
    const at = [...got, ''].findIndex((line, index) => line !== (want[index] ?? ''));
    if (at < 0) continue;
    const [had, right] = [got, want].map((lines) => (lines[at] ? short(lines[at]) : 'nothing'));
    return { message: `wrote ${had} as line ${at + 1} of ${name}. It should write ${right}.` };
  }
  return undefined;
}

function judgeCalls({ calls: wanted, tolerance }: TestCase, made: Call[]) {
  if (!wanted) return undefined;
  const show = (call: Partial<Call> | undefined) =>
    call?.tool ? describeCall(call.tool, call.input) : 'nothing';

  for (let index = 0; index < Math.max(wanted.length, made.length); index += 1) {
    const [want, got] = [wanted[index], made[index]];
    const given = isRecord(got?.input) ? got.input : {};
    const hasArguments = Object.entries(want?.input ?? {}).every(([key, value]) =>
      matches(given[key], value, tolerance),
    );
    if (want && toPythonName(want.tool) === got?.tool && hasArguments) continue;
    return { message: `called ${show(got)} as call ${index + 1}. It should call ${show(want)}.` };
  }
  return undefined;
}

/** A case's call, or the end of its script. */
export function describeCase(name: string, { input, literals, script }: TestCase): string {
  if (!script) return describeCall(name, input, literals);
  return `\`${script.length > MAX_VALUE_CHARS ? '…' : ''}${script.slice(-MAX_VALUE_CHARS)}\``;
}

/** A call as Python would write it. */
function describeCall(name: string, input: unknown, literals: TestCase['literals'] = {}): string {
  const plain = Object.entries(isRecord(input) ? input : {});
  const given = [
    ...plain.map(([key, value]) => `${key}=${toLiteral(value)}`),
    ...Object.entries(literals).map(([key, text]) => `${key}=${text}`),
  ];
  return `${name}(${truncate(given.join(', '), MAX_VALUE_CHARS)})`;
}

/** Why a case would not test what it seems to: it names a parameter or a host tool wrongly. */
function misfitOf(each: TestCase, tool: PythonTool, hostTools: readonly Tool[]) {
  const { literals, mocks = {}, script } = each;
  const hostNames = hostTools.map(({ name }) => toPythonName(name));
  const stray = Object.keys(mocks).find((name) => !hostNames.includes(name));
  if (stray !== undefined) {
    return `it mocks ${stray}, which is no host tool. There are: ${hostNames.join(', ') || 'none'}`;
  }
  if (script) return undefined;

  const input = new Map(Object.entries({ ...each.input, ...literals }));
  const parameters = fieldsOf(tool.input, tool.input);
  const unknown = [...input.keys()].find((name) => !parameters.some(({ key }) => key === name));
  if (unknown !== undefined) return `${tool.signature} has no parameter ${unknown}`;
  const missing = parameters.find(({ key, required }) => required && input.get(key) === undefined);
  return missing && `${tool.signature} needs ${missing.key}`;
}
