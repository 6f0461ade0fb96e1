import { spawn } from 'node:child_process';
import { once } from 'node:events';

/**
 * One line of the report.
 * @typedef {{ work: string, ours: string, against: string, ratio: string, goal: string, met?: boolean }} Row
 */

/** @param {number[]} samples */
export function median(samples) {
  return samples.toSorted((a, b) => a - b)[samples.length >> 1] ?? Number.NaN;
}

/**
 * The median time of each job, in ms. They take turns, so a busy spell slows them all alike.
 * A job that returns a number has timed itself.
 * @template {string} Name
 * @param {number} rounds
 * @param {Record<Name, () => unknown>} jobs
 * @param {number} batch How often a job is done in a row, so that work which it leaves in the
 *   background falls on its own later samples.
 * @returns {Promise<Record<Name, number>>}
 */
export async function race(rounds, jobs, batch = 1) {
  const entries = Object.entries(jobs).map(([name, job]) => ({ name, job, samples: Array(0) }));
  for (let round = 0; round < rounds; round += 1) {
    for (const { job, samples } of entries.flatMap((entry) => Array(batch).fill(entry))) {
      const started = performance.now();
      const result = await job();
      samples.push(typeof result === 'number' ? result : performance.now() - started);
    }
  }
  return Object(Object.fromEntries(entries.map(({ name, samples }) => [name, median(samples)])));
}

/**
 * Milliseconds from starting a Node process until it prints 2.
 * @param {string} source
 */
export async function timeToFirstResult(source) {
  const started = performance.now();
  const child = spawn(process.execPath, ['--input-type=module', '--eval', source], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(child, 'close');
  const [printed] = await Promise.race([once(child.stdout, 'data'), closed]);
  const tookMs = performance.now() - started;
  await closed;
  if (String(printed).trim() !== '2') throw new Error(`expected 2, and got ${printed}`);
  return tookMs;
}

/**
 * Runs a cell, and fails unless it gives the value expected.
 * @param {{ run(code: string): Promise<{ value?: string | undefined }> }} kernel
 */
export async function runChecked(kernel, code = '1 + 1', expected = '2') {
  const cell = await kernel.run(code);
  if (cell.value !== expected) throw new Error(`${code} gave ${JSON.stringify(cell)}`);
}

/** @param {number} time */
export const ms = (time) => `${time >= 100 ? Math.round(time) : time.toPrecision(3)} ms`;

/**
 * A row for work that should be `atLeast` times faster than a rival, or at most `atMost` times slower.
 * @param {string} work
 * @param {number} oursMs
 * @param {[name: string, ms: number]} rival
 * @param {{ atLeast?: number, atMost?: number }} goal
 * @returns {Row}
 */
export function compare(work, oursMs, [name, rivalMs], { atLeast, atMost } = {}) {
  if (Number.isNaN(rivalMs))
    return { work, ours: ms(oursMs), against: `${name}: not installed`, ratio: '', goal: '' };
  const speedUp = rivalMs / oursMs;
  const times = (/** @type {number} */ ratio) =>
    `${ratio >= 100 ? Math.round(ratio) : ratio.toPrecision(3)}×`;
  const row = {
    work,
    ours: ms(oursMs),
    against: `${name}: ${ms(rivalMs)}`,
    ratio: speedUp >= 1 ? `${times(speedUp)} faster` : `${times(1 / speedUp)} slower`,
  };
  if (atLeast) return { ...row, goal: `at least ${atLeast}× faster`, met: speedUp >= atLeast };
  if (atMost) return { ...row, goal: `at most ${atMost}× slower`, met: 1 / speedUp <= atMost };
  return { ...row, goal: '' };
}

/** @param {string} title @param {Row[]} rows */
export function printTable(title, rows) {
  console.log(
    `\n### ${title}\n\n| work | ours | against | ratio | goal |\n| --- | --- | --- | --- | --- |`,
  );
  for (const { work, ours, against, ratio, goal, met } of rows) {
    const verdict = met === undefined ? goal : `${goal}: ${met ? 'met' : '**missed**'}`;
    console.log(`| ${work} | ${ours} | ${against} | ${ratio} | ${verdict} |`);
  }
}
