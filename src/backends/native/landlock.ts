/** The jail that needs no privilege. guest/codewright_guest/native/landlock makes it. */
import { join } from 'node:path';
import { GUEST_VARIABLES } from '../cpython/interpreter.js';
import { virtualEnvironmentOf } from '../cpython/virtual-environment.js';
import { isWithin } from '../mounts.js';
import {
  hiddenFolders,
  type Jail,
  type JailedCommand,
  JailUnavailable,
  real,
  temporaryFolder,
  type View,
  visibleOf,
} from './jail.js';

// A file that is not granted can still be seen. Programs that find one of these fail if they cannot
// then read it.
const LOOKED_FOR = [
  ...['', 'httpd/', 'httpd/conf/', 'apache2/'].map((folder) => `/etc/${folder}mime.types`),
  ...['os-release', 'lsb-release', 'debian_version', 'matplotlibrc'].map((name) => `/etc/${name}`),
  '/etc/ssl/openssl.cnf',
];

// The last version to add a right that the jail uses.
const NEWEST_KNOWN_ABI = 9;

/** Landlock and seccomp. Everything is at its real path. */
export const landlock: Jail = {
  describe,
  explainFailure: (printed) =>
    new JailUnavailable(
      printed.split('\n').slice(-2).join('; '),
      'Landlock needs Linux 5.14 or newer, with it turned on and allowed by the seccomp profile.',
    ),
  greet: (folderId) => folderId ?? ' '.repeat(12),
  whyUnreadable: "Kernels run as this process's user, without root's privileges",
};

async function describe(view: View, socketFolder: string): Promise<JailedCommand> {
  const { python, guest, siteFolders, packagesFolder, mounts } = view;
  const paths = [...(packagesFolder ? [packagesFolder] : []), ...siteFolders];
  const importable = [...paths, join(guest, 'data', 'tzdata.zip')];
  const { version: pythonVersion, executable } = python;
  const environment =
    paths.length > 0 &&
    (await virtualEnvironmentOf({
      pythonVersion,
      siteFolders: paths,
      executable,
      paths: importable,
    }));

  const commands = [environment, packagesFolder, '{home}', '/usr', ''];
  const env = {
    ...GUEST_VARIABLES,
    // The server puts its own folder for {home}.
    PATH: commands.flatMap((each) => (typeof each === 'string' ? `${each}/bin` : [])).join(':'),
    USER: 'user',
    TZ: 'UTC',
    GIT_CONFIG_SYSTEM: join(guest, 'data', 'etc', 'gitconfig'),
    PYTHONPATH: importable.join(':'),
  };
  const own = [guest, ...paths, environment, view.installsFolder].flatMap((each) => each || []);
  const sources = mounts.map(({ source }) => source);
  const debianSettings = `/etc/python${pythonVersion.split('.', 2).join('.')}`;
  const settings = {
    jail: 'landlock',
    socketFolder,
    paths,
    privatePaths: sources,
    visible: real([...visibleOf(view), ...own, ...LOOKED_FOR, debianSettings]),
    // What the user has mounted is meant to be seen.
    hidden: real(hiddenFolders(view)).filter(
      (path) => !sources.some((each) => isWithin(path, each)),
    ),
    temporary: temporaryFolder(view),
    baselines: view.baselines,
    executable,
    etc: join(guest, 'data', 'etc'),
    // Tests ask for less, to do as an older Linux would.
    landlockAbi: Number(process.env.CODEWRIGHT_TEST_LANDLOCK_ABI || NEWEST_KNOWN_ABI),
  };
  const program = environment ? join(environment, 'bin', 'python') : executable;
  return { program, args: ['-S', '-s', join(guest, 'start.py')], env, settings };
}
