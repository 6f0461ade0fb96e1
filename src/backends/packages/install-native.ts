import { dirname } from 'node:path';
import type { ProgressListener } from '../../core/progress.js';
import type { Installed } from './installed.js';
import { UV_INDEX_VARIABLES } from './native/uv.js';
import { cachedInstall, type Recipe } from './package-cache.js';
import { indexUrlsOf, readPipSettings } from './pip-settings.js';
import { parseRequested } from './requested.js';

/**
 * Installs wheels for one of this machine's Pythons, or finds them in the cache. `tag` tells its
 * version, ABI and platform from those of others.
 */
export async function installNative(
  requirements: readonly string[],
  python: { executable: string; tag: string },
  options: { onProgress: ProgressListener; signal?: AbortSignal },
): Promise<Installed> {
  const { executable, tag } = python;
  const requested = parseRequested(requirements);
  const settings = readPipSettings(dirname(dirname(executable)));
  const uvIndexes = UV_INDEX_VARIABLES.map((name) => process.env[name]);

  const recipe: Recipe = {
    requirements: requested,
    inputs: ['native', tag, ...indexUrlsOf(settings), ...settings.findLinks, ...uvIndexes],
    async fill(workspace, job) {
      // A cache hit should not pay for loading an installer.
      const { runInstaller } = await import('./native/run-installer.js');
      await runInstaller({ requirements: requested, executable, settings, ...workspace }, job);
    },
  };
  return cachedInstall(recipe, options);
}
