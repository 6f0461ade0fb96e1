import { expect, test, vi } from 'vitest';
import { isolatePackages, pyodideWith, serve } from '../../test/support/package-index.js';
import { Agent } from '../index.js';
import { scriptedModel } from '../testing.js';

test('closing an agent gives up on an install, though its sandbox has a signal of its own', async () => {
  isolatePackages();
  const silentIndex = await serve(() => {});
  vi.stubEnv('PIP_INDEX_URL', `${silentIndex.url}/simple`);
  vi.stubEnv('CODEWRIGHT_PYODIDE_PACKAGES', pyodideWith());
  const { signal } = new AbortController();
  const agent = new Agent({
    model: scriptedModel([]),
    sandbox: { backend: 'wasm', packages: ['slow'], signal },
    onProgress() {},
  });

  const failure = agent.run('Go.').catch((error: unknown) => error);
  await expect.poll(silentIndex.paths, { timeout: 20_000 }).not.toEqual([]);
  await agent.close();
  expect(await failure).toMatchObject({ code: 'closed' });
}, 25_000);
