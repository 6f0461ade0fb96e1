import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../../test/support/scratch.js';
import { readCached, writeCached } from './cached-file.js';

test('rivals that write at once leave one whole file', async () => {
  const folder = scratchFolder();
  const contents = [1, 2, 3, 4].map((byte) => Buffer.alloc(2_000_000, byte));
  await Promise.all(contents.map((content) => writeCached(join(folder, 'a'), content)));

  const kept = await readCached(join(folder, 'a'));
  expect(contents.filter((content) => kept?.equals(content))).toHaveLength(1);
  expect(readdirSync(folder)).toEqual(['a']);
});

test('a folder that cannot be written to is no error', async () => {
  // Permissions do not stop root, but nobody can make a folder inside a file.
  const file = join(scratchFolder(), 'file');
  writeFileSync(file, '');
  await writeCached(join(file, 'cache', 'a'), Buffer.from('image'));
  expect(await readCached(join(file, 'cache', 'a'))).toBeUndefined();
});

test('an empty or cut file counts as missing, and old files are cleared away', async () => {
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
