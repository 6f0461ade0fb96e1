/** What a `native` kernel costs in time and memory: back to back, after idle, and against the floors. */
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSandbox, tool } from 'codewright';
import { z } from 'zod';
import { compareWithCpu, raceWithCpu } from './cpu-time.js';
import { compare, race, runChecked } from './measure.js';
import { openRunClose } from './native.js';
import { startRival } from './rivals.js';

/** @typedef {import('./measure.js').Row} Row */
/** @typedef {import('codewright').Sandbox} Sandbox */
/** @typedef {Record<'bare' | 'relay' | 'jupyter' | 'monty', Awaited<ReturnType<typeof startRival>>>} Rivals */

const BATCH = 40;
const CALLS = 200;
const KERNELS = 200;
const IDLE_MS = 50;
// Past the time at which a kernel gives back its spare.
const REST_MS = 31_000;

/** @returns {Promise<Row[]>} */
export async function benchLatency() {
  const sandbox = await createSandbox({ backend: 'native', limits: { memoryMb: 1500 } }).catch(
    (error) => console.log(`\n${error.message}`),
  );
  if (!sandbox) return [];
  const rivals = {
    bare: await startRival([]),
    relay: await startRival([], { isRelayed: true }),
    jupyter: await startRival(['ipykernel']),
    monty: await startRival(['pydantic-monty']),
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

/** @param {Rivals['bare']} rival @param {number} count */
const echoes = (rival, count) => async () => {
  for (let n = 0; n < count; n += 1) await rival.ask({ job: 'echo', n });
};

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function opening(sandbox, { bare, relay }) {
  const busy = await raceWithCpu(
    10,
    {
      ours: () => openRunClose(sandbox),
      floor: bare.job('floor open'),
      jail: bare.job('floor jail'),
    },
    { batch: BATCH, counted: 200 },
  );
  const idle = await raceWithCpu(
    31,
    {
      async ours() {
        await sleep(IDLE_MS);
        const started = performance.now();
        const kernel = await sandbox.open();
        await runChecked(kernel);
        const tookMs = performance.now() - started;
        await kernel.close();
        return tookMs;
      },
      python: afterIdle(bare.job('cpython start')),
    },
    { counted: 30 },
  );
  const { trips } = await race(31, { trips: afterIdle(echoes(relay, 2)) });

  const floor = '`fork` and `unshare`';
  const python = '`python3 -I -S -c pass`';
  return [
    ...compareWithCpu('Open, run a cell, close, back to back', busy.ours, [floor, busy.floor], {
      atMost: 1.5,
    }),
    compare("Floor: a jail's two forks and its mounts", busy.jail.ms, [floor, busy.floor.ms]),
    ...compareWithCpu('Open to first result, after idle', idle.ours, [python, idle.python], {
      atLeast: 10,
    }),
    compare('Floor: two echoes through a relay, after idle', trips, [python, idle.python.ms]),
  ];
}

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function cells(sandbox, { relay, jupyter, monty }) {
  const [empty, full] = [await sandbox.open(), await sandbox.open()];
  await runChecked(full, 'held = b"x" * 2**30\n2');
  const idle = await raceWithCpu(
    8,
    {
      empty: afterIdle(() => runChecked(empty)),
      full: afterIdle(() => runChecked(full)),
      monty: afterIdle(monty.job('monty cell')),
      jupyter: afterIdle(jupyter.job('ipykernel cell')),
    },
    { batch: 5, counted: 40 },
  );
  const { trip } = await race(31, { trip: afterIdle(echoes(relay, 1)) });
  await Promise.all([empty.close(), full.close()]);

  const work = 'A trivial cell, after idle';
  return [
    ...compareWithCpu(work, idle.empty, ['pydantic-monty', idle.monty], { atMost: 2 }),
    ...compareWithCpu(work, idle.empty, ['ipykernel', idle.jupyter], { atLeast: 15 }),
    compare('Floor: one echo through a relay, after idle', trip, ['ipykernel', idle.jupyter.ms]),
    ...compareWithCpu('The same cell with 1 GB held', idle.full, ['an empty kernel', idle.empty], {
      atMost: 1.25,
    }),
  ];
}

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function toolCalls(sandbox, { bare, relay }) {
  const input = z.object({ n: z.int() });
  const echo = tool({ name: 'echo', description: 'Gives n back.', input, execute: ({ n }) => n });
  const kernel = await sandbox.open({ tools: [echo] });
  const costs = await raceWithCpu(
    50,
    {
      ours: () => runChecked(kernel, `sum(echo(n) == n for n in range(${CALLS}))`, String(CALLS)),
      bare: echoes(bare, CALLS),
      relay: echoes(relay, CALLS),
    },
    { counted: 30 },
  );
  await kernel.close();

  /** @param {import('./cpu-time.js').Cost} cost */
  const ofOne = ({ ms, cpuMs }) => ({ ms: ms / CALLS, cpuMs: cpuMs / CALLS });
  const pipe = 'a JSON echo over a pipe';
  return [
    ...compareWithCpu('A tool call', ofOne(costs.ours), [pipe, ofOne(costs.bare)], { atMost: 1.5 }),
    compare('Floor: that echo through a relay', costs.relay.ms / CALLS, [
      pipe,
      costs.bare.ms / CALLS,
    ]),
  ];
}

/** @param {Sandbox} sandbox @param {Rivals} rivals @returns {Promise<Row[]>} */
async function memory(sandbox, { bare }) {
  const jail = Number(execFileSync('pgrep', ['-P', String(process.pid), 'bwrap']));
  const kernels = [];
  for (let count = 0; count < KERNELS; count += 1) {
    const kernel = await sandbox.open();
    await runChecked(kernel);
    kernels.push(kernel);
  }
  await sleep(IDLE_MS);
  const ready = eachOf(jail, 'An idle kernel, ready for its next cell');
  await sleep(REST_MS);
  const rested = eachOf(jail, 'An idle kernel, after 30 s');
  await Promise.all(kernels.map((kernel) => kernel.close()));

  await bare.ask({ job: 'floor kernels', count: KERNELS });
  await sleep(IDLE_MS);
  const floor = eachOf(Number(bare.pid), 'Floor: two forks of CPython that have run one line');
  const goal = { goal: 'at most 2.5 MB', met: Number.parseFloat(rested.ours) <= 2.5 };
  return [ready, { ...rested, ...goal }, floor];
}

/** The proportional set size under a process, for each kernel. @param {number} root @param {string} work */
function eachOf(root, work) {
  const rows = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => !line.includes('Z'))
    .map((line) => line.trim().split(/\s+/).map(Number));
  const found = [root];
  for (const each of found)
    found.push(...rows.flatMap(([pid = 0, parent]) => (parent === each ? [pid] : [])));

  const sizes = found.map((pid) =>
    Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1]),
  );
  const mb = sizes.reduce((sum, size) => sum + size) / 1024 / KERNELS;
  const ours = `${mb.toFixed(1)} MB in ${Math.round(found.length / KERNELS)} processes`;
  return { work, ours, against: '', ratio: '', goal: '' };
}
