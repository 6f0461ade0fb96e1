/** Works one sandbox's kernels in batches, and weighs what is left after each. */
import assert from 'node:assert/strict';
import { median, ms } from '../measure.js';
import { Dice } from './dice.js';
import { inTime } from './in-time.js';
import { openPlaces } from './places.js';
import { printHead, printRow } from './table.js';
import { weigh } from './weigh.js';
import { workConversation } from './work-conversation.js';
import { workKernel } from './work-kernel.js';

const BATCHES = 5;
const STOP_EVERY = 20;
const MAX_HEAP_GROWTH_BYTES = 1e6;

/** @type {import('./cells.js').Stop[]} */
const STOPS = ['timeout', 'out-of-memory', 'crashed'];

/** @typedef {Awaited<ReturnType<typeof weigh>>} Weight */

/** @param {number} bytes */
const mb = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

/**
 * @param {object} options
 * @param {'namespaces' | 'landlock' | 'wasm'} options.backend
 * @param {number} options.kernels
 * @param {number} options.cellsEach
 * @param {number} options.conversations
 * @param {number} options.turns
 * @param {number} options.atOnce
 * @param {string} options.seed
 */
export async function soak({ backend, kernels, cellsEach, conversations, turns, atOnce, seed }) {
  console.log(
    `\n### ${kernels * cellsEach} cells over ${kernels} ${backend} kernels, and ${conversations * turns} turns, seed ${seed}`,
  );
  const started = performance.now();
  const plan = planStops(kernels * cellsEach, new Dice(seed));
  /** @type {Record<string, number[]>} */
  const times = {};
  /** @param {string} kind @param {number} tookMs */
  function onTime(kind, tookMs) {
    times[kind] ??= [];
    times[kind].push(tookMs);
  }
  const { placeOf, close } = await openPlaces(backend);

  /** @param {number} number */
  const work = (number) =>
    workKernel(placeOf(number), {
      name: `${backend} kernel ${number}`,
      dice: new Dice(`${seed} ${number}`),
      plan: plan.slice(number * cellsEach, (number + 1) * cellsEach),
      onTime,
    });
  let talked = 0;

  printHead(
    ...['kernels', 'heap', 'resident', 'descriptors'],
    ...['sandbox processes', 'their memory', 'their descriptors'],
  );
  const size = kernels / BATCHES;
  const weights = [];
  for (let from = 0; from < kernels; from += size) {
    const numbers = Array.from({ length: size }, (_, index) => from + index).values();
    const workers = Array.from({ length: atOnce }, async () => {
      for (const number of numbers) await work(number);
    });
    await Promise.all(workers);
    // One at a time, as they kill the sandboxes' processes and fill the host's disk.
    for (const end = talked + conversations / BATCHES; talked < end; talked += 1) {
      const name = `${backend} conversation ${talked}`;
      const dice = new Dice(`${seed} ${name}`);
      await workConversation(placeOf(talked), { name, dice, turns, onTime });
    }
    // Each sandbox then has all its standing processes again, whichever were killed.
    for (const number of [0, 1]) await (await placeOf(number).sandbox.open()).close();
    const weight = await weigh();
    printWeight(from + size, weight);
    weights.push(weight);
  }

  await inTime('closing the sandboxes', close());
  const closed = await weigh(weights.flatMap(({ pids }) => pids));
  printWeight('closed', closed);
  printTimes(times);
  console.log(`\nIt took ${((performance.now() - started) / 1000).toFixed(0)} s.`);
  checkWeights(weights);
  assert.deepEqual(closed.pids, [], 'processes outlive the sandbox');
}

/** One cell in each twenty is stopped, in each way by turns. @param {number} cells @param {Dice} dice */
function planStops(cells, dice) {
  return Array.from({ length: cells / STOP_EVERY }).flatMap((_, turn) => {
    const place = dice.below(STOP_EVERY);
    const stop = STOPS[turn % STOPS.length];
    return Array.from({ length: STOP_EVERY }, (_, index) => (index === place ? stop : undefined));
  });
}

/** @param {Weight[]} weights */
function checkWeights(weights) {
  // The first batches also pay for loading and compiling code.
  const [first, warm] = weights;
  const last = weights.at(-1);
  assert(first && warm && last);

  const growth = last.heapBytes - warm.heapBytes;
  console.log(`After the second batch, the heap grew by ${(growth / 1000).toFixed(0)} KB.`);
  assert(last.pids.length <= first.pids.length, 'processes leak');
  assert(last.descriptors <= first.descriptors, 'descriptors leak');
  assert(last.theirDescriptors <= first.theirDescriptors, "the sandbox's descriptors leak");
  assert(growth < MAX_HEAP_GROWTH_BYTES, 'memory grows');
  // It swings with what V8 and malloc have yet to hand back, so one sample is no baseline.
  const resident = Math.max(first.residentBytes, warm.residentBytes);
  assert(last.residentBytes < resident * 1.3, 'resident memory grows');
  assert(last.theirBytes <= warm.theirBytes * 1.2, "the sandbox's memory grows");
}

/** @param {number | string} label @param {Weight} weight */
function printWeight(label, { heapBytes, residentBytes, descriptors, pids, ...theirs }) {
  const own = [mb(heapBytes), mb(residentBytes), descriptors];
  printRow(label, ...own, pids.length, mb(theirs.theirBytes), theirs.theirDescriptors);
}

/** @param {Record<string, number[]>} times */
function printTimes(times) {
  printHead('work', 'count', 'median', 'slowest');
  for (const [kind, samples] of Object.entries(times).sort()) {
    const label = kind === 'timeout' ? 'timeout, past its limit' : kind;
    printRow(label, samples.length, ms(median(samples)), ms(Math.max(...samples)));
  }
}
