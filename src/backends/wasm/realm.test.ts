import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { start } from '../../../test/support/processes.js';
import { scratchFolder } from '../../../test/support/scratch.js';
import { loadBareImage } from './image.js';
import { findSources } from './sources.js';

const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

async function walk(signal: AbortSignal) {
  const loader = join(scratchFolder(), 'load-realm.mjs');
  const entryPoints = [pathOf('worker/load-realm.ts')];
  await build({ entryPoints, outfile: loader, bundle: true, platform: 'node', format: 'esm' });
  const sources = findSources();
  const input = await loadBareImage(sources, signal);

  const flags = ['--experimental-vm-modules', '--no-warnings'];
  const walker = pathOf('../../../test/support/walk-realm.js');
  const settings = JSON.stringify({ ...sources, imageBytes: input.length });
  const { stdout, stderr } = await start([...flags, walker, loader, settings], { input }).finished;
  expect(stderr.slice(-500)).toBe('');
  return JSON.parse(stdout);
}

test('nothing that can be reached in the realm belongs to the host, until it is planted', async ({
  signal,
}) => {
  const found = await walk(signal);
  expect(found.leaks).toEqual([]);
  expect(found.visited).toBeGreaterThan(10_000);
  expect(found.errors).toEqual(['RangeError', 'RangeError', 'EvalError', 'EvalError']);
  expect(found.stack).toBeNull();
  for (const name of ['process', 'require', 'fetch', 'WebSocket'])
    expect(found.globals).not.toContain(name);

  expect(found.leaksOncePlanted).toEqual([expect.stringContaining('planted')]);
});
