import type { TaskResult } from './results-log.js';

/** One measure, over the tasks that were graded. */
export type Spread = Record<'mean' | 'median' | 'max' | 'total', number>;

/** What an evaluation came to. */
export type Summary = ReturnType<typeof summarise>;

/** The normal distribution's 97.5th percentile. */
const Z = 1.959964;

/** Adds up the results. Tasks that met an error count in none of the figures. */
export function summarise(results: readonly TaskResult[]) {
  const count = (wanted: TaskResult['outcome']) =>
    results.filter(({ outcome }) => outcome === wanted).length;
  const graded = results.filter(({ outcome }) => outcome !== 'error');
  const right = count('right');

  return {
    right,
    wrong: count('wrong'),
    unanswered: count('unanswered'),
    errors: count('error'),
    /** From 0 to 1, as is its 95% Wilson interval. */
    accuracy: graded.length > 0 ? right / graded.length : null,
    interval: graded.length > 0 ? wilsonInterval(right, graded.length) : null,
    steps: spreadOf(graded.map(({ steps }) => steps)),
    inputTokens: spreadOf(graded.map(({ usage }) => usage.inputTokens)),
    outputTokens: spreadOf(graded.map(({ usage }) => usage.outputTokens)),
    durationMs: spreadOf(graded.map(({ durationMs }) => durationMs)),
  };
}

/** Unlike the normal approximation, it stays honest for few trials, and near 0 and 1. */
export function wilsonInterval(successes: number, trials: number): [number, number] {
  const centre = (successes + Z ** 2 / 2) / (trials + Z ** 2);
  const variance = (successes * (trials - successes)) / trials + Z ** 2 / 4;
  const reach = (Z * Math.sqrt(variance)) / (trials + Z ** 2);
  return [successes === 0 ? 0 : centre - reach, successes === trials ? 1 : centre + reach];
}

function spreadOf(values: number[]): Spread {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (index: number) => sorted[index] ?? 0;
  const middle = (sorted.length - 1) / 2;
  const total = sorted.reduce((sum, value) => sum + value, 0);
  return {
    mean: total / Math.max(sorted.length, 1),
    median: (at(Math.floor(middle)) + at(Math.ceil(middle))) / 2,
    max: at(sorted.length - 1),
    total,
  };
}
