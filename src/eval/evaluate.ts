import { setMaxListeners } from 'node:events';
import type { Sandbox } from '../backends/sandbox.js';
import { CodewrightError, type ErrorCode, messageOf } from '../core/errors.js';
import { clip } from '../core/text.js';
import { noUsage } from '../models/model.js';
import { toLiteral } from '../tools/syntax.js';
import { isRightAnswer } from './grade-answer.js';
import { checkTests, failureOf } from './grade-function.js';
import type { ResultsLog, TaskResult } from './results-log.js';
import { type Attempt, questionOf, type Solver } from './solvers.js';
import type { Task } from './task-set.js';

/** What {@link evaluate} works with. */
interface Evaluation {
  solver: Solver;
  log: ResultsLog;
  /** Where tests run. It is asked for only if a task has any. */
  grader(): Promise<Pick<Sandbox, 'open'>>;
  concurrency: number;
  signal: AbortSignal;
  onResult(result: TaskResult): void;
}

/** Failures that may be one task's own. Any other would meet every task. */
const OF_ONE_TASK: ErrorCode[] = [
  'model-failed',
  'model-unavailable',
  'sandbox-failed',
  'limit-exceeded',
  'invalid-value',
];
const MAX_ERRORS_IN_A_ROW = 5;
const MAX_VALUE_CHARS = 1000;
const MAX_TRANSCRIPT_ENTRY_CHARS = 10_000;

/** The tasks that the log has no verdict on: first the untried, then those that met an error. */
export function pendingOf(tasks: readonly Task[], log: ResultsLog): Task[] {
  const withOutcome = (outcome?: 'error') =>
    tasks.filter(({ key }) => log.results.get(key)?.outcome === outcome);
  return [...withOutcome(undefined), ...withOutcome('error')];
}

/**
 * Tries and grades the pending tasks, and logs each as it ends. After a failure that is not one
 * task's own, those under way finish, and then it is thrown.
 */
export async function evaluate(tasks: readonly Task[], evaluation: Evaluation): Promise<void> {
  const { log, concurrency, signal, onResult } = evaluation;
  const queue = pendingOf(tasks, log).reverse();
  let errorsInARow = 0;
  setMaxListeners(0, signal);

  async function work(): Promise<void> {
    for (let task = queue.pop(); task; task = queue.pop()) {
      const { key, line, id } = task;
      const { transcript, ...verdict } = await tryTask(task, evaluation).catch((error: unknown) =>
        excuse(task, error),
      );
      if (verdict.outcome !== 'error') errorsInARow = 0;
      const result = { key, line, id, ...verdict };
      log.add(result, transcript);
      onResult(result);
    }
  }

  function excuse(task: Task, error: unknown): Verdict {
    signal.throwIfAborted();
    const isOwn = error instanceof CodewrightError && OF_ONE_TASK.includes(error.code);
    // One that fails again says nothing of the others, and must not keep back the summary.
    if (!log.results.has(task.key)) errorsInARow += 1;
    if (!isOwn || errorsInARow >= MAX_ERRORS_IN_A_ROW) throw error;
    const nothing = { steps: 0, usage: noUsage(), durationMs: 0, transcript: [] };
    return { outcome: 'error', reason: messageOf(error), ...nothing };
  }

  const failures: unknown[] = [];
  const workers = Array.from({ length: Math.min(concurrency, queue.length) }, () =>
    work().catch((error: unknown) => {
      queue.length = 0;
      failures.push(error);
    }),
  );
  await Promise.all(workers);
  if (failures.length > 0) throw failures[0];
}

type Verdict = Omit<TaskResult, 'key' | 'line' | 'id'> & Pick<Attempt, 'transcript'>;

async function tryTask(task: Task, evaluation: Evaluation): Promise<Verdict> {
  const { solver, grader, signal } = evaluation;
  if ('tests' in task) await checkTests(task.tests, { sandbox: await grader(), signal });

  const startedAt = performance.now();
  const attempt = await solver(questionOf(task), signal);
  const durationMs = Math.round(performance.now() - startedAt);

  const { answer, gaveUp, steps, usage, transcript } = attempt;
  return {
    ...(await judge(task, attempt, evaluation)),
    answer: gaveUp ? undefined : shown(answer),
    expected: 'expected' in task ? shown(task.expected) : undefined,
    steps,
    usage,
    durationMs,
    transcript: transcript.map((entry) => clip(entry, MAX_TRANSCRIPT_ENTRY_CHARS)),
  };
}

async function judge(
  task: Task,
  attempt: Attempt,
  { grader, signal }: Evaluation,
): Promise<Pick<TaskResult, 'outcome' | 'reason'>> {
  if (attempt.gaveUp) return { outcome: 'unanswered', reason: attempt.gaveUp };
  if ('expected' in task) {
    return { outcome: isRightAnswer(attempt.answer, task.expected) ? 'right' : 'wrong' };
  }
  const reason = await failureOf(attempt, task.tests, { sandbox: await grader(), signal });
  return { outcome: reason ? 'wrong' : 'right', reason };
}

function shown(value: unknown): string {
  return clip(toLiteral(value), MAX_VALUE_CHARS);
}
