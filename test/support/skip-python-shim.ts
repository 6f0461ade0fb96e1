import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';

const hasPython = (folder: string) => existsSync(join(folder, 'python3'));

/**
 * Where `python3` is a shim, such as pyenv's, this puts the Python that it leads to just before it
 * on PATH. The tests start it hundreds of times, and the shim costs more than Python does.
 */
export default function setUp() {
  const asked = spawnSync('python3', ['-c', 'import sys; print(sys.executable)']);
  if (asked.status !== 0) return;

  const real = dirname(String(asked.stdout).trim());
  const folders = String(process.env.PATH).split(delimiter);
  const first = folders.findIndex(hasPython);
  if (first === -1 || folders[first] === real || !hasPython(real)) return;
  process.env.PATH = folders.toSpliced(first, 0, real).join(delimiter);
}
