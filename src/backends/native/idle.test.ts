import { expect, onTestFinished, test, vi } from 'vitest';
import { JAILS } from '../../../test/support/backends.js';
import { descendantsOf } from '../../../test/support/processes.js';
import { stoppedOncePrinting } from '../../../test/support/time-limits.js';
import { createSandbox } from '../../index.js';

// Another file's sandbox may start a spare wasm worker at any time.
const isNode = (pid: number) => descendantsOf(process.pid, process.execPath).includes(pid);

test.for(JAILS)('in %s, an idle kernel gives back its spares, and can still undo', async (jail) => {
  const earlier = descendantsOf(process.pid);
  const count = () =>
    descendantsOf(process.pid).filter((pid) => !earlier.includes(pid) && !isNode(pid)).length;
  const sandbox = await createSandbox({ jail });
  onTestFinished(() => sandbox.close());
  const kernel = await sandbox.open();
  await kernel.run('total = 41');
  await kernel.run('names = set(dir())');

  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  await kernel.run('total += 1');
  await vi.advanceTimersByTimeAsync(31_000);
  vi.useRealTimers();
  // The server's own, then two for this kernel and two for the one that waits.
  await expect.poll(count).toBe({ namespaces: 4, landlock: 2 }[jail] + 4);

  const loop = 'total = 0\nprint(1, flush=True)\nwhile True: pass';
  const stopped = await stoppedOncePrinting((timeoutMs) => kernel.run(loop, { timeoutMs }));
  expect(stopped.state).toBe('restored');
  expect((await kernel.run('total, set(dir()) - names')).value).toBe("(42, {'names'})");
});
