import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { start } from '../../../../test/support/processes.js';

const WALKER = fileURLToPath(new URL('../../../../test/support/walk-realm.js', import.meta.url));

async function walk() {
  const flags = ['--experimental-vm-modules', '--no-warnings'];
  const { stdout, stderr } = await start([...flags, WALKER]).finished;
  expect(stderr.slice(-500)).toBe('');
  return JSON.parse(stdout);
}

test('nothing that can be reached in the realm belongs to the host, until it is planted', async () => {
  const found = await walk();
  expect(found.leaks).toEqual([]);
  expect(found.visited).toBeGreaterThan(10_000);
  expect(found.errors).toEqual(['RangeError', 'RangeError', 'EvalError', 'EvalError']);
  expect(found.stack).toBeNull();
  for (const name of ['process', 'require', 'fetch', 'WebSocket'])
    expect(found.globals).not.toContain(name);

  expect(found.leaksOncePlanted).toEqual([expect.stringContaining('planted')]);
});
