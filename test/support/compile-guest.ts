import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { packageRoot } from '../../src/core/paths.js';

/**
 * A guest writes no bytecode, so compiling itself is much of each start, and the tests make
 * hundreds. Python ignores what is stale, and with no Python there is nothing to speed up.
 */
export default function setUp() {
  const guest = join(packageRoot, 'guest', 'codewright_guest');
  spawnSync('python3', ['-I', '-m', 'compileall', '-q', guest]);
}
