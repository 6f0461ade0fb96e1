/** What saving and waking a kernel's state costs. It reads /proc, so it needs Linux. */
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Agent, createSandbox, openStore, tool } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import { compare, median, race } from './measure.js';

const MB = 2 ** 20;
const chat = { conversation: 'c' };
const python = (/** @type {string} */ code) => `\`\`\`python\n${code}\n\`\`\``;
const double = tool({
  name: 'double',
  description: '',
  input: { type: 'object' },
  execute: ({ n }) => Number(n) * 2,
});

const MAKE_FRAME = `import numpy as np, pandas as pd
rng, rows = np.random.default_rng(0), 2_800_000
df = pd.DataFrame({f"x{n}": rng.normal(100, 20, rows) for n in range(5)})
df["id"] = np.arange(rows)
df["when"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 10 ** 8, rows), "s")
df["customer"] = "cust-" + pd.Series(rng.integers(10 ** 5, 10 ** 6, rows)).astype(str)`;

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchState() {
  if (process.platform !== 'linux') return [];
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  try {
    const rows = [];
    for (const part of [tenSteps, largeFrame, lateSteps, appends, memory]) {
      rows.push(...(await part(folder)));
    }
    return rows;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** @param {string} work @param {number} bytes @param {number} limitBytes */
function under(work, bytes, limitBytes, against = '') {
  const mb = (/** @type {number} */ size) => `${Number((size / MB).toPrecision(3))} MB`;
  const goal = `under ${mb(limitBytes)}`;
  return { work, ours: mb(bytes), against, ratio: '', goal, met: bytes < limitBytes };
}

/** The size of a store's file, with its log folded in and no free pages. @param {string} path */
async function sizeOf(path) {
  const store = await openStore(path);
  await store.prune();
  await store.close();
  return statSync(path).size;
}

/** @param {string} folder */
async function tenSteps(folder) {
  const [sandbox, store] = [await createSandbox(), await openStore(join(folder, 'ten.db'))];
  const cells = [
    ...Array(9).fill('n = globals().get("n", 0) + double(n=1)\nprint(n)'),
    'final_answer(n)',
  ];
  /** @param {import('codewright').Store} [store] */
  const run = (store) => async () => {
    const model = scriptedModel(cells.map((code) => () => sleep(20, python(code))));
    const agent = new Agent({ model, sandbox, store, tools: [double], maxSteps: 10 });
    const { answer } = await agent.run('Count.');
    await agent.close();
    if (answer !== 18) throw new Error(`the run gave ${answer}`);
  };
  const times = await race(31, { plain: run(), stored: run(store) });
  await Promise.all([store.close(), sandbox.close()]);
  const work = 'Ten steps with tool calls and a store, and a model that takes 20 ms';
  return [compare(work, times.stored, ['with no store', times.plain], { atMost: 1.1 })];
}

/** @param {string} folder */
async function largeFrame(folder) {
  const limits = { memoryMb: 2048, diskMb: 1024, timeoutMs: 600_000 };
  const sandbox = await createSandbox({ packages: ['pandas', 'pyarrow'], limits });
  const path = join(folder, 'frame.db');
  const store = await openStore(path);

  /** One turn of a new agent, whose kernel has to be woken. Times leave out the model's own. */
  async function turn(/** @type {string[]} */ cells, thinkMs = 0, options = chat) {
    /** @type {number[]} */
    const times = [];
    const replies = cells.map((code) => () => {
      times.push(performance.now());
      return thinkMs ? sleep(thinkMs, python(code)) : python(code);
    });
    let wakeMs = 0;
    const started = performance.now();
    const execute = () => (wakeMs = performance.now() - started - thinkMs);
    const tools = [tool({ name: 'awake', description: '', execute })];
    const agent = new Agent({ model: scriptedModel(replies), sandbox, store, tools });
    const { answer } = await agent.run('Go.', options).finally(() => agent.close());
    const stepMs = median(times.slice(1).map((time, index) => time - (times[index] ?? 0)));
    return { answer: Number(answer), wakeMs, stepMs };
  }

  const made = await turn([`${MAKE_FRAME}\nfinal_answer(df.memory_usage(deep=True).sum())`]);
  const frame = `a ${Math.round(made.answer / MB)} MB DataFrame`;
  const steps = [
    ...Array(5).fill('notes = [*globals().get("notes", []), {"a": "b"}]'),
    'final_answer(0)',
  ];
  const before = await sizeOf(path);
  const beside = await turn(steps, 1000);
  const added = ((await sizeOf(path)) - before) / steps.length;
  const empty = await turn(steps, 1000, { conversation: 'empty' });

  const reader = await sandbox.open();
  await reader.run(`${MAKE_FRAME}\ndf.to_csv("df.csv", index=False)\ndel df`);
  const wake = (/** @type {number} */ thinkMs) => async () => {
    const { answer, wakeMs } = await turn(['n = len(df)\nawake()\nfinal_answer(n)'], thinkMs);
    if (answer !== 2_800_000) throw new Error(`the frame has ${answer} rows`);
    return wakeMs;
  };
  const times = await race(5, {
    meanwhile: wake(1000),
    alone: wake(0),
    async read() {
      const cell = await reader.run('len(pd.read_csv("df.csv", parse_dates=["when"]))');
      if (cell.value !== '2800000') throw new Error(cell.error?.traceback);
      return cell.durationMs;
    },
  });
  await Promise.all([store.close(), sandbox.close()]);

  return [
    under(`What a step beside ${frame} adds to the store`, added, MB),
    compare(
      'Such a step, with a model that takes 1 s',
      beside.stepMs,
      ['with no frame', empty.stepMs],
      { atMost: 1.02 },
    ),
    compare(
      'What waking that conversation adds to a turn of that model',
      times.meanwhile,
      ['`read_csv` of the frame', times.read],
      { atLeast: 5 },
    ),
    compare('The same with a model that takes no time', times.alone, ['`read_csv`', times.read]),
  ];
}

/** SQLite writes whole pages, and in a new store each index is still a page or two. @param {string} folder */
async function lateSteps(folder) {
  const store = await openStore(join(folder, 'long.db'));
  const [inNew, inUsed] = [await bytesByStep(store, 'first'), await bytesByStep(store, 'second')];
  await store.close();

  const kb = (/** @type {number} */ bytes) => `${Math.round(bytes / 1024)} KB`;
  /** @param {string} work @param {{ early: number, late: number }} bytes */
  const row = (work, { early, late }) => ({
    work,
    ours: kb(late),
    against: `at step 40: ${kb(early)}`,
    ratio: `${(late / early).toFixed(2)}×`,
    goal: '',
  });
  return [
    {
      ...row('Bytes that the host writes at step 400, to a store in use', inUsed),
      goal: 'at most 1.1×',
      met: inUsed.late <= 1.1 * inUsed.early,
    },
    row('The same, to a store that was empty', inNew),
  ];
}

/** @param {import('codewright').Store} store @param {string} conversation */
async function bytesByStep(store, conversation) {
  /** @type {number[]} */
  const totals = [];
  const replies = Array.from({ length: 412 }, (_, step) => async () => {
    // Lets the last cell's state be written.
    await sleep(10);
    totals.push(Number(/wchar: (\d+)/.exec(readFileSync('/proc/self/io', 'utf8'))?.[1]));
    return python(`n = double(n=${1000 + step}), "${conversation}"\nprint("x" * 500, n)`);
  });
  const agent = new Agent({ model: scriptedModel(replies), store, tools: [double], maxSteps: 412 });
  await agent.run('Count.', { conversation });
  await agent.close();

  const written = totals.map((total, step) => total - (totals[step - 1] ?? 0));
  const around = (/** @type {number} */ step) => median(written.slice(step - 10, step + 11));
  return { early: around(40), late: around(400) };
}

/** @param {string} folder */
async function appends(folder) {
  const path = join(folder, 'appends.db');
  const store = await openStore(path);
  const cells = [
    'final_answer(0)',
    ...Array(20).fill('open("log", "ab").write(b"x")'),
    'final_answer(0)',
  ];
  const agent = new Agent({ model: scriptedModel(cells.map(python)), store, maxSteps: 21 });
  await agent.run('Keep.', { ...chat, files: [{ name: 'log', data: randomBytes(10_000_000) }] });
  const before = await sizeOf(path);
  await agent.run('Append.', chat);
  await agent.close();
  await store.close();
  return [
    under('What twenty one-byte appends to a 10 MB file add', (await sizeOf(path)) - before, MB),
  ];
}

/** Each in a process of its own. @param {string} folder */
async function memory(folder) {
  const script = fileURLToPath(new URL('state-memory.js', import.meta.url));
  /** @param {string[]} args */
  const weigh = async (...args) =>
    Number((await promisify(execFile)(process.execPath, [script, ...args])).stdout);
  const upload = join(folder, 'upload.bin');
  writeFileSync(upload, randomBytes(200 * MB));

  const sleeping = 'The host and all its kernels after 2,000 conversations';
  return [
    under(
      `${sleeping}, with a store`,
      await weigh('conversations', join(folder, 'many.db')),
      300 * MB,
    ),
    under('The same with no store', await weigh('conversations'), 300 * MB),
    under(
      "What a 200 MB attachment adds to the host's peak memory",
      await weigh('upload', join(folder, 'upload.db'), upload),
      400 * MB,
    ),
  ];
}
