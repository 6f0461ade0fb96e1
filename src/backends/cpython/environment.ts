import type { SandboxSettings } from '../options.js';
import { type Installed, readInstalled } from '../packages/installed.js';
import type { Interpreter } from './interpreter.js';

/** The packages that kernels can import. */
interface Environment {
  /** Those that `packages` asked for, if any. */
  installed: Installed | undefined;
  names: string[];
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
    const { installNative } = await import('../packages/install-native.js');
    return installNative(packages, python, { onProgress, signal });
  };
  const installed = packages.length > 0 ? await install() : undefined;
  const present = (await Promise.all(siteFolders.map(readInstalled))).flat();

  const asked = installed?.packages ?? [];
  const namesOf = (list: Installed['packages']) => list.map(({ name }) => name);
  const names = [...namesOf(asked), ...withoutInstallers(namesOf(present))];
  return {
    installed,
    names: [...new Set(names)],
    preload: asked.flatMap(({ modules }) => modules),
  };
}

/** They are in most environments, and a model that is told of them would try to use them. */
export function withoutInstallers(names: string[]): string[] {
  return names.filter((name) => !INSTALLERS.includes(name));
}
