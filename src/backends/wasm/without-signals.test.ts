/** How cells are stopped on Windows, which can be tried on any system. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { answerOf } from '../../../test/support/backends.js';
import { stoppedOncePrinting } from '../../../test/support/time-limits.js';
import { openWith } from '../../../test/support/wasm-packages.js';
import { cacheFolder } from '../../core/paths.js';

async function openAsOnWindows() {
  vi.stubEnv('CODEWRIGHT_CACHE', cacheFolder());
  const platform = vi.spyOn(process, 'platform', 'get').mockReturnValue('win32');
  onTestFinished(() => platform.mockRestore());
  const { kernel } = await openWith([]);
  platform.mockRestore();
  await kernel.run('kept = [1]');
  return kernel;
}

test('a loop, a sleep and a regular expression are stopped and undone', async () => {
  const kernel = await openAsOnWindows();
  for (const code of [
    'while True:\n    try:\n        while True: pass\n    except BaseException: pass',
    'import time\ntime.sleep(600)',
    'import re\nre.match("(a+)+$", "a" * 60 + "b")',
  ]) {
    const cell = await stoppedOncePrinting((timeoutMs) =>
      kernel.run(`kept.append(2)\nprint("begun")\n${code}`, { timeoutMs }),
    );
    expect(cell).toMatchObject({ status: 'timeout', state: 'restored', stdout: 'begun\n' });
    expect(await answerOf(kernel, 'final_answer(kept)')).toEqual([1]);
  }
});

test('a loop in C that never looks for a stop costs the kernel, which is replaced', async () => {
  const kernel = await openAsOnWindows();
  const cell = await stoppedOncePrinting((timeoutMs) =>
    kernel.run('import itertools\nprint("begun")\nall(itertools.repeat(1))', { timeoutMs }),
  );
  expect(cell).toMatchObject({ status: 'timeout', state: 'lost' });
  expect((await kernel.run('6 * 7')).value).toBe('42');
});
