/**
 * A virtual environment round a kernel's packages. Through it, a Python that a cell starts has them
 * whatever its `PYTHONPATH` is, and their commands are on `PATH`.
 */
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import * as fs from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { cacheFolder } from '../../core/paths.js';
import { readCommands } from '../packages/installed.js';

/** What the environment stands for. The last two are paths as a kernel sees them. */
interface Contents {
  pythonVersion: string;
  /** The host's folders of packages whose commands are wanted. */
  siteFolders: string[];
  executable: string;
  paths: string[];
}

/** Gives its folder in the cache. Undefined if that cannot be written: the packages work without. */
export async function virtualEnvironmentOf(contents: Contents): Promise<string | undefined> {
  const { pythonVersion, siteFolders, executable, paths } = contents;
  const site = `lib/python${pythonVersion.split('.', 2).join('.')}/site-packages`;
  const commands = (await Promise.all(siteFolders.toReversed().map(readCommands))).flat();
  const files: Record<string, string> = {
    'pyvenv.cfg': `home = ${dirname(executable)}\ninclude-system-site-packages = false\n`,
    [`${site}/packages.pth`]: paths
      .map((path) => `import site; site.addsitedir(${JSON.stringify(path)})\n`)
      .join(''),
    ...Object.fromEntries(commands.map((each) => [`bin/${each.name}`, scriptOf(each)])),
  };

  const key = createHash('sha256').update(JSON.stringify([files, executable]));
  const folder = join(cacheFolder(), 'environments', key.digest('hex').slice(0, 24));
  if (!existsSync(folder)) await write(folder, files, executable).catch(() => {});
  return existsSync(folder) ? folder : undefined;
}

/** Both a shell and Python can run it, so its folder may have any path. */
function scriptOf({ module, attribute }: { module: string; attribute: string }): string {
  return `#!/bin/sh
'''exec' "\${0%/*}/python" "$0" "$@"
'''
import sys
from ${module} import ${attribute.split('.')[0]}
if __name__ == "__main__":
    sys.exit(${attribute}())
`;
}

/** The folder takes its name only once it is whole. Under root, kernels are another user. */
async function write(folder: string, files: Record<string, string>, executable: string) {
  await fs.mkdir(dirname(folder), { recursive: true });
  const draft = await fs.mkdtemp(`${folder}-`);
  try {
    await fs.mkdir(join(draft, 'bin'));
    for (const [name, text] of Object.entries(files)) {
      await fs.mkdir(dirname(join(draft, name)), { recursive: true });
      await fs.writeFile(join(draft, name), text);
    }
    for (const name of ['', ...(await fs.readdir(draft, { recursive: true }))]) {
      await fs.chmod(join(draft, name), 0o755);
    }
    for (const name of ['python', 'python3'])
      await fs.symlink(executable, join(draft, 'bin', name));
    await fs.rename(draft, folder);
  } finally {
    await fs.rm(draft, { recursive: true, force: true });
  }
}
