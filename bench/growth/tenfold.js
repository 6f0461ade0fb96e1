import { ms } from '../measure.js';

/** The ratio that a job allows. Each has room for noise and for caches, and none for a square. */
export const [FLAT, LINEAR] = [2, 15];
const [FEWEST_ROUNDS, ENOUGH_MS] = [3, 300];

/**
 * What is timed, the ratio that it may have, and the work. Work that gives a number has timed itself.
 * @template Subject
 * @typedef {[name: string, atMost: number, work: (subject: Subject) => Promise<unknown>]} Operation
 */

/**
 * Times each operation on a subject of the usual size, and on one of ten times that.
 * @template Subject
 * @param {string} title
 * @param {Subject} usual
 * @param {Subject} large
 * @param {Operation<Subject>[]} operations
 * @returns {Promise<import('../measure.js').Row[]>}
 */
export async function tenfold(title, usual, large, operations) {
  const rows = [];
  for (const [name, atMost, work] of operations) {
    const times = await shortest({ usual: () => work(usual), large: () => work(large) });
    const ratio = times.large / times.usual;
    rows.push({
      work: `${title}: ${name}`,
      ours: ms(times.large),
      against: `at a tenth: ${ms(times.usual)}`,
      ratio: `${ratio.toFixed(1)}×`,
      goal: `at most ${atMost}×`,
      met: ratio <= atMost,
    });
  }
  return rows;
}

/**
 * Each job's least time. A median would blame the longer job for being interrupted more often.
 * @param {Record<'usual' | 'large', () => Promise<unknown>>} jobs
 */
async function shortest(jobs) {
  const least = { usual: Infinity, large: Infinity };
  const end = performance.now() + ENOUGH_MS;
  for (
    let round = 0;
    round < FEWEST_ROUNDS || (round < 50 && performance.now() < end);
    round += 1
  ) {
    for (const size of /** @type {const} */ (['usual', 'large'])) {
      const started = performance.now();
      const own = await jobs[size]();
      least[size] = Math.min(
        least[size],
        typeof own === 'number' ? own : performance.now() - started,
      );
    }
  }
  return least;
}

/** For work that has to be made ready first. @param {() => Promise<unknown>} work */
export async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}
