import { execFileSync } from 'node:child_process';
import { createSandbox } from 'codewright';
import { compare, race, runChecked } from './measure.js';
import { pythonWith, startRival } from './rivals.js';

/** @typedef {import('./measure.js').Row} Row */
/** @typedef {import('codewright').Sandbox} Sandbox */

const LOOP = 'total = 0\nfor n in range(4_000_000):\n    total += n * n % 7';
const BATCH = 40;
const PANDAS = 'import pandas\nint(pandas.DataFrame({"a": [1, 1]})["a"].sum())';
const CROWD = 'import os\nany(os.fork() == 0 for _ in range(127))\nwhile True: pass';
const IN_BOTH_JAILS = {
  'a trivial cell': '1 + 1',
  'starting Python': 'import subprocess\n2 + subprocess.call(["python", "-c", "import asyncio"])',
  'making, reading and removing 200 files': `import os
for name in map(str, range(200)): open(name, "w").close(), open(name).close(), os.remove(name)
2`,
};
const FIB = 'def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(22)';

/** @returns {Promise<Row[]>} */
export async function benchNative() {
  const sandbox = await createSandbox({ backend: 'native' }).catch((error) =>
    console.log(`\n${error.message}`),
  );
  if (!sandbox) return [];

  const [bare, jupyter, smolagents, monty] = [
    await startRival([]),
    await startRival(['ipykernel']),
    await startRival(['smolagents']),
    await startRival(['pydantic-monty']),
  ];
  const rivals = { bare, jupyter, smolagents, monty };
  const rows = [
    ...(await opening(sandbox, rivals)),
    await openingWithPandas(),
    ...(await jails()),
    ...(await cells(sandbox, rivals)),
    ...(await computing(sandbox, rivals)),
  ];
  await Promise.all([sandbox, ...Object.values(rivals)].map((each) => each.close()));
  return rows;
}

/** @typedef {Record<'bare' | 'jupyter' | 'smolagents' | 'monty', Awaited<ReturnType<typeof startRival>>>} Rivals */

/** @param {Sandbox} sandbox @param {string} [code] */
export async function openRunClose(sandbox, code) {
  const kernel = await sandbox.open();
  await runChecked(kernel, code);
  await kernel.close();
}

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function opening(sandbox, { bare, smolagents, monty }) {
  const work = 'Open a kernel, run a cell, close it';
  const jobs = {
    ours: () => openRunClose(sandbox),
    python: bare.job('cpython start'),
    smolagents: smolagents.job('smolagents open'),
    monty: monty.job('monty open'),
  };
  const times = await race(15, jobs, BATCH);
  return [
    compare(work, times.ours, ['`python3 -I -S -c pass`', times.python], { atLeast: 1 }),
    compare(work, times.ours, ['smolagents', times.smolagents]),
    compare(work, times.ours, ['pydantic-monty', times.monty]),
  ];
}

async function openingWithPandas() {
  const { executable, env } = await pythonWith(['pandas']);
  const sandbox = await createSandbox({ backend: 'native', packages: ['pandas'] });
  await openRunClose(sandbox, PANDAS);
  const times = await race(11, {
    python: () => execFileSync(executable, ['-c', 'import pandas'], { env }),
    ours: async () => (await race(BATCH, { job: () => openRunClose(sandbox, PANDAS) })).job,
  });
  await sandbox.close();
  return compare(
    'The same, summing a DataFrame',
    times.ours,
    ['`python3 -c "import pandas"`', times.python],
    { atLeast: 20 },
  );
}

/** @returns {Promise<Row[]>} */
async function jails() {
  const [namespaces, landlock] = await Promise.all(
    /** @type {const} */ (['namespaces', 'landlock']).map((jail) =>
      createSandbox({ jail }).catch((error) => console.log(`\n${error.message}`)),
    ),
  );
  const rows = [];
  if (namespaces && landlock) {
    const opened = await race(
      15,
      { ours: () => openRunClose(landlock), other: () => openRunClose(namespaces) },
      BATCH,
    );
    const work = 'Under Landlock: open, run, close';
    rows.push(compare(work, opened.ours, ['in namespaces', opened.other], { atMost: 1.2 }));

    const [one, other] = [await landlock.open(), await namespaces.open()];
    for (const [title, code] of Object.entries(IN_BOTH_JAILS)) {
      const jobs = { ours: () => runChecked(one, code), other: () => runChecked(other, code) };
      const times = await race(9, jobs, 5);
      rows.push(compare(`Under Landlock: ${title}`, times.ours, ['in namespaces', times.other]));
    }
    rows.push(await besideCrowd(namespaces), await besideCrowd(landlock));
  }
  await Promise.all([namespaces?.close(), landlock?.close()]);
  return rows;
}

/** The mean, as a crowd is at its worst only until it is first looked at. @param {Sandbox} sandbox */
async function besideCrowd(sandbox) {
  const [quiet, crowded] = [await sandbox.open(), await sandbox.open()];
  const job = () => runChecked(quiet, 'for _ in range(2_000_000): pass\n2');
  const alone = (await race(9, { job })).job;

  const started = performance.now();
  let [count, isOver] = [0, false];
  void crowded.run(CROWD, { timeoutMs: 4000 }).then(() => {
    isOver = true;
  });
  for (; !isOver; count += 1) await job();
  const beside = (performance.now() - started) / count;
  return compare(`A loop beside 128 busy processes (${sandbox.jail})`, beside, ['alone', alone]);
}

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function cells(sandbox, { jupyter, smolagents, monty }) {
  const kernel = await sandbox.open();
  const work = 'A trivial cell, with its checkpoint';
  const jobs = {
    ours: () => runChecked(kernel),
    jupyter: jupyter.job('ipykernel cell'),
    smolagents: smolagents.job('smolagents cell'),
    monty: monty.job('monty cell'),
  };
  const times = await race(20, jobs, BATCH);
  await kernel.close();
  return [
    compare(work, times.ours, ['ipykernel', times.jupyter], { atLeast: 2 }),
    compare(work, times.ours, ['smolagents', times.smolagents]),
    compare(work, times.ours, ['pydantic-monty', times.monty]),
  ];
}

/** @param {Sandbox} sandbox @param {Rivals} rivals */
async function computing(sandbox, { bare, smolagents, monty }) {
  const kernel = await sandbox.open();
  // Long enough that the watchdog's visits, every 50 ms, are part of each sample.
  const long = await race(15, {
    ours: () => runChecked(kernel, FIB.replace('fib(22)', 'fib(33)'), '3524578'),
    python: bare.job('cpython long fib'),
  });
  const short = await race(5, {
    ours: () => runChecked(kernel, FIB, '17711'),
    smolagents: smolagents.job('smolagents fib'),
    monty: monty.job('monty fib'),
  });
  const profiled = [];
  for (const [work, code] of Object.entries({
    'a recursion': FIB.replace('fib(22)', 'fib(32)'),
    'a tight loop': LOOP,
  })) {
    const plain = () => kernel.run(code);
    const times = await race(11, { plain, ours: () => kernel.run(code, { profile: true }) });
    profiled.push(
      compare(`Profiling ${work}`, times.ours, ['with no profile', times.plain], { atMost: 1.3 }),
    );
  }
  await kernel.close();
  return [
    ...profiled,
    compare('CPU-bound code, `fib(33)`', long.ours, ['the same CPython', long.python], {
      atMost: 1.05,
    }),
    compare('CPU-bound code, `fib(22)`', short.ours, ['smolagents', short.smolagents]),
    compare('CPU-bound code, `fib(22)`', short.ours, ['pydantic-monty', short.monty]),
  ];
}
