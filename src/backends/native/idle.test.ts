import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { JAILS } from '../../../test/support/backends.js';
import {
  descendantsOf,
  startScript,
  stillAlive,
  watchDescendants,
} from '../../../test/support/processes.js';
import { stoppedOncePrinting } from '../../../test/support/time-limits.js';
import { createSandbox, type Kernel } from '../../index.js';
import { SPARE_IDLE_MS } from '../spare.js';

// Another file's sandbox may start a spare wasm worker at any time.
const isNode = (pid: number) => descendantsOf(process.pid, process.execPath).includes(pid);

const stopTheClock = () => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });

/** Its part of the memory that it shares, and all of the rest. None once it has ended. */
function shareInMb(pid: number): number {
  try {
    return (
      Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))?.[1] ?? 0) /
      1000
    );
  } catch {
    return 0;
  }
}

function stopIn(kernel: Kernel, code: string) {
  const loop = `${code}\nprint(1, flush=True)\nwhile True: pass`;
  return stoppedOncePrinting((timeoutMs) => kernel.run(loop, { timeoutMs }));
}

describe.for(JAILS)('in %s', (jail) => {
  const ofServer = { namespaces: 4, landlock: 2 }[jail];

  async function begin() {
    const started = watchDescendants();
    const own = () => started().filter((pid) => !isNode(pid));
    const sandbox = await createSandbox({ jail });
    onTestFinished(async () => {
      vi.useRealTimers();
      await sandbox.close();
    });
    return { sandbox, own, kernel: await sandbox.open() };
  }

  /** Its first kernel has come and gone, and a supervisor and a runner wait for the next. */
  async function withSpare() {
    const { sandbox, own, kernel } = await begin();
    await kernel.run('secret = 1\nopen("left.txt", "w").close()');
    const first = own();
    await kernel.close();
    const spare = () => own().filter((pid) => !first.includes(pid));
    await expect.poll(spare).toHaveLength(2);
    return { sandbox, own, spare: spare() };
  }

  test('an idle kernel gives back its checkpoint, and can still undo', async () => {
    const { kernel, own } = await begin();
    await kernel.run('total = 41');
    await kernel.run('names = set(dir())');

    stopTheClock();
    await kernel.run('total += 1');
    await vi.advanceTimersByTimeAsync(31_000);
    vi.useRealTimers();
    await expect.poll(own).toHaveLength(ofServer + 2);

    expect((await stopIn(kernel, 'total = 0')).state).toBe('restored');
    expect((await kernel.run('total, set(dir()) - names')).value).toBe("(42, {'names'})");
  });

  test('a kernel that has been saved holds its objects once, and can still undo', async () => {
    const { kernel, own } = await begin();
    const megabytes = () => own().reduce((sum, pid) => sum + shareInMb(pid), 0);
    await kernel.run('lazy = (n for n in range(9))');
    const empty = megabytes();
    await kernel.run('rows = [str(n) * 3 for n in range(1_000_000)]');
    const held = megabytes() - empty;
    expect(held).toBeGreaterThan(60);

    await kernel.snapshot();
    // Well short of the 30 s after which the checkpoint goes anyway.
    await expect.poll(() => (megabytes() - empty) / held, { timeout: 10_000 }).toBeLessThan(1.5);
    await stopIn(kernel, 'next(lazy)');
    expect((await kernel.run('next(lazy), len(rows)')).value).toBe('(0, 1000000)');
  });

  test('keeps its checkpoint if a save starts a thread, and so no other can be forked', async () => {
    const { kernel } = await begin();
    await kernel.run(`import threading, time
class Busy:
    def __reduce__(self):
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        return int, ()
busy, lazy = Busy(), (n for n in range(9))`);
    await kernel.snapshot();
    await stopIn(kernel, 'next(lazy)');
    expect((await kernel.run('next(lazy)')).value).toBe('0');
  });

  test('the next kernel is the spare, with nothing in it', async () => {
    const { sandbox, spare } = await withSpare();
    const kernel = await sandbox.open();
    const { value } = await kernel.run('import os\n"secret" in dir(), os.listdir()');
    expect(value).toBe('(False, [])');
    await kernel.close();
    await expect.poll(() => stillAlive(spare)).toEqual([]);
  });

  test('a spare that is not used is given back', async () => {
    const { kernel, own } = await begin();
    stopTheClock();
    await kernel.close();
    vi.advanceTimersByTime(1000);
    await vi.waitUntil(() => own().length === ofServer + 2, 20_000);
    vi.advanceTimersByTime(SPARE_IDLE_MS);
    vi.useRealTimers();
    await expect.poll(own).toHaveLength(ofServer);
  });

  test.for(['supervisor', 'runner'])('a spare whose %s was killed is passed over', async (part) => {
    const { sandbox, spare } = await withSpare();
    const [supervisor = Number.NaN, runner = Number.NaN] = spare;
    await expect.poll(() => readFileSync(`/proc/${runner}/wchan`, 'utf8')).toMatch(/pipe/);
    process.kill(part === 'runner' ? runner : supervisor, 'SIGKILL');
    const kernel = await sandbox.open();
    expect(await kernel.run('1 + 1')).toMatchObject({ status: 'ok', value: '2' });
  });

  test('a program gets past `close` when the runner of its spare was killed', async () => {
    const { child, shows, finished } = startScript(
      `const sandbox = await api.createSandbox({ jail: '${jail}' });
      await (await sandbox.open()).close();
      console.log('waiting');
      await process.stdin.toArray();
      await sandbox.close();
      console.log('closed');`,
      { input: null },
    );
    await shows('waiting');
    await expect.poll(() => descendantsOf(child.pid)).toHaveLength(ofServer + 2);
    const runner = descendantsOf(child.pid).at(-1) ?? Number.NaN;
    await expect.poll(() => readFileSync(`/proc/${runner}/wchan`, 'utf8')).toMatch(/pipe/);
    process.kill(runner, 'SIGKILL');
    // Its supervisor may report that, to a host that is not reading.
    await sleep(200);
    child.stdin?.end();
    expect(await finished).toMatchObject({ code: 0, stdout: 'waiting\nclosed\n' });
  });

  test('kernels open while the fork server and its spare are dying', async () => {
    const { sandbox, own, spare } = await withSpare();
    const server = own().filter((pid) => !spare.includes(pid));
    // Stopped, it still takes connections, as one that is dying does.
    const forker = server.at(-1) ?? Number.NaN;
    process.kill(forker, 'SIGSTOP');
    process.kill(spare[0] ?? Number.NaN, 'SIGKILL');

    const opening = Promise.all([sandbox.open(), sandbox.open(), sandbox.open()]);
    const killing = sleep(200).then(() => process.kill(forker, 'SIGKILL'));
    const [kernels] = await Promise.all([opening, killing]);
    for (const kernel of kernels) expect((await kernel.run('1 + 1')).value).toBe('2');
  });
});
