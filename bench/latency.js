/** What a `native` kernel costs in time and memory: back to back, after idle, and against the floors. */
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSandbox, tool } from 'codewright';
import { z } from 'zod';
import { compareWithCpu, raceWithCpu } from './cpu-time.js';
import { startLeastKernels } from './least-kernel.js';
import { compare, race, runChecked } from './measure.js';
import { startRival } from './rivals.js';
import { treeMemory } from './tree-memory.js';

/** @typedef {import('./measure.js').Row} Row */
/** @typedef {import('./cpu-time.js').Cost} Cost */
/** @typedef {import('codewright').Sandbox} Sandbox */
/** @typedef {Awaited<ReturnType<typeof startRival>>} Rival */
/** @typedef {Awaited<ReturnType<typeof startLeastKernels>>} Least */
/** @typedef {Record<'bare' | 'jupyter' | 'monty', Rival> & Record<'floor' | 'lowest' | 'unrehearsed', Least>} Rivals */
/** @typedef {Parameters<typeof runChecked>[0] & { close(): Promise<unknown> }} Kernel */

const BATCH = 40;
const CALLS = 200;
const KERNELS = 200;
const IDLE_MS = 50;
// By then each supervisor has looked at what its kernel uses.
const LOOK_MS = 3000;
// Past the time at which a kernel gives back its spare.
const REST_MS = 31_000;

/** @returns {Promise<Row[]>} */
export async function benchLatency() {
  const sandbox = await createSandbox({ backend: 'native', limits: { memoryMb: 1500 } }).catch(
    (error) => console.log(`\n${error.message}`),
  );
  if (sandbox?.jail !== 'namespaces') {
    await sandbox?.close();
    return [];
  }
  const rivals = {
    bare: await startRival([]),
    jupyter: await startRival(['ipykernel']),
    monty: await startRival(['pydantic-monty']),
    floor: await startLeastKernels('duties', 'rehearse'),
    lowest: await startLeastKernels('rehearse'),
    unrehearsed: await startLeastKernels('duties'),
  };
  const rows = [];
  for (const part of [opening, cells, toolCalls, memory])
    rows.push(...(await part(sandbox, rivals)));
  await Promise.all([sandbox, ...Object.values(rivals)].map((each) => each.close()));
  return rows;
}

/** The same job, timed from the end of a pause. @param {() => unknown} job */
const afterIdle = (job) => async () => {
  await sleep(IDLE_MS);
  return (await race(1, { job })).job;
};

/** Opens, runs and closes. Gives the time until the result. @param {() => Promise<Kernel>} open */
async function firstResult(open) {
  const started = performance.now();
  const kernel = await open();
  await runChecked(kernel);
  const tookMs = performance.now() - started;
  await kernel.close();
  return tookMs;
}

/**
 * A row with its CPU time and its two floors.
 * @param {string} work
 * @param {Record<'ours' | 'floor' | 'lowest', Cost>} costs
 * @param {[name: string, cost: Cost]} rival
 * @param {Parameters<typeof compare>[3]} goal
 */
function withFloors(work, { ours, floor, lowest }, [name, rival], goal) {
  return [
    ...compareWithCpu(work, ours, [name, rival], goal),
    compare('Its floor', floor.ms, [name, rival.ms]),
    compare('That floor with no duties', lowest.ms, [name, rival.ms]),
  ];
}

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function opening(sandbox, { bare, floor, lowest }) {
  const busy = await raceWithCpu(
    10,
    {
      ours: async () => void (await firstResult(() => sandbox.open())),
      floor: async () => void (await firstResult(() => floor.open())),
      lowest: async () => void (await firstResult(() => lowest.open())),
      fork: bare.job('fork and unshare'),
    },
    { batch: BATCH, counted: 200 },
  );
  const idle = await raceWithCpu(
    8,
    {
      ours: afterIdle(() => firstResult(() => sandbox.open())),
      floor: afterIdle(() => firstResult(() => floor.open({ isBusy: false }))),
      lowest: afterIdle(() => firstResult(() => lowest.open({ isBusy: false }))),
      python: afterIdle(bare.job('cpython start')),
    },
    { batch: 5, counted: 30 },
  );

  const [fork, python] = ['`fork` and `unshare`', '`python3 -I -S -c pass`'];
  return [
    ...withFloors('Open, run a cell, close, back to back', busy, [fork, busy.fork], {
      atMost: 1.5,
    }),
    ...withFloors('Open to first result, after idle', idle, [python, idle.python], { atLeast: 10 }),
  ];
}

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function cells(sandbox, { jupyter, monty, ...least }) {
  const [empty, full] = [await sandbox.open(), await sandbox.open()];
  const [floor, lowest] = [await least.floor.open(), await least.lowest.open()];
  const cold = await least.unrehearsed.open();
  await runChecked(full, 'held = b"x" * 2**30\n2');
  const idle = await raceWithCpu(
    12,
    {
      ours: afterIdle(() => runChecked(empty)),
      full: afterIdle(() => runChecked(full)),
      floor: afterIdle(() => runChecked(floor)),
      lowest: afterIdle(() => runChecked(lowest)),
      cold: afterIdle(() => runChecked(cold)),
      monty: afterIdle(monty.job('monty cell')),
      jupyter: afterIdle(jupyter.job('ipykernel cell')),
    },
    { batch: 5, counted: 40 },
  );
  const busy = await raceWithCpu(
    6,
    { ours: () => runChecked(empty), full: () => runChecked(full) },
    { batch: BATCH, counted: 40 },
  );
  await Promise.all([empty, full, floor, lowest, cold].map((kernel) => kernel.close()));

  const work = 'A trivial cell, after idle';
  return [
    ...withFloors(work, idle, ['pydantic-monty', idle.monty], { atMost: 2 }),
    compare('The floor with duties and no rehearsal', idle.cold.ms, [
      'pydantic-monty',
      idle.monty.ms,
    ]),
    ...withFloors(work, idle, ['ipykernel', idle.jupyter], { atLeast: 15 }),
    ...compareWithCpu('The same cell with 1 GB held', idle.full, ['an empty kernel', idle.ours], {
      atMost: 1.25,
    }),
    ...compareWithCpu('With 1 GB held, back to back', busy.full, ['an empty kernel', busy.ours]),
  ];
}

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function toolCalls(sandbox, { bare, lowest }) {
  const input = z.object({ n: z.int() });
  const echo = tool({ name: 'echo', description: 'Gives n back.', input, execute: ({ n }) => n });
  const [kernel, floor] = [await sandbox.open({ tools: [echo] }), await lowest.open()];
  const code = `sum(echo(n) == n for n in range(${CALLS}))`;
  const costs = await raceWithCpu(
    50,
    {
      ours: () => runChecked(kernel, code, String(CALLS)),
      floor: () => runChecked(floor, code, String(CALLS)),
      async bare() {
        for (let n = 0; n < CALLS; n += 1) await bare.ask({ job: 'echo', n });
      },
    },
    { counted: 30 },
  );
  await Promise.all([kernel.close(), floor.close()]);

  /** @param {Cost} cost */
  const ofOne = ({ ms, cpuMs }) => ({ ms: ms / CALLS, cpuMs: cpuMs / CALLS });
  const pipe = 'a JSON echo over a pipe';
  return [
    ...compareWithCpu('A tool call', ofOne(costs.ours), [pipe, ofOne(costs.bare)], { atMost: 1.5 }),
    compare('Its floor, with no duties', costs.floor.ms / CALLS, [pipe, costs.bare.ms / CALLS]),
  ];
}

/** @param {Sandbox} sandbox @param {Rivals} rivals @returns {Promise<Row[]>} */
async function memory(sandbox, { floor, unrehearsed }) {
  const lowest = await startLeastKernels();
  const jail = Number(execFileSync('pgrep', ['-P', String(process.pid), 'bwrap']));
  const kernels = [];
  for (const source of [floor, unrehearsed, lowest, sandbox]) {
    for (let count = 0; count < KERNELS; count += 1) {
      const kernel = await source.open();
      await runChecked(kernel);
      kernels.push(kernel);
    }
  }
  await sleep(LOOK_MS);
  const ready = eachOf(jail, 'An idle kernel, ready for its next cell');
  const floors = [
    eachOf(floor.pid, 'Its floor'),
    eachOf(unrehearsed.pid, 'That floor with no rehearsal'),
    eachOf(lowest.pid, 'That floor with no duties either'),
  ];
  await sleep(REST_MS);
  const rested = eachOf(jail, 'The same kernel after 30 s');
  await Promise.all(kernels.map((kernel) => kernel.close()));
  await lowest.close();

  const goal = { goal: 'at most 2.5 MB', met: Number.parseFloat(ready.ours) <= 2.5 };
  return [{ ...ready, ...goal }, rested, ...floors];
}

/** The proportional set size under a process, for each kernel. @param {number} root @param {string} work */
function eachOf(root, work) {
  const { bytes, processes } = treeMemory(root);
  const mb = bytes / 2 ** 20 / KERNELS;
  const ours = `${mb.toFixed(1)} MB in ${Math.round(processes / KERNELS)} processes`;
  return { work, ours, against: '', ratio: '', goal: '' };
}
