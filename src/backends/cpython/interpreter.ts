/** This machine's CPython, and the packages that its kernels can import. */
import { existsSync } from 'node:fs';
import { join, relative } from 'node:path';
import * as z from 'zod';
import { CodewrightError, messageOf, systemCodeOf } from '../../core/errors.js';
import type { Installer } from '../../kernel/backend.js';
import type { SandboxSettings } from '../options.js';
import { namesIn, readInstalled } from '../packages/installed.js';
import { DEFAULT_COMMANDS, runProbe } from './probe.js';

const single = z.tuple([z.string()]).transform(([value]) => value);

const facts = z.object({
  version: single,
  implementation: single,
  /** Tells apart interpreters that cannot share compiled packages. */
  tag: single,
  /** The base interpreter, even if a virtual environment's was named. */
  executable: single,
  libraryFolders: z.array(z.string()),
  /** The environment's own packages. */
  siteFolders: z.array(z.string()),
  baseSiteFolders: z.array(z.string()),
});

/** A CPython on this machine, as guest/probe.py describes it. */
export type Interpreter = z.infer<typeof facts>;

const OLDEST_MINOR = 10;

/** The Python that was named, by its path, command or environment folder, or the first that fits. */
export async function findInterpreter(named: string | undefined): Promise<Interpreter> {
  const problems: string[] = [];
  for (const command of named === undefined ? DEFAULT_COMMANDS : [executableIn(named)]) {
    try {
      return await probe(command);
    } catch (error) {
      problems.push(`${command} ${messageOf(error)}`);
    }
  }

  const command = named === undefined && installCommand('python3');
  const advice = `Install CPython 3.${OLDEST_MINOR} or newer${command ? ` (\`${command}\`)` : ''}, or name one with the \`python\` option (--python).`;
  const code = named === undefined ? 'backend-unavailable' : 'invalid-option';
  throw new CodewrightError(code, `No usable Python: ${problems.join('; ')}. ${advice}`);
}

const SYSTEM_INSTALLERS = [
  ['/usr/bin/apt-get', 'apt-get install'],
  ['/usr/bin/dnf', 'dnf install'],
  ['/usr/bin/pacman', 'pacman -S'],
  ['/usr/bin/zypper', 'zypper install'],
  ['/sbin/apk', 'apk add'],
] as const;

/** The command that installs one of this Linux's own packages, if its package manager is known. */
export function installCommand(name: string): string | undefined {
  const command = SYSTEM_INSTALLERS.find(([manager]) => existsSync(manager))?.[1];
  return command && `${process.getuid?.() === 0 ? '' : 'sudo '}${command} ${name}`;
}

function executableIn(path: string): string {
  const inside = join(path, 'bin', 'python');
  return existsSync(inside) ? inside : path;
}

async function probe(command: string): Promise<Interpreter> {
  const stdout = await runProbe(command).catch((error) => {
    if (systemCodeOf(error) === 'ENOENT') throw new Error('was not found');
    throw new Error(`failed (${messageOf(error).trim().split('\n').at(-1)})`);
  });

  const rows = stdout.split('\n').map((line) => line.split('\0'));
  const printed = Object.fromEntries(rows.map(([name, ...values]) => [name, values]));
  const found = facts.safeParse(printed).data;
  if (!found) throw new Error('is not Python');
  if (found.implementation !== 'cpython' || Number(found.version.split('.')[1]) < OLDEST_MINOR) {
    throw new Error(`is ${found.implementation} ${found.version}`);
  }
  return found;
}

/** The packages that kernels can import. */
interface Environment {
  /** Holds those that `packages` asked for, if any. */
  folder: string | undefined;
  names: string[];
  /** All that are in `folder`, whether asked for or not. */
  brought: string[];
  /** The modules to import before the first cell. */
  preload: string[];
}

const INSTALLERS = ['pip', 'setuptools', 'wheel', 'uv'];

/** The variables that the guest starts with, beside those that depend on the backend. */
export const GUEST_VARIABLES = {
  LANG: 'C.UTF-8',
  PYTHONUTF8: '1',
  PYTHONHASHSEED: '0',
  PYTHONDONTWRITEBYTECODE: '1',
  PYTHONUNBUFFERED: '1',
  MPLBACKEND: 'Agg',
  // These libraries start threads as they load, and a thread does not survive a fork.
  OPENBLAS_NUM_THREADS: '1',
  OMP_NUM_THREADS: '1',
  JE_ARROW_MALLOC_CONF: 'background_thread:false',
};

/** Installs `packages`, and lists them with those that are in `siteFolders` already. */
export async function prepareEnvironment(
  { packages, onProgress, signal }: SandboxSettings,
  python: Interpreter,
  siteFolders: string[],
): Promise<Environment> {
  const install = async () => {
    const { installNative } = await import('../packages/install.js');
    return installNative(packages, python, { onProgress, signal });
  };
  const installed = packages.length > 0 ? await install() : undefined;
  const present = (await Promise.all(siteFolders.map(readInstalled))).flat();

  const asked = installed?.packages ?? [];
  const [own, others] = [asked.map(({ name }) => name), present.map(({ name }) => name)];
  const names = [...new Set([...own, ...withoutInstallers(others)])];
  const brought = installed ? await namesIn(installed.folder) : [];
  const preload = asked.flatMap(({ modules }) => modules);
  return { folder: installed?.folder, names, brought, preload };
}

/** Installs what code asks for into `within`, which kernels have at `inside`. */
export function installerFor(python: Interpreter, within: string, inside = within): Installer {
  return {
    async install(requirements, options) {
      const { installNative } = await import('../packages/install.js');
      return installNative(requirements, python, { ...options, within });
    },
    placeOf: (folder) => ({ path: join(inside, relative(within, folder)) }),
  };
}

/** They are in most environments, and a model that is told of them would try to use them. */
export function withoutInstallers(names: string[]): string[] {
  return names.filter((name) => !INSTALLERS.includes(name));
}
