/** A workspace of 20,000 files and 200 MB, against `cp -r` and against one of 200 files. */
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Agent, createSandbox } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import { compare, median, race, runChecked } from './measure.js';

const ROUNDS = 5;
const STEPS = 30;
const IMAGE = process.env.CODEWRIGHT_TEST_IMAGE;

/** @type {Record<string, import('codewright').SandboxOptions>} */
const PLACES = {
  namespaces: { jail: 'namespaces' },
  landlock: { jail: 'landlock' },
  wasm: { backend: 'wasm' },
  ...(IMAGE && { docker: { image: IMAGE } }),
};

/** Files of 10 KB, twenty to a folder, committed and packed. @param {string} folder @param {number} count */
function makeRepository(folder, count) {
  for (let number = 0; number < count; number += 1) {
    const inner = join(folder, `p${Math.floor(number / 400)}`, `m${Math.floor(number / 20) % 20}`);
    mkdirSync(inner, { recursive: true });
    // It compresses about as source code does.
    writeFileSync(
      join(inner, `f${number}.py`),
      `# ${randomBytes(1000).toString('hex')}\n`.repeat(5),
    );
  }
  const settings =
    '-c user.name=a -c user.email=a@example.com -c gc.auto=0 -c core.bigFileThreshold=1';
  for (const command of ['init -q', 'add .', 'commit -qm First', 'repack -adq --window=0']) {
    execFileSync('git', `${settings} ${command}`.split(' '), { cwd: folder });
  }
  return folder;
}

/** The median time from one reply to the next, with the state saved. @param {import('codewright').Sandbox} sandbox */
async function timeOfStep(sandbox) {
  const edit = '```python\nopen("p0/m0/f0.py", "a").write("#")\n```';
  const model = scriptedModel([...Array(STEPS).fill(edit), '```python\nfinal_answer(1)\n```']);
  const agent = new Agent({ model, sandbox, maxSteps: STEPS + 1 });
  /** @type {number[]} */
  const times = [];
  for await (const event of agent.stream('Edit.', { conversation: 'saved' })) {
    if (event.type === 'cell-end') times.push(performance.now());
    if (event.type === 'run-end' && event.result.changes?.files.length !== 1) {
      throw new Error('expected one changed file');
    }
  }
  await agent.close();
  return median(times.slice(1).map((time, index) => time - Number(times[index])));
}

/**
 * @param {string} name
 * @param {{ large: string, small: string, copy: () => number }} given
 * @returns {Promise<import('./measure.js').Row[]>}
 */
async function benchPlace(name, { large, small, copy }) {
  const options = PLACES[name];
  const little = await createSandbox({ ...options, workspace: small }).catch(() => undefined);
  if (!little) return [];
  await (await little.open()).close();
  const sandbox = await createSandbox({ ...options, workspace: large });

  const times = await race(ROUNDS, {
    copy,
    async create() {
      const before = performance.now();
      const another = await createSandbox({ ...options, workspace: large });
      const tookMs = performance.now() - before;
      await another.close();
      return tookMs;
    },
    async open() {
      const before = performance.now();
      const kernel = await sandbox.open();
      await runChecked(kernel, 'len(open("p49/m19/f19999.py").read())', '10015');
      const tookMs = performance.now() - before;
      await kernel.close();
      return tookMs;
    },
  });
  const steps = await race(3, {
    large: () => timeOfStep(sandbox),
    small: () => timeOfStep(little),
  });
  await Promise.all([sandbox.close(), little.close()]);

  const goal = { atLeast: name === 'namespaces' ? 10 : 1 };
  return [
    compare(`${name}: create the sandbox`, times.create, ['`cp -r`', times.copy]),
    compare(`${name}: open a kernel and read a file`, times.open, ['`cp -r`', times.copy], goal),
    compare(`${name}: a step that changes one file`, steps.large, ['200 files', steps.small], {
      atMost: 2,
    }),
  ];
}

/** CODEWRIGHT_BENCH_PLACES may name some of the places, with commas. */
export async function benchWorkspace() {
  const root = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  try {
    const large = makeRepository(join(root, 'large'), 20_000);
    const small = makeRepository(join(root, 'small'), 200);
    const copy = () => {
      const started = performance.now();
      execFileSync('cp', ['-r', large, join(root, 'copy')]);
      const tookMs = performance.now() - started;
      rmSync(join(root, 'copy'), { recursive: true });
      return tookMs;
    };

    const rows = [];
    for (const name of process.env.CODEWRIGHT_BENCH_PLACES?.split(',') ?? Object.keys(PLACES)) {
      rows.push(...(await benchPlace(name, { large, small, copy })));
    }
    return rows;
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
