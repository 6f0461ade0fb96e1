/** What it costs to get into and out of `native`: a whole command, a table, a file and a fork. */
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createSandbox } from 'codewright';
import { compareWithCpu, cpuTime, raceWithCpu } from './cpu-time.js';
import { runChecked } from './measure.js';
import { pythonWith } from './rivals.js';

/** @typedef {import('./measure.js').Row} Row */
/** @typedef {import('codewright').Sandbox} Sandbox */
/** @typedef {Awaited<ReturnType<typeof startPeer>>} Peer */

const PACKAGES = ['pandas', 'pyarrow'];
const BYTES = 100 * 2 ** 20;
const ROWS = 200_000;
const COMMAND = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));

const FRAME = `import numpy, pandas
def make_frame(rows, seed=0):
    random = numpy.random.default_rng(seed)
    return pandas.DataFrame({
        "id": numpy.arange(rows),
        "price": random.random(rows) * 100,
        "weight": random.normal(size=rows),
        "city": random.choice(["Lisbon", "Oslo", "Quito", "Hanoi"], rows),
        "at": pandas.Timestamp("2024-01-01") + pandas.to_timedelta(numpy.arange(rows), unit="s"),
    })
`;
// Each has 25 MB.
const FRAMES = `${FRAME}frames = [make_frame(582_000, seed) for seed in range(4)]\n`;
const USE_FRAMES = 'len(frames) // 2';

/** @returns {Promise<Row[]>} */
export async function benchTransfer() {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  const peer = await startPeer(folder);
  const options = { packages: PACKAGES, limits: { memoryMb: 1024 }, onProgress() {} };
  const sandbox = await createSandbox({ backend: 'native', ...options, mounts: [folder] });
  const parts = {
    command: () => command(folder, peer),
    table: () => table(sandbox, peer),
    file: () => file(sandbox, peer),
    fork: () => fork(sandbox, peer),
  };
  const wanted = process.env.CODEWRIGHT_BENCH_ROWS?.split(',') ?? Object.keys(parts);
  try {
    const rows = [];
    for (const [name, part] of Object.entries(parts)) {
      if (wanted.includes(name)) rows.push(...(await part()));
    }
    return rows;
  } finally {
    await Promise.all([sandbox.close(), peer.close()]);
    rmSync(folder, { recursive: true });
  }
}

/** @param {string} cwd @param {Peer} peer */
async function command(cwd, peer) {
  const executable = realpathSync(peer.executable);
  // A version manager's shim can take longer to find Python than Python takes to start.
  const env = { PATH: `${dirname(executable)}:${process.env.PATH}`, HOME: process.env.HOME };
  /** @param {string[]} args */
  async function runNode(args, expected = '') {
    const child = spawn(process.execPath, args, { cwd, env, stdio: ['pipe', 'pipe', 'ignore'] });
    child.stdin.on('error', () => {}).end('print(1 + 1)');
    const [printed] = await Promise.all([child.stdout.toArray(), once(child, 'close')]);
    if (printed.join('').trim() !== expected) throw new Error(`${args} printed ${printed}`);
  }
  const imports = 'import ast, ctypes, json, socket, threading, traceback, typing; print(2)';
  const jailed = ['--unshare-all', '--ro-bind', '/', '/', executable, '-I', '-S', '-c', imports];
  const least = `child_process.spawnSync('bwrap', ${JSON.stringify(jailed)}, { stdio: 'inherit' })`;
  const commander = JSON.stringify(createRequire(import.meta.url).resolve('commander'));
  const first = `require(${commander}).program.parse([], { from: 'user' });
    child_process.execFileSync('python3', ['-I', '-S', '-c', 'import sys; print(sys.prefix)']);`;
  const { ours, node, floor, whole, loading } = await raceWithCpu(15, {
    ours: () => runNode([COMMAND, 'exec', '--backend', 'native'], '2'),
    floor: () => runNode(['-e', least], '2'),
    whole: () => runNode(['-e', first + least], '2'),
    // It ends as it finds no such file, with its modules loaded and no sandbox begun.
    loading: () => runNode([COMMAND, 'exec', '--backend', 'wasm', 'missing.py']),
    node: () => runNode(['-e', '0']),
  });
  /** @type {[string, import('./cpu-time.js').Cost]} */
  const bare = ['`node -e 0`', node];
  return [
    ...compareWithCpu('`codewright exec` of one line', ours, bare, { atMost: 3 }),
    ...compareWithCpu('The floor: Node starts a jailed Python', floor, bare),
    ...compareWithCpu('The same, once it has read its flags and found Python', whole, bare),
    ...compareWithCpu("Loading the command's modules, with no sandbox", loading, bare),
  ];
}

/** @param {Sandbox} sandbox @param {Peer} peer */
async function table(sandbox, peer) {
  const kernel = await sandbox.open();
  const setUp = `${FRAME}frame = make_frame(${ROWS})\n`;
  await runChecked(kernel, `${setUp}2`);
  await peer.run(setUp);
  const check = (/** @type {unknown} */ records) => {
    if (!Array.isArray(records) || records.length !== ROWS) throw new Error('no table came');
  };
  const toJson = 'reply = frame.to_json(orient="records", date_format="iso").encode()';
  const { ours, json } = await raceWithCpu(7, {
    ours: async () => check((await kernel.run('final_answer(frame)')).answer?.value),
    async json() {
      const started = performance.now();
      const { reply, ms, tookMs } = await peer.run(toJson);
      check(JSON.parse(reply.toString()));
      // Less the time that the text spent in the pipe.
      return performance.now() - started - (tookMs - ms);
    },
  });
  await kernel.close();
  const work = 'A DataFrame of 200,000 rows as an answer';
  return compareWithCpu(work, ours, ['`to_json` and `JSON.parse`', json], { atMost: 2 });
}

/** @param {Sandbox} sandbox @param {Peer} peer */
async function file(sandbox, peer) {
  const kernel = await sandbox.open();
  const data = randomBytes(BYTES);
  const times = await raceWithCpu(7, {
    write: () => kernel.writeFile('data.bin', data),
    pipeIn: () => peer.run('held = given', data),
    async read() {
      if ((await kernel.readFile('data.bin')).length !== BYTES) throw new Error('it was cut short');
    },
    pipeOut: () => peer.run('reply = held'),
  });
  await kernel.close();
  const goal = { atMost: 3 };
  return [
    ...compareWithCpu('`writeFile` of 100 MB', times.write, ['a pipe', times.pipeIn], goal),
    ...compareWithCpu('`readFile` of 100 MB', times.read, ['a pipe', times.pipeOut], goal),
  ];
}

/** @param {Sandbox} sandbox @param {Peer} peer */
async function fork(sandbox, peer) {
  const paths = `[f"${sandbox.mounts[0]?.target}/{n}.parquet" for n in range(4)]`;
  await peer.run(`${FRAMES}for n, frame in enumerate(frames): frame.to_parquet(f"{n}.parquet")`);
  await peer.run('copy_to_child(frames)');
  async function openParent() {
    const parent = await sandbox.open();
    await runChecked(parent, `${FRAMES}2`);
    return parent;
  }
  const kernel = await openParent();

  /** Until a cell has used the frames. @param {() => Promise<import('codewright').Kernel>} open */
  async function timeToUse(open, load = '') {
    const started = performance.now();
    const opened = await open();
    await runChecked(opened, load + USE_FRAMES);
    const tookMs = performance.now() - started;
    await opened.close();
    return tookMs;
  }
  const read = `import pandas\nframes = list(map(pandas.read_parquet, ${paths}))\n`;
  const times = await raceWithCpu(5, {
    again: () => timeToUse(() => kernel.fork()),
    parquet: () => timeToUse(() => sandbox.open(), read),
    async first() {
      const parent = await openParent();
      return timeToUse(() => parent.fork()).finally(() => parent.close());
    },
    floor: async () => (await peer.run('copy_to_child(frames)')).ms,
  });
  // Making the frames is no part of a fork.
  times.first.cpuMs -= await cpuTime(5, async () => (await openParent()).close());
  await kernel.close();

  /** @type {[string, import('./cpu-time.js').Cost]} */
  const parquet = ['opening a kernel and `read_parquet`', times.parquet];
  const goal = { atLeast: 5 };
  return [
    ...compareWithCpu('`fork` with 100 MB of DataFrames', times.first, parquet, goal),
    ...compareWithCpu('Each further `fork` of that kernel', times.again, parquet, goal),
    ...compareWithCpu('The floor: those frames from one process to another', times.floor, parquet),
  ];
}

/** Starts bench/transfer_peer.py, the same CPython with no sandbox. @param {string} cwd */
async function startPeer(cwd) {
  const { executable, env } = await pythonWith(PACKAGES);
  const script = fileURLToPath(new URL('transfer_peer.py', import.meta.url));
  const child = spawn(executable, [script], { cwd, env, stdio: ['pipe', 'pipe', 'inherit'] });

  /** @returns {Promise<Buffer>} */
  const nextReply = () =>
    new Promise((resolve) => {
      /** @type {Buffer | undefined} */
      let whole;
      let filled = 0;
      child.stdout.on('data', (/** @type {Buffer} */ chunk) => {
        whole ??= Buffer.allocUnsafe(chunk.readUInt32BE(0));
        filled += chunk.copy(whole, filled);
        if (filled < whole.length) return;
        child.stdout.removeAllListeners('data');
        resolve(whole);
      });
    });

  return {
    executable,
    /** `ms` is the time of the code alone. @param {string} code @param {Uint8Array} given */
    async run(code, given = new Uint8Array()) {
      const started = performance.now();
      child.stdin.write(`${JSON.stringify({ code, size: given.length })}\n`);
      child.stdin.write(given);
      const whole = await nextReply();
      const tookMs = performance.now() - started;
      return { reply: whole.subarray(12), ms: whole.readDoubleBE(4), tookMs };
    },
    close: () => once(child.stdin.end() && child, 'close'),
  };
}
