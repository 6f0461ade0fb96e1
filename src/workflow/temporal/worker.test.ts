import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import '../../../test/support/engines.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { workflowBundle } from './worker.js';

test('the bundle is made once, and again if it is damaged', async () => {
  const cache = scratchFolder();
  vi.stubEnv('CODEWRIGHT_CACHE', cache);
  const { code } = await workflowBundle();
  const givesTheSame = async () => (await workflowBundle()).code === code;

  const path = join(cache, 'temporal', readdirSync(join(cache, 'temporal')).join());
  const { ino } = statSync(path);
  expect([await givesTheSame(), statSync(path).ino]).toEqual([true, ino]);

  writeFileSync(path, readFileSync(path).subarray(0, 1000));
  expect(await givesTheSame()).toBe(true);
});
