import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** @param {string} path */
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Whether node_modules/ is missing, or older than the lock file. */
export function isInstallStale() {
  // npm writes the second file at the end of an install, just after it may rewrite the first.
  return changedAt('package-lock.json') > changedAt('node_modules/.package-lock.json') + 2000;
}

/** Whether dist/ is missing, or older than something that it is made from. */
export function isBuildStale() {
  const sources = ['src', 'scripts'].flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((name) => /\.(js|tsx?|css|svg)$/.test(name) && !name.endsWith('.test.ts'))
      .map((name) => join(folder, name)),
  );
  // The build writes the first of these at its start, and the second only if it succeeds.
  const builtAt = Math.min(changedAt('dist/index.d.ts'), changedAt('dist/LICENSES'));
  const settings = ['tsconfig.json', 'package.json', 'package-lock.json'];
  return [...settings, ...sources].some((path) => changedAt(path) > builtAt);
}
