import { chmodSync, cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import type { TestContext } from 'vitest';
import { packageRoot } from '../../src/core/paths.js';
import { type Started, start } from './processes.js';
import { scratchFolder } from './scratch.js';

export const USERS = ['root', 'an ordinary user'] as const;

const ORDINARY_USER = 54_321;
const isRoot = process.getuid?.() === 0;

/** Runs a module that has the built package as `api`. Outside CI, root's is skipped for others. */
export function startScriptAs(
  user: (typeof USERS)[number],
  source: string,
  { skip }: TestContext,
): Started {
  if (user === 'root' && !isRoot) {
    if (process.env.CI) throw new Error('This test needs root.');
    skip('these tests are not run by root');
  }

  // A copy that anyone can read, since the checkout may be in root's home.
  const cwd = scratchFolder();
  chmodSync(cwd, 0o755);
  const needed = ['mime', 'fastest-levenshtein', 'ignore', 'diff'].map(
    (name) => `node_modules/${name}`,
  );
  for (const path of ['dist', 'guest', 'package.json', ...needed]) {
    cpSync(join(packageRoot, path), join(cwd, path), { recursive: true });
  }
  const switchesUser = isRoot && user !== 'root';
  const program = switchesUser ? join(cwd, 'node') : process.execPath;
  if (!existsSync(program)) cpSync(process.execPath, program);

  const asUser = switchesUser && { uid: ORDINARY_USER, env: { PATH: '/usr/bin:/bin', HOME: cwd } };
  const module = `import * as api from './dist/index.js';\n${source}`;
  return start(['--input-type=module', '--eval', module], { cwd, program, ...asUser });
}
