import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, createSandbox } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import { compare, race, runChecked, timeToFirstResult } from './measure.js';

const STOCK = `import { loadPyodide } from 'pyodide';
console.log((await loadPyodide()).runPython('1 + 1'));`;
const OURS = `import { createSandbox } from 'codewright';
const kernel = await (await createSandbox({ backend: 'wasm' })).open();
console.log((await kernel.run('1 + 1')).value);`;

const SUM = 'import numpy\nint(numpy.ones(2).sum())';

// The size that Pyodide's memory starts at.
const HEAP_BYTES = 30 * 2 ** 20;
const MODEL_MS = 1500;

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchWasm() {
  const sandbox = await createSandbox({ backend: 'wasm' });
  const kernel = await sandbox.open();
  const first = await race(5, {
    stock: () => timeToFirstResult(STOCK),
    ours: () => timeToFirstResult(OURS),
  });

  const [heap, copy] = [new Uint8Array(HEAP_BYTES).fill(1), new Uint8Array(HEAP_BYTES)];
  const warm = await race(200, {
    reset: () => kernel.reset().then(() => runChecked(kernel)),
    cell: () => runChecked(kernel),
    copy: () => copy.set(heap),
  });
  const residentMb = largestChildMb();
  await kernel.close();

  const reply = () => sleep(MODEL_MS, '<code>final_answer(1)</code>');
  const overlap = await race(5, {
    open: async () => (await sandbox.open()).close(),
    afterModel: async () => {
      const started = performance.now();
      await new Agent({ model: scriptedModel([reply]), sandbox }).run('Answer.');
      return performance.now() - started - MODEL_MS;
    },
  });

  const withNumpy = await createSandbox({ backend: 'wasm', packages: ['numpy'], onProgress() {} });
  await timeToOpen(withNumpy, SUM);
  const opening = await race(15, {
    bare: () => timeToOpen(sandbox, '1 + 1'),
    numpy: () => timeToOpen(withNumpy, SUM),
  });
  await withNumpy.close();
  await sandbox.close();

  /** @type {[string, number]} */
  const stock = ['stock `loadPyodide()`', first.stock];
  return [
    compare('First result in a new process', first.ours, stock, { atLeast: 4 }),
    compare('Open a kernel with numpy, and sum', opening.numpy, ['a bare kernel', opening.bare], {
      atMost: 1.5,
    }),
    compare('`reset` and a cell', warm.reset, stock, { atLeast: 100 }),
    compare('A trivial cell', warm.cell, ['copying a 30 MB heap', warm.copy], { atMost: 3 }),
    compare(
      "An agent run, less its model's time",
      overlap.afterModel,
      ['opening a kernel', overlap.open],
      { atLeast: 2 },
    ),
    {
      work: "The worker's resident memory",
      ours: `${residentMb} MB`,
      against: '',
      ratio: '',
      goal: 'under 250 MB',
      met: residentMb < 250,
    },
  ];
}

/**
 * Until a first cell has given 2, so that work which is only put off counts too.
 * @param {import('codewright').Sandbox} sandbox
 * @param {string} code
 */
async function timeToOpen(sandbox, code) {
  const started = performance.now();
  const kernel = await sandbox.open();
  await runChecked(kernel, code);
  const tookMs = performance.now() - started;
  await kernel.close();
  return tookMs;
}

function largestChildMb() {
  const table = execFileSync('ps', ['-A', '-o', 'ppid=,rss='], { encoding: 'utf8' });
  const rows = table
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+/).map(Number));
  const sizesKb = rows.flatMap(([parent, kb = 0]) => (parent === process.pid ? [kb] : []));
  return Math.round(Math.max(...sizesKb) / 1024);
}
