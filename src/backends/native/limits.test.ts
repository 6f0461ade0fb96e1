import { describe, expect, test } from 'vitest';
import { JAILS } from '../../../test/support/backends.js';
import { startScriptAs, USERS } from '../../../test/support/users.js';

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
  after: 'kept',
};

const scriptFor = (
  jail: string,
) => `const limits = { memoryMb: 128, diskMb: 8, processes: 20, cpus: 0.4 };
const sandbox = await api.createSandbox({ jail: '${jail}', limits });
const [kernel, neighbour] = [await sandbox.open(), await sandbox.open()];
const results = { capabilities: sandbox.capabilities };
for (const [name, code] of Object.entries(${JSON.stringify(CELLS)})) {
  const running = kernel.run(code, { timeoutMs: name === 'forkBomb' ? 1000 : 60_000 });
  if (name === 'forkBomb') results.neighbour = await neighbour.run('import time, subprocess\\ntime.sleep(0.5)\\nsubprocess.call("true")');
  results[name] = await running;
}
console.log(JSON.stringify(results));`;

describe.for(JAILS)('limits hold in %s', (jail) => {
  test.for(USERS)('for %s', async (user, context) => {
    const { stdout, stderr } = await startScriptAs(user, scriptFor(jail), context).finished;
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
  });
});
