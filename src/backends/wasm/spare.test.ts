import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { answerOf } from '../../../test/support/backends.js';
import { stillAlive, watchDescendants } from '../../../test/support/processes.js';
import { createSandbox } from '../../index.js';
import { SPARE_IDLE_MS } from '../spare.js';

afterEach(() => vi.useRealTimers());

/** A sandbox whose first kernel is open, on a clock that only the test moves. */
async function begin() {
  const sandbox = await createSandbox({ backend: 'wasm' });
  onTestFinished(() => sandbox.close());
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const first = await sandbox.open();
  return { sandbox, first, started: watchDescendants() };
}

async function withSpare() {
  const { sandbox, first, started } = await begin();
  await first.run('secret = 1\nopen("left.txt", "w").close()');
  await first.close();
  vi.advanceTimersByTime(1000);
  expect(started()).toHaveLength(1);
  return { sandbox, started, spare: started() };
}

test('a sandbox with one kernel starts no spare', async () => {
  const { sandbox, started } = await begin();
  vi.advanceTimersByTime(1000);
  await sandbox.close();
  vi.advanceTimersByTime(1000);
  expect(started()).toEqual([]);
});

test('the next kernel gets the spare, with nothing in it, and no other kernel does', async () => {
  const { sandbox, started } = await withSpare();
  const kernel = await sandbox.open();
  expect(started()).toHaveLength(1);
  const code = 'import os\nfinal_answer([{"secret", "total"} & set(dir()), os.listdir()])';
  expect(await answerOf(kernel, code)).toEqual([[], []]);

  await sandbox.open();
  expect(started()).toHaveLength(2);
  vi.advanceTimersByTime(2 * SPARE_IDLE_MS);
  expect((await kernel.run('1 + 1')).state).toBe('kept');
});

test('a spare ends when it has not been used, and with its sandbox', async () => {
  const unused = await withSpare();
  vi.advanceTimersByTime(SPARE_IDLE_MS);
  vi.useRealTimers();
  expect(await stillAlive(unused.spare)).toEqual([]);

  const closed = await withSpare();
  await closed.sandbox.close();
  vi.useRealTimers();
  expect(await stillAlive(closed.spare)).toEqual([]);
});

test('a spare that has died is passed over', async () => {
  const { sandbox, spare } = await withSpare();
  for (const pid of spare) process.kill(pid, 'SIGKILL');
  expect(await answerOf(await sandbox.open(), 'final_answer(2)')).toBe(2);
});
