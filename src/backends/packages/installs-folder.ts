/** Where the packages that code installs are kept. */
import { createHash } from 'node:crypto';
import { chmodSync, mkdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { CodewrightError, messageOf } from '../../core/errors.js';
import { cacheFolder } from '../../core/paths.js';

/**
 * A folder of the cache that a sandbox's kernels can read. Sandboxes share one only if they have the
 * same list, so no kernel can read a package that it could not have installed.
 */
export function installsFolder(installs: boolean | readonly string[]): string | undefined {
  if (installs === false) return undefined;
  const name = createHash('sha256').update(JSON.stringify(installs)).digest('hex').slice(0, 12);
  const folder = join(cacheFolder(), 'packages', `installs-${name}`);
  try {
    mkdirSync(folder, { recursive: true });
    chmodSync(folder, 0o755);
    return realpathSync(folder);
  } catch (cause) {
    const message = `\`installs\` needs a cache that can be written to: ${messageOf(cause)}. Set CODEWRIGHT_CACHE.`;
    throw new CodewrightError('package-failed', message, { cause });
  }
}
