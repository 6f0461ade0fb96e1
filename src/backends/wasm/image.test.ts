import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch.js';
import { readCached } from '../../core/cached-file.js';
import { cacheFolder } from '../../core/paths.js';
import { createSandbox } from '../../index.js';
import { loadBareImage } from './image.js';
import { findSources } from './sources.js';

test('a damaged image is made again, and then reused', async ({ signal }) => {
  const sources = findSources();
  const name = `${sources.imageKey}.image`;
  expect(name).toMatch(/^3\.14\.\d+-[0-9a-f]{16}\.image$/);
  await loadBareImage(sources, signal);
  const damaged = readFileSync(join(cacheFolder(), 'wasm', name)).fill(7, 3_000_000, 9_000_000);

  vi.stubEnv('CODEWRIGHT_CACHE', scratchFolder());
  const folder = join(cacheFolder(), 'wasm');
  const path = join(folder, name);
  mkdirSync(folder);
  writeFileSync(path, damaged);
  const sandbox = await createSandbox({ backend: 'wasm' });
  onTestFinished(() => sandbox.close());
  expect((await (await sandbox.open()).run('6 * 7')).value).toBe('42');
  expect(readdirSync(folder)).toEqual([name]);

  const { ino } = statSync(path);
  const reused = await loadBareImage(sources, signal);
  expect([(await readCached(path))?.equals(reused), statSync(path).ino]).toEqual([true, ino]);
});
