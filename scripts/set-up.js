/** Installs and builds whatever is missing or out of date, so that a fresh clone just works. */
import { spawnSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

/** @param {string} path */
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** @param {string} doing @param {string} command */
function run(doing, command) {
  console.error(`${doing}…`);
  // stdout is kept for the result of whatever runs next.
  const { status } = spawnSync(command, { shell: true, stdio: ['ignore', 2, 2] });
  if (status === 0) return;
  console.error(`\`${command}\` failed. Its output is above.`);
  process.exit(1);
}

// npm writes the second file at the end of an install, just after it may rewrite the first.
if (changedAt('package-lock.json') > changedAt('node_modules/.package-lock.json') + 2000) {
  run('Installing dependencies', 'npm ci --include=dev --ignore-scripts --no-audit --no-fund');
}

const sources = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((name) => /\.(tsx?|css|svg)$/.test(name) && !name.endsWith('.test.ts'))
  .map((name) => join('src', name));
if (['tsconfig.json', ...sources].some((path) => changedAt(path) > changedAt('dist/cli/main.js'))) {
  run('Building', 'node scripts/build.js');
}
