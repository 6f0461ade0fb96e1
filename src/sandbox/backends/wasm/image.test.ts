import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { scratchFolder } from '../../../../test/support/scratch.js';
import { cacheFolder } from '../../../core/cache-folder.js';
import { readCached, writeCached } from '../../../core/cached-file.js';
import { createSandbox } from '../../../index.js';
import { findSources } from './sources.js';

afterEach(() => void vi.unstubAllEnvs());

async function runsCell(): Promise<boolean> {
  const sandbox = await createSandbox({ backend: 'wasm' });
  const cell = await (await sandbox.open()).run('6 * 7');
  await sandbox.close();
  return cell.value === '42';
}

test('a damaged image is made again, by rivals too, and then reused', async () => {
  const name = `${findSources().imageKey}.image`;
  expect(name).toMatch(/^3\.14\.\d+-[0-9a-f]{16}\.image$/);
  expect(await runsCell()).toBe(true);
  const damaged = readFileSync(join(cacheFolder(), 'wasm', name)).fill(7, 3_000_000, 9_000_000);

  vi.stubEnv('CODEWRIGHT_CACHE', scratchFolder());
  const folder = join(cacheFolder(), 'wasm');
  const path = join(folder, name);
  mkdirSync(folder);
  writeFileSync(path, damaged);
  expect(await Promise.all([runsCell(), runsCell()])).toEqual([true, true]);
  expect(readdirSync(folder)).toEqual([name]);
  expect(await readCached(path)).toBeDefined();

  const { ino } = statSync(path);
  expect(await runsCell()).toBe(true);
  expect(statSync(path).ino).toBe(ino);
});

test('a cache folder that cannot be written to still works', async () => {
  // Permissions do not stop root, but nobody can make a folder inside a file.
  const file = join(scratchFolder(), 'file');
  writeFileSync(file, '');
  vi.stubEnv('CODEWRIGHT_CACHE', join(file, 'cache'));
  expect(await runsCell()).toBe(true);
});

test('an empty or cut file is no image, and old images are cleared away', async () => {
  const folder = join(scratchFolder(), 'not', 'made');
  for (let index = 0; index < 12; index += 1)
    await writeCached(join(folder, `${index}.image`), Buffer.from('image'));
  expect(readdirSync(folder)).toHaveLength(8);

  const path = join(folder, '11.image');
  expect(String(await readCached(path))).toBe('image');
  for (const size of [7, 4, 0]) {
    writeFileSync(path, readFileSync(path).subarray(0, size));
    expect(await readCached(path)).toBeUndefined();
  }
});
