import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Agent, createSandbox } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import { compareWithCpu, cpuTime, raceWithCpu } from './cpu-time.js';
import { compare, race, runChecked, timeToFirstResult } from './measure.js';

const STOCK_NAME = 'stock `loadPyodide()`';
const STOCK = `import { loadPyodide } from 'pyodide';
console.log((await loadPyodide()).runPython('1 + 1'));`;
const STOCK_LOAD = `import { loadPyodide } from 'pyodide';
const started = performance.now();
await loadPyodide();
process.stdout.write(String(performance.now() - started));`;
const OURS = `import { createSandbox } from 'codewright';
const kernel = await (await createSandbox({ backend: 'wasm' })).open();
console.log((await kernel.run('1 + 1')).value);`;
// What comes before any of a kernel's own start: the library, a second Node, and Pyodide's code.
const COMPILE = `const path = require.resolve('pyodide/pyodide.asm.wasm');
new WebAssembly.Module(fs.readFileSync(path));
import('pyodide/pyodide.asm.mjs').then(() => console.log('2'));`;
const FLOOR = `import 'codewright';
import { spawnSync } from 'node:child_process';
spawnSync(process.execPath, ['--eval', ${JSON.stringify(COMPILE)}], { stdio: 'inherit' });`;

const SUM = 'import numpy\nint(numpy.ones(2).sum())';

// The size that Pyodide's memory starts at.
const HEAP_BYTES = 30 * 2 ** 20;
const MODEL_MS = 1500;
// Time for a spare worker to get ready.
const IDLE_MS = 700;
// A sandbox with a mount keeps no spare, so each of its kernels starts from nothing.
const NO_SPARE = { mounts: [fileURLToPath(import.meta.url)] };

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchWasm() {
  const sandbox = await createSandbox({ backend: 'wasm', ...NO_SPARE });
  const kernel = await sandbox.open();
  const first = await withoutCertificates(() =>
    raceWithCpu(7, {
      stock: () => timeToFirstResult(STOCK),
      ours: () => timeToFirstResult(OURS),
      floor: () => timeToFirstResult(FLOOR),
    }),
  );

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

  const withNumpy = await createSandbox({
    backend: 'wasm',
    packages: ['numpy'],
    ...NO_SPARE,
    onProgress() {},
  });
  await timeToOpen(withNumpy, SUM);
  const opening = await race(15, {
    bare: () => timeToOpen(sandbox, '1 + 1'),
    numpy: () => timeToOpen(withNumpy, SUM),
  });
  await withNumpy.close();
  const spareRows = await withSpare(sandbox, first.stock);
  await sandbox.close();

  /** @type {[string, number]} */
  const stock = [STOCK_NAME, first.stock.ms];
  return [
    ...compareWithCpu('First result in a new process', first.ours, [STOCK_NAME, first.stock], {
      atLeast: 4,
    }),
    compare("Its floor: the import, a second Node and Pyodide's code", first.floor.ms, stock),
    ...spareRows,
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
 * Where this variable is set, every Node reads those certificates as it starts.
 * @template Result
 * @param {() => Promise<Result>} work
 */
function withoutCertificates(work) {
  const { NODE_EXTRA_CA_CERTS } = process.env;
  delete process.env.NODE_EXTRA_CA_CERTS;
  return work().finally(() => {
    if (NODE_EXTRA_CA_CERTS) process.env.NODE_EXTRA_CA_CERTS = NODE_EXTRA_CA_CERTS;
  });
}

/**
 * Opening in a host that is running, after idle and back to back.
 * @param {import('codewright').Sandbox} noSpare
 * @param {import('./cpu-time.js').Cost} stock
 */
async function withSpare(noSpare, stock) {
  const sandbox = await createSandbox({ backend: 'wasm' });
  const use = () => timeToOpen(sandbox, '1 + 1');
  await use();

  const afterIdle = await race(7, {
    async load() {
      return Number(execFileSync(process.execPath, ['--input-type=module', '--eval', STOCK_LOAD]));
    },
    async open() {
      await sleep(IDLE_MS);
      const started = performance.now();
      const kernel = await sandbox.open();
      const tookMs = performance.now() - started;
      await kernel.close();
      await sleep(IDLE_MS);
      return tookMs;
    },
    result: () => use().finally(() => sleep(IDLE_MS)),
  });
  const cpuMs = await cpuTime(5, () => sleep(IDLE_MS).then(use), IDLE_MS);

  /** A mean, as a spare is ready for some and not for others. @param {() => unknown} job */
  async function backToBack(job, count = 10) {
    let totalMs = 0;
    const timed = async () => {
      totalMs += (await race(1, { job: async () => void (await job()) })).job;
    };
    const cpuMs = await cpuTime(count, timed, IDLE_MS);
    return { ms: totalMs / count, cpuMs };
  }
  const inARow = await backToBack(use);
  await sandbox.close();
  const cold = await backToBack(() => timeToOpen(noSpare, '1 + 1'));

  /** @type {[string, import('./cpu-time.js').Cost]} */
  const load = [`${STOCK_NAME} alone`, { ms: afterIdle.load, cpuMs: stock.cpuMs }];
  const goal = { atLeast: 100 };
  return [
    compare('Open a kernel, after idle', afterIdle.open, [load[0], afterIdle.load], goal),
    ...compareWithCpu('The same, to its first result', { ms: afterIdle.result, cpuMs }, load, goal),
    ...compareWithCpu('Open, run and close, back to back', inARow, ['with no spare', cold]),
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
