/** Installs and builds whatever is missing or out of date, so that a fresh clone just works. */
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { isBuildStale, isInstallStale } from './staleness.js';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

/** @param {string} doing @param {string} command */
function run(doing, command) {
  console.error(`${doing}…`);
  // stdout is kept for the result of whatever runs next.
  const { status } = spawnSync(command, { shell: true, stdio: ['ignore', 2, 2] });
  if (status === 0) return;
  console.error(`\`${command}\` failed. Its output is above.`);
  process.exit(1);
}

if (isInstallStale()) {
  run('Installing dependencies', 'npm ci --include=dev --ignore-scripts --no-audit --no-fund');
}
if (isBuildStale()) run('Building', 'node scripts/build.js');
