import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openStore, workflow } from 'codewright';
import { compare, race } from './measure.js';

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchWorkflow() {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  const store = await openStore(join(folder, 'runs.db'));
  try {
    return [
      await perPhase('A phase in a chain of 1,000', { isChain: true }),
      await perPhase('A phase among 1,000 side by side', { isChain: false }),
      await perPhase('A phase in a chain of 1,000, with a store', { isChain: true, store }),
    ];
  } finally {
    await store.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

/**
 * @param {string} work
 * @param {{ isChain: boolean, store?: import('codewright').Store }} options
 */
async function perPhase(work, { isChain, store }) {
  /** @param {number} count */
  const timed = (count) => {
    const flow = flowOf(count, isChain);
    return async () => {
      const started = performance.now();
      const { results } = await flow.run({}, { store });
      const tookMs = performance.now() - started;
      if (results[`p${count}`] !== (isChain ? count : 1)) throw new Error('a wrong result');
      return tookMs / count;
    };
  };
  const { many, few } = await race(25, { many: timed(1000), few: timed(100) });
  return compare(work, many, ['of 100', few], { atMost: 1.5 });
}

/** Each phase adds one to the result of the phase that it follows. @param {number} count @param {boolean} isChain */
function flowOf(count, isChain) {
  let flow = Object(workflow({ name: 'bench' }));
  for (let number = 1; number <= count; number += 1) {
    /** @param {{ results: Record<string, number> }} context */
    const run = ({ results }) => (results[`p${number - 1}`] ?? 0) + 1;
    flow = flow.phase(`p${number}`, { run, ...(!isChain && { after: [] }) });
  }
  return flow;
}
