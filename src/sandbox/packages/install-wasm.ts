import { CodewrightError } from '../../core/errors.js';
import type { ProgressListener } from '../../core/progress.js';
import type { Installed } from './installed.js';

/** Installs packages for Pyodide, or finds them in the cache. */
export async function installWasm(
  _requirements: readonly string[],
  _options: { pyodideFolder: string; onProgress: ProgressListener; signal?: AbortSignal },
): Promise<Installed> {
  throw new CodewrightError('package-failed', 'Packages cannot be installed yet.');
}
