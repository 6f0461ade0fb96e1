import { chmodSync, cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { AVAILABLE } from '../../../../test/support/backends.js';
import { start } from '../../../../test/support/processes.js';
import { scratchFolder } from '../../../../test/support/scratch.js';
import { packageRoot } from '../../../core/package-root.js';

const CELLS = {
  setUp: 'import mmap, os, threading, time\nkept = 1',
  memory: 'b"x" * (200 << 20)',
  memoryOfChildren: `for _ in range(6):
    if os.fork() == 0:
        hoard = b"x" * (60 << 20)
        break
time.sleep(30)`,
  sharedMemory:
    'shared = mmap.mmap(-1, 400 << 20)\nfor _ in range(400): shared.write(b"x" * (1 << 20))\ntime.sleep(30)',
  disk: 'with open("/dev/shm/a", "wb") as file: file.write(bytes(9 << 20))',
  processes: `count = 0
try:
    while count < 500:
        if os.fork() == 0: time.sleep(600)
        count += 1
except BlockingIOError: print(count, flush=True)
os._exit(1)`,
  forkBomb: 'while True:\n    try: os.fork()\n    except OSError: pass',
  // CPU time over wall time, which a busy machine can only lower.
  cpu: `started = time.monotonic()
before = sum(os.times()[:4])
children = [os.fork() or [0 for _ in iter(lambda: time.monotonic() < started + 3, False) if 0] or os._exit(0) for _ in range(4)]
for child in children: os.waitpid(child, 0)
(sum(os.times()[:4]) - before) / (time.monotonic() - started)`,
  after: 'kept',
};

const SCRIPT = `import { createSandbox } from './dist/index.js';
const limits = { memoryMb: 128, diskMb: 8, processes: 20, cpus: 0.4 };
const sandbox = await createSandbox({ backend: 'native', limits });
const [kernel, neighbour] = [await sandbox.open(), await sandbox.open()];
const results = { capabilities: sandbox.capabilities };
for (const [name, code] of Object.entries(${JSON.stringify(CELLS)})) {
  const running = kernel.run(code, { timeoutMs: name === 'forkBomb' ? 1000 : 60_000 });
  if (name === 'forkBomb') results.neighbour = await neighbour.run('import time, subprocess\\ntime.sleep(0.5)\\nsubprocess.call("true")');
  results[name] = await running;
}
console.log(JSON.stringify(results));`;

const isRoot = process.getuid?.() === 0;
const ORDINARY_USER = 54_321;

describe.runIf(AVAILABLE.includes('native'))('limits hold', () => {
  test.for(['root', 'an ordinary user'])('for %s', async (user, { skip }) => {
    skip(user === 'root' && !isRoot && !process.env.CI, 'these tests are not run by root');
    expect(isRoot || user !== 'root').toBe(true);

    // A copy that anyone can read, since the checkout may be in root's home.
    const cwd = scratchFolder();
    chmodSync(cwd, 0o755);
    const needed = ['mime', 'fastest-levenshtein'].map((name) => `node_modules/${name}`);
    for (const path of ['dist', 'guest', 'package.json', ...needed]) {
      cpSync(join(packageRoot, path), join(cwd, path), { recursive: true });
    }
    const switchesUser = isRoot && user !== 'root';
    const program = switchesUser ? join(cwd, 'node') : process.execPath;
    if (!existsSync(program)) cpSync(process.execPath, program);

    const asUser = switchesUser
      ? { uid: ORDINARY_USER, env: { PATH: '/usr/bin:/bin', HOME: cwd } }
      : {};
    const { stdout, stderr } = await start(['--input-type=module', '--eval', SCRIPT], {
      cwd,
      program,
      ...asUser,
    }).finished;
    expect(stderr).toBe('');
    const results = JSON.parse(stdout);

    const undoneForMemory = { status: 'out-of-memory', state: 'restored' };
    expect(results).toMatchObject({
      capabilities: expect.arrayContaining(['cpu-limit', 'process-limit']),
      memory: undoneForMemory,
      memoryOfChildren: undoneForMemory,
      sharedMemory: undoneForMemory,
      disk: { error: { message: expect.stringContaining('No space left') } },
      forkBomb: { status: 'timeout', state: 'restored' },
      neighbour: { value: '0' },
      after: { value: '1' },
    });
    expect(Number(results.processes.stdout)).toBeGreaterThanOrEqual(19);
    expect(Number(results.processes.stdout)).toBeLessThanOrEqual(21);
    expect(Number(results.cpu.value)).toBeLessThan(0.55);
  });
});
