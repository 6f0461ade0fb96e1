import { randomUUID } from 'node:crypto';
import type { Sandbox } from '../backends/sandbox.js';
import { extractCode } from '../code/extract-code.js';
import { CodewrightError } from '../core/errors.js';
import { truncate } from '../core/text.js';
import { toLiteral } from '../tools/syntax.js';
import type { Attempt } from './solvers.js';
import type { FunctionTests } from './task-set.js';

const MAX_REASON_CHARS = 300;

/** Where tests run, and what stops them. */
interface Grader {
  sandbox: Pick<Sandbox, 'open'>;
  signal: AbortSignal;
}

/** Throws if no function could pass these tests here, so that a model is not blamed for it. */
export async function checkTests(tests: FunctionTests, grader: Grader): Promise<void> {
  const fault = await failureOfCall('check_tests', [tests.prompt, tests.source], grader);
  if (!fault) return;
  const advice = fault.startsWith('ModuleNotFoundError') ? 'Add it with --package' : 'Fix its line';
  throw new CodewrightError('invalid-value', `Its tests cannot run: ${fault}. ${advice}.`);
}

/** Runs the tests on what an attempt wrote, in a new kernel. Gives why it fails, if it does. */
export function failureOf(
  attempt: Pick<Attempt, 'answer' | 'cells'>,
  tests: FunctionTests,
  grader: Grader,
): Promise<string | undefined> {
  const sources = [...attempt.cells, ...codeIn(attempt.answer)];
  const given = [tests.prompt, sources, tests.entryPoint, tests.source];
  return failureOfCall('check_solution', given, grader);
}

async function failureOfCall(
  name: 'check_tests' | 'check_solution',
  given: unknown[],
  { sandbox, signal }: Grader,
): Promise<string | undefined> {
  // A solution can end the cell early and cleanly, so only reaching this answer counts as a pass.
  const proof = randomUUID();
  const cell = [
    `from codewright_guest.grading import ${name}`,
    `${name}(*${toLiteral(given)})`,
    `final_answer("${proof}")`,
  ];

  const kernel = await sandbox.open({ signal, sealed: true });
  try {
    const { answer, error, status } = await kernel.run(cell.join('\n'), { signal });
    signal.throwIfAborted();
    if (answer?.value === proof) return undefined;
    if (status === 'ok' || !error) return `It ended before the tests did (${status}).`;
    return truncate([error.name, error.message].filter(Boolean).join(': '), MAX_REASON_CHARS);
  } finally {
    await kernel.close();
  }
}

/** An answer may hold code: in a fence, or as it is. */
function codeIn(answer: unknown): string[] {
  if (typeof answer !== 'string') return [];
  const blocks = extractCode(answer).filter(({ language }) => language === 'python');
  return blocks.length > 0 ? blocks.map(({ code }) => code) : [answer];
}
