/** Whether one version of a tool is faster than another, beyond doubt. */
import type { Bench } from './bench.js';
import type { TestCase } from './test-case.js';

/** How many times as fast counts as faster. Less is within the noise of a busy machine. */
export const MIN_SPEEDUP = 1.25;

/** A saving that is less than this is not worth a version. */
export const MIN_SAVED_MS = 1;

const ROUNDS = 5;

/**
 * Times the same calls on each, in turn, so that both have the same machine. Each call is on a
 * clean kernel, so a cache gains nothing. The best round and the middle one must both show it.
 */
export async function race(older: Bench, newer: Bench, calls: readonly TestCase[]) {
  const times = new Map([older, newer].map((bench) => [bench, [] as number[]]));
  for (let round = 0; round < ROUNDS; round += 1) {
    for (const bench of round % 2 ? [newer, older] : [older, newer]) {
      times.get(bench)?.push(await timeOf(bench, calls));
    }
  }

  const [before = [], after = []] = [...times.values()].map((each) => each.sort((a, b) => a - b));
  const pairs = [0, ROUNDS >> 1].map((at) => ({ was: before[at] ?? 0, is: after[at] ?? 0 }));
  const speedup = Math.min(...pairs.map(({ was, is }) => was / Math.max(is, 0.01)));
  const isFaster = speedup >= MIN_SPEEDUP && pairs.every(({ was, is }) => was - is >= MIN_SAVED_MS);
  return { speedup, isFaster };
}

async function timeOf(bench: Bench, calls: readonly TestCase[]): Promise<number> {
  let total = 0;
  for (const each of calls) {
    const { outcome } = await bench.try(each);
    total += outcome && 'ms' in outcome ? outcome.ms : Number.POSITIVE_INFINITY;
  }
  return total;
}
