import { spawn } from 'node:child_process';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { CodewrightError } from '../../core/errors.js';
import { packageRoot } from '../../core/paths.js';
import { localTimeZone } from '../../core/time-zone.js';
import { type Backend, type Capability, checkRequired } from '../../kernel/backend.js';
import { makeWorkDir, newScratchId } from '../cpython/guest.js';
import {
  findInterpreter,
  GUEST_VARIABLES,
  installerFor,
  prepareEnvironment,
} from '../cpython/interpreter.js';
import { virtualEnvironmentOf } from '../cpython/virtual-environment.js';
import type { SandboxSettings } from '../options.js';
import { installsFolder } from '../packages/installs-folder.js';
import { linkToSupervisor } from '../process-link.js';

const OFFERED: Capability[] = [
  'restore',
  'shell',
  'threads',
  'subprocess',
  'time-limit',
  'network',
];
const WARNING =
  'The local backend confines nothing: code runs with all your rights. Use it only for code that you trust.';

/** The supervisor with no jail, one Python process for each kernel. */
export async function createLocalBackend(settings: SandboxSettings): Promise<Backend> {
  if (process.platform === 'win32') {
    const message = 'The local backend needs fork. Use wasm, or WSL.';
    throw new CodewrightError('backend-unavailable', message);
  }
  if (settings.mounts.length > 0) {
    const message =
      'The local backend sees all your files already, and cannot make any read-only. Leave `mounts` out.';
    throw new CodewrightError('backend-unsupported', message);
  }
  checkRequired('local', OFFERED, settings.require);

  const workDir = settings.workDir && makeWorkDir(settings.workDir);
  const installs = installsFolder(settings.installs);
  const python = await findInterpreter(settings.python);
  const { folder, names, brought, preload } = await prepareEnvironment(
    settings,
    python,
    python.siteFolders,
  );
  const paths = [...(folder ? [folder] : []), ...python.siteFolders];
  process.emitWarning(WARNING, 'CodewrightWarning');

  const guest = join(packageRoot, 'guest');
  const args = ['-S', '-s', join(guest, 'start.py'), 'attached'];
  const common = { limits: settings.limits, paths, workDir, temporary: tmpdir(), isLocal: true };
  const importable = [...paths, join(guest, 'data', 'tzdata.zip')];
  const environment =
    (folder || settings.python) &&
    (await virtualEnvironmentOf({
      pythonVersion: python.version,
      siteFolders: paths,
      executable: python.executable,
      paths: importable,
    }));
  const executable = environment ? join(environment, 'bin', 'python') : python.executable;
  // Keys in the environment are left behind, though the code could find them if it looked.
  const { PATH: ownPath = [], HOME, USER } = process.env;
  const PATH = [
    environment ? join(environment, 'bin') : [],
    folder ? join(folder, 'bin') : [],
    ownPath,
  ]
    .flat()
    .join(delimiter);
  const env = { ...GUEST_VARIABLES, PATH, HOME, USER, PYTHONPATH: importable.join(delimiter) };

  return {
    name: 'local',
    capabilities: OFFERED,
    pythonVersion: python.version,
    packages: names,
    dependencies: brought,
    imports: { paths: [], preload },
    timeZone: localTimeZone(),
    resetsInPlace: true,
    hasSpares: true,
    installer: installs ? installerFor(python, installs) : undefined,

    async launch({ folderId }) {
      const own = JSON.stringify({ ...common, id: newScratchId(), folderId });
      const options = { env, cwd: '/', detached: true };
      return linkToSupervisor(spawn(executable, [...args, own], options));
    },
  };
}
