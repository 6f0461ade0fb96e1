/**
 * `npm run soak [-- PART… --seed N --times N]`: thousands of seeded cells, each checked against a model of
 * its kernel. It fails on a wrong result, a hang, a leaked process or descriptor, or memory that
 * grows. The parts are `namespaces`, `landlock`, `wasm` and `limits`. It needs Linux.
 */
import assert from 'node:assert/strict';
import { parseArgs } from 'node:util';
import { timeRefusals } from './soak/refusals.js';
import { soak } from './soak/soak-backend.js';

const { values, positionals } = parseArgs({
  options: { seed: { type: 'string', default: '1' }, times: { type: 'string', default: '5' } },
  allowPositionals: true,
});
const { seed } = values;
const times = Number(values.times);
assert(Number.isInteger(times) && times > 0, '--times must be a whole number above 0');

const both = { cellsEach: 20, conversations: 5 * times, seed };
const native = { ...both, kernels: 10 * times, turns: 6, atOnce: 4 };
const wasm = { ...both, kernels: 5 * times, turns: 4, atOnce: 2 };

const parts = new Map([
  ['namespaces', () => soak({ backend: 'namespaces', ...native })],
  ['landlock', () => soak({ backend: 'landlock', ...native })],
  ['wasm', () => soak({ backend: 'wasm', ...wasm })],
  ['limits', timeRefusals],
]);

for (const name of positionals.length > 0 ? positionals : parts.keys()) {
  const run = parts.get(name);
  assert(run, `"${name}" is no part of the soak. Name any of: ${[...parts.keys()].join(', ')}`);
  await run();
}
