import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { AVAILABLE } from '../../../test/support/backends.js';
import { createSandbox } from '../sandbox.js';

function childrenOf(pid: number): number[] {
  const listed = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8');
  return listed.split(' ').filter(Boolean).map(Number);
}

test.runIf(AVAILABLE.includes('landlock'))(
  'a kernel opens though the runner that waited for it was killed',
  async () => {
    const earlier = childrenOf(process.pid);
    const sandbox = await createSandbox({ jail: 'landlock' });
    onTestFinished(() => sandbox.close());
    const statusOf = (pid: number) => readFileSync(`/proc/${pid}/status`, 'utf8');

    // Below the server's first process is a supervisor, and below that its runner.
    const runner = await vi.waitFor(() => {
      const own = childrenOf(process.pid).filter((pid) => !earlier.includes(pid));
      const found = own.flatMap(childrenOf).flatMap(childrenOf);
      expect(found).toHaveLength(1);
      const pid = Number(found[0]);
      expect(readFileSync(`/proc/${pid}/wchan`, 'utf8')).toMatch(/pipe/);
      return pid;
    }, 20_000);
    process.kill(runner, 'SIGKILL');
    await vi.waitFor(() => expect(statusOf(runner)).toMatch(/^State:\s*Z/m), 20_000);

    const kernel = await sandbox.open();
    expect(await kernel.run('1 + 1')).toMatchObject({ status: 'ok', value: '2' });
  },
);
