/**
 * A copy of the guest with its bytecode. The package has none, as each Python has its own, and a
 * jail may write none. So every sandbox would otherwise compile the guest as it starts.
 */
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { cacheFolder, packageRoot } from '../../core/paths.js';
import type { Interpreter } from './interpreter.js';

const GUEST = join(packageRoot, 'guest');
const COMPILE_TIMEOUT_MS = 60_000;

/** Gives its folder in the cache, or the package's own if the cache cannot be used. */
export async function compiledGuest(python: Interpreter): Promise<string> {
  const names = filesIn('');
  const key = createHash('sha256').update(`${python.version} ${python.tag}`);
  for (const name of names) key.update(`\0${name}\0`).update(readFileSync(join(GUEST, name)));

  const folder = join(cacheFolder(), 'guests', key.digest('hex').slice(0, 24));
  // It would split PYTHONPATH.
  if (folder.includes(delimiter)) return GUEST;
  if (!existsSync(folder)) await write(folder, names, python).catch(() => {});
  return existsSync(folder) ? folder : GUEST;
}

function filesIn(folder: string): string[] {
  return readdirSync(join(GUEST, folder), { withFileTypes: true }).flatMap((entry) => {
    if (entry.name === '__pycache__') return [];
    const name = join(folder, entry.name);
    return entry.isDirectory() ? filesIn(name) : [name];
  });
}

/** The folder takes its name only once it is whole. Under root, kernels are another user. */
async function write(folder: string, names: string[], { executable }: Interpreter) {
  await fs.mkdir(dirname(folder), { recursive: true });
  const draft = await fs.mkdtemp(`${folder}-`);
  try {
    for (const name of names) {
      await fs.mkdir(dirname(join(draft, name)), { recursive: true });
      await fs.copyFile(join(GUEST, name), join(draft, name));
    }
    const compile = ['-m', 'compileall', '-q', '--invalidation-mode', 'unchecked-hash', draft];
    await promisify(execFile)(executable, ['-I', '-S', '-B', ...compile], {
      timeout: COMPILE_TIMEOUT_MS,
    });
    for (const name of ['', ...(await fs.readdir(draft, { recursive: true }))]) {
      await fs.chmod(join(draft, name), 0o755);
    }
    await fs.rename(draft, folder);
  } finally {
    await fs.rm(draft, { recursive: true, force: true });
  }
}
