/** A better version from a tool's record: what the model is shown, and what it has to beat. */
import { clip } from '../core/text.js';
import type { PythonTool } from '../tools/tool.js';
import type { Called } from './call-tool.js';
import type { ToolMaking } from './options.js';
import type { Candidate } from './pipeline.js';
import { type Problem, refusalOf, type ToolReport } from './report.js';
import { type Bench, openBench } from './tester/bench.js';
import { matches } from './tester/compare.js';
import { describeCase } from './tester/run-tests.js';
import { MIN_SAVED_MS, MIN_SPEEDUP, race } from './tester/side-by-side.js';
import { showCase, type TestCase } from './tester/test-case.js';
import type { ToolJob } from './write-tool.js';

const MAX_FAILURES_SHOWN = 8;
const MAX_LINES_SHOWN = 8;
const MAX_TRACEBACK_CHARS = 1500;
const MAX_TIMED = 3;
const NO_FILE = 'FileNotFoundError';

/** How the active version does now, on its recorded calls and its cases. */
interface Standing {
  failures: { call: TestCase; traceback: string }[];
  /** Recorded calls that give the same each time, each with that as `expected`. */
  settled: TestCase[];
  /** The calls and cases that take longest, the longest first. */
  slowest: { call: TestCase; ms: number }[];
  /** The time by line of the longest. */
  lines: Called['lines'];
}

/** The job for a model, or a refusal if there is nothing that it could do better. */
export async function planImprovement(
  making: ToolMaking,
  tool: PythonTool,
  { keepCases, signal }: { keepCases: boolean; signal: AbortSignal | undefined },
): Promise<Omit<ToolJob, 'agent'> | ToolReport> {
  const { name, version } = tool;
  const { tests: cases, hasOwnDescription } = making.folder.read(name, version);
  const recorded = making.folder.calls.of(name);
  const standing = await onBench(making, tool, signal, (bench) => study(bench, recorded, cases));
  if (standing.failures.length + standing.slowest.length === 0) {
    const message = `There is nothing to improve: ${name} fails no recorded call, and no call or case takes over ${MIN_SAVED_MS} ms.`;
    return { ...refusalOf('record', message), status: 'not-better', name, version };
  }

  const prove = (candidate: Candidate) =>
    onBench(making, candidate.tool, signal, (newer) =>
      onBench(making, tool, signal, (older) =>
        compare(standing, candidate, { older, newer, keepCases }),
      ),
    );
  return {
    name,
    request: `a better ${name}, with the same parameters.`,
    evidence: describe(standing, tool, cases),
    tests: [],
    amend: ({ tests, helperTests = [], origin }) => ({
      origin: { kind: 'improved', model: origin.model },
      description: hasOwnDescription ? tool.description : undefined,
      prove,
      // The model has seen the recorded calls, so its cases may hold their data.
      ...(!keepCases && { tests: [], helperTests: [...helperTests, ...tests] }),
    }),
  };
}

async function onBench<Result>(
  making: ToolMaking,
  tool: PythonTool,
  signal: AbortSignal | undefined,
  work: (bench: Bench) => Promise<Result>,
): Promise<Result> {
  const bench = await openBench(making, tool, signal);
  return work(bench).finally(bench.close);
}

/** A recorded call counts only for what it does now: it may be from an earlier version. */
async function study(bench: Bench, recorded: TestCase[], cases: TestCase[]): Promise<Standing> {
  const standing: Standing = { failures: [], settled: [], slowest: [], lines: [] };
  for (const each of [...recorded, ...cases]) {
    const { raises, ...call } = each;
    const { cell, outcome } = await bench.try(call);
    const isRecorded = recorded.includes(each);
    // The record lacks a file that the call had. To do without that file would mend nothing.
    if (outcome && 'raised' in outcome && outcome.name === NO_FILE && raises !== NO_FILE) continue;
    if (outcome && 'returned' in outcome) {
      if (outcome.ms > MIN_SAVED_MS) standing.slowest.push({ call, ms: outcome.ms });
      const isSteady = isRecorded && matches(resultOf(await bench.try(call)), outcome.returned);
      if (isSteady) standing.settled.push({ ...call, expected: outcome.returned });
    } else if (isRecorded && (outcome || cell.status !== 'error')) {
      standing.failures.push({ call, traceback: (outcome ?? cell.error)?.traceback ?? '' });
    }
  }

  standing.slowest = standing.slowest.sort((a, b) => b.ms - a.ms).slice(0, MAX_TIMED);
  const [longest] = standing.slowest;
  if (longest) standing.lines = (await bench.try(longest.call, { profile: true })).lines;
  return standing;
}

function describe(
  { failures, slowest, lines }: Standing,
  tool: PythonTool,
  cases: TestCase[],
): string {
  const source = tool.source.split('\n');
  const [longest] = slowest;
  const parts = [
    `It must still pass its ${cases.length} cases, which include:\n${cases.slice(-MAX_FAILURES_SHOWN).map(showCase).join('\n')}`,
    failures.length > 0 &&
      'These calls failed in use. Mend those that should have worked, so that they give the right result. Where the input is truly wrong, it should still raise.',
    ...failures
      .slice(0, MAX_FAILURES_SHOWN)
      .map(
        ({ call, traceback }) =>
          `${showCase(call)}\n${clip(traceback, MAX_TRACEBACK_CHARS).trimEnd()}`,
      ),
    longest &&
      [
        `${describeCase(tool.name, longest.call)} takes ${Math.round(longest.ms)} ms. Make it faster if you can, with the same results.`,
        ...lines
          .slice(0, MAX_LINES_SHOWN)
          .map(
            ({ line, timeMs }) =>
              `${timeMs.toFixed(1)} ms on line ${line}: ${source[line - 1]?.trim()}`,
          ),
      ].join('\n'),
  ];
  return parts.filter(Boolean).join('\n\n');
}

/** Gives why the candidate is no better, or notes on it how it is. */
async function compare(
  { failures, settled, slowest }: Standing,
  candidate: Candidate,
  { older, newer, keepCases }: { older: Bench; newer: Bench; keepCases: boolean },
): Promise<Problem[]> {
  const { name } = candidate.tool;
  const doubt = (message: string) => [{ rule: 'improvement', message }];
  for (const call of settled) {
    if (matches(resultOf(await newer.try(call)), call.expected)) continue;
    return doubt(`It changes what ${describeCase(name, call)} gives, which worked.`);
  }

  const mended: TestCase[] = [];
  for (const { call } of failures) {
    const expected = resultOf(await newer.try(call));
    // To swallow the error is not to mend it.
    const isEmpty = expected === null && !candidate.tool.signature.endsWith('-> None');
    if (expected !== undefined && !isEmpty) mended.push({ ...call, expected });
  }
  const counts = { failures: failures.length, mended: mended.length };
  if (mended.length > 0) {
    candidate.improvement = counts;
    if (keepCases)
      candidate.draft = { ...candidate.draft, tests: [...candidate.draft.tests, ...mended] };
    return [];
  }

  const unmended = failures.length > 0 ? 'It gives no result for any call that failed. ' : '';
  if (slowest.length === 0) return doubt(unmended.trim());
  const { speedup, isFaster } = await race(
    older,
    newer,
    slowest.map(({ call }) => call),
  );
  if (!isFaster) {
    return doubt(
      `${unmended}It is ${speedup.toFixed(2)} times as fast, and must be ${MIN_SPEEDUP}, saving ${MIN_SAVED_MS} ms or more.`,
    );
  }
  candidate.improvement = { ...counts, speedup };
  return [];
}

/** Undefined if it did not return. */
function resultOf({ outcome }: Called): unknown {
  return outcome && 'returned' in outcome ? outcome.returned : undefined;
}
