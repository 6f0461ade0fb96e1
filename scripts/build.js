/** Compiles src/ into an empty dist/. */
import { spawnSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
rmSync('dist', { recursive: true, force: true });

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const { status } = spawnSync(process.execPath, [tsc], { stdio: ['ignore', 2, 2] });
if (status !== 0) {
  // So that a failed build is never taken for a current one.
  rmSync('dist/cli/main.js', { force: true });
  process.exit(1);
}
chmodSync('dist/cli/main.js', 0o755);
