/**
 * `npm run soak [-- PART… --seed N]`: thousands of seeded cells, each checked against a model of
 * its kernel. It fails on a wrong result, a hang, a leaked process or descriptor, or memory that
 * grows. The parts are `native`, `wasm` and `limits`. It needs Linux.
 */
import assert from 'node:assert/strict';
import { parseArgs } from 'node:util';
import { timeRefusals } from './soak/refusals.js';
import { soak } from './soak/soak-backend.js';

const { values, positionals } = parseArgs({
  options: { seed: { type: 'string', default: '1' } },
  allowPositionals: true,
});
const { seed } = values;

const parts = new Map([
  ['native', () => soak({ backend: 'native', kernels: 500, cellsEach: 20, atOnce: 4, seed })],
  ['wasm', () => soak({ backend: 'wasm', kernels: 20, cellsEach: 50, atOnce: 2, seed })],
  ['limits', timeRefusals],
]);

for (const name of positionals.length > 0 ? positionals : parts.keys()) {
  const run = parts.get(name);
  assert(run, `"${name}" is no part of the soak. Name any of: ${[...parts.keys()].join(', ')}`);
  await run();
}
