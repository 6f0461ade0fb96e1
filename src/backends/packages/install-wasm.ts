import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { ProgressListener } from '../../core/progress.js';
import type { Installed } from './installed.js';
import { cachedInstall, type Recipe } from './package-cache.js';
import { indexUrlsOf, readPipSettings } from './pip-settings.js';
import { parseRequested } from './requested.js';

/**
 * Installs packages for the Pyodide in `pyodideFolder`, or finds them in the cache. It needs no
 * Python. Shared libraries that belong on Pyodide's library path go to `.libs` in the result.
 */
export async function installWasm(
  requirements: readonly string[],
  options: { pyodideFolder: string; onProgress: ProgressListener; signal?: AbortSignal },
): Promise<Installed> {
  const requested = parseRequested(requirements);
  const indexUrls = indexUrlsOf(readPipSettings());
  const read = (name: string) => readFile(join(options.pyodideFolder, name), 'utf8');
  const [manifest, lock] = await Promise.all([read('package.json'), read('pyodide-lock.json')]);

  const recipe: Recipe = {
    requirements: requested,
    inputs: ['wasm', createHash('sha256').update(lock).digest('hex'), ...indexUrls],
    async fill(workspace, job) {
      // A cache hit should not pay for loading the resolver.
      const { fillSite } = await import('./wasm/fill-site.js');
      await fillSite({ requirements: requested, manifest, lock, indexUrls, ...workspace }, job);
    },
  };
  return cachedInstall(recipe, options);
}
