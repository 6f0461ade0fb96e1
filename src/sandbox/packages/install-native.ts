import { CodewrightError } from '../../core/errors.js';
import type { ProgressListener } from '../../core/progress.js';
import type { Installed } from './installed.js';

/** Installs wheels for one of this machine's Pythons, or finds them in the cache. */
export async function installNative(
  _requirements: readonly string[],
  _python: { executable: string; tag: string },
  _options: { onProgress: ProgressListener; signal?: AbortSignal },
): Promise<Installed> {
  throw new CodewrightError('package-failed', 'Packages cannot be installed yet.');
}
