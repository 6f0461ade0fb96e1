import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { folderWith } from '../../../test/support/model-hub.js';
import { threadCounter, usableCpus } from './thread-count.js';

test('threads give way to other processes, and come back', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  let othersMs = 0;
  const count = threadCounter(4, () => ({ atMs: performance.now(), count: 8, othersMs }));

  const counts = [0, 4.2, 4.5, 8, 0].map((busyCpus) => {
    vi.advanceTimersByTime(1000);
    othersMs += busyCpus * 1000;
    return count();
  });
  expect(counts).toEqual([4, 4, 3, 1, 4]);
});

test.each([
  ['max 100000\n', availableParallelism()],
  ['999900000 100000\n', availableParallelism()],
  ['150000 100000\n', 1],
  ['20000 100000\n', 1],
])('a quota of %j allows %i', async (quota, cpus) => {
  const folder = await folderWith({ 'cpu.max': Buffer.from(quota) });
  expect(await usableCpus(join(folder, 'cpu.max'))).toBe(cpus);
});

test('without a quota, every CPU counts', async () => {
  expect(await usableCpus(join(await folderWith({}), 'cpu.max'))).toBe(availableParallelism());
});
