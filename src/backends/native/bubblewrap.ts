/** The jail that bubblewrap makes for the fork server, and what to say when it cannot. */
import { existsSync, lstatSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { placesOnPath } from '../../core/paths.js';
import { GUEST_VARIABLES, installCommand } from '../cpython/interpreter.js';
import { virtualEnvironmentOf } from '../cpython/virtual-environment.js';
import { FAMILIAR_FOLDER, isFamiliarFolderFree, isWithin, type Mount } from '../mounts.js';
import {
  hiddenFolders,
  interpreterPaths,
  type Jail,
  type JailedCommand,
  JailUnavailable,
  SYSTEM,
  type View,
} from './jail.js';

const GUEST = '/opt/codewright';
const PACKAGES = '/opt/packages';
const SERVER_FOLDER = '/run/server';
/** Where kernels have the folder of what they install. */
export const INSTALLS = '/opt/installs';
const COMMANDS = '/opt/bin';
const ENVIRONMENT = '/opt/env';
const BASELINES = '/opt/workspace';
// Each kernel mounts its own folders over these, so an interpreter that lives there is moved.
const COVERED = ['/tmp', '/work', '/run', '/dev'];
const MOVED = '/opt/host';
const DEVICES = ['null', 'zero', 'full', 'random', 'urandom', 'tty'];

/** Namespaces: bubblewrap's for the fork server, and within those each kernel's own. */
export const namespaces: Jail = {
  describe,
  explainFailure,
  whyUnreadable: 'Under root, kernels run as the user nobody',
};

/** `socketFolder` is the one host folder that the server can write to. */
async function describe(view: View, socketFolder: string): Promise<JailedCommand> {
  const program = findBubblewrap();
  const { python, guest, siteFolders, packagesFolder, mounts, baselines } = view;
  const paths = [...(packagesFolder ? [PACKAGES] : []), ...siteFolders.map(inside)];
  const timeZones = `${GUEST}/data/tzdata.zip`;
  const executable = inside(python.executable);
  const environment =
    paths.length > 0 &&
    (await virtualEnvironmentOf({
      pythonVersion: python.version,
      siteFolders: [...(packagesFolder ? [packagesFolder] : []), ...siteFolders],
      executable,
      paths: [...paths, timeZones],
    }));
  const own: Mount[] = [
    { source: guest, target: GUEST },
    ...['hosts', 'passwd', 'group', 'gitconfig'].map((name) => ({
      source: join(guest, 'data', 'etc', name),
      target: `/etc/${name}`,
    })),
    ...(packagesFolder ? [{ source: packagesFolder, target: PACKAGES }] : []),
    ...(view.installsFolder ? [{ source: view.installsFolder, target: INSTALLS }] : []),
    ...(environment ? [{ source: environment, target: ENVIRONMENT }] : []),
  ];
  const copies = baselines ? [{ source: baselines.folder, target: BASELINES }] : [];
  // These keep their paths if they can, as those are built into the interpreter.
  const interpreter = interpreterPaths(view).map((source) => ({ source, target: inside(source) }));
  const movedLibraries = python.libraryFolders.filter((path) => inside(path) !== path).map(inside);
  const isPrivate = ({ source }: Mount) => (statSync(source).mode & 0o004) === 0;

  const args = [
    ...['--unshare-pid', '--unshare-ipc', '--unshare-net', '--unshare-uts', '--unshare-cgroup-try'],
    ...['--new-session', '--hostname', 'sandbox', ...userArgs()],
    ...['/work', '/dev/shm', '/dev/pts', '/run', '/etc', COMMANDS].flatMap(folderArgs),
    // The server's own /tmp, for packages that write as they load. Each kernel covers it.
    ...['--proc', '/proc', '--perms', '1777', '--tmpfs', '/tmp', ...deviceArgs()],
    ...SYSTEM.filter(existsSync).flatMap(systemArgs),
    ...layered(interpreter, hiddenFolders(view).map(inside)),
    ...[...own, ...mounts, ...copies].flatMap(bindArgs),
    ...(isFamiliarFolderFree(mounts)
      ? [...folderArgs('/mnt'), '--symlink', '/work', FAMILIAR_FOLDER]
      : []),
    ...['python', 'python3'].flatMap((name) => ['--symlink', executable, `${COMMANDS}/${name}`]),
    ...['--bind', socketFolder, SERVER_FOLDER, '--remount-ro', '/', '--chdir', '/'],
    ...[
      '--',
      environment ? `${ENVIRONMENT}/bin/python` : executable,
      '-S',
      '-s',
      `${GUEST}/start.py`,
    ],
  ];
  const env = {
    ...GUEST_VARIABLES,
    PATH: [
      ...(environment ? [`${ENVIRONMENT}/bin`, `${PACKAGES}/bin`] : []),
      COMMANDS,
      '/usr/bin',
      '/bin',
    ].join(':'),
    HOME: '/tmp',
    USER: 'user',
    ...(movedLibraries.length > 0 && { LD_LIBRARY_PATH: movedLibraries.join(':') }),
    // For a Python that a cell starts, too.
    PYTHONPATH: [...paths, timeZones].join(':'),
  };
  const privateMounts = [...[...interpreter, ...own].filter(isPrivate), ...mounts, ...copies];
  const settings = {
    jail: 'namespaces',
    socketFolder: SERVER_FOLDER,
    paths,
    privatePaths: privateMounts.map(({ target }) => target),
    mounts: mounts.map(({ target }) => target),
    baselines: baselines && { ...baselines, folder: BASELINES },
  };
  return { program, args, env, settings };
}

/** Root needs no user namespace yet, and keeps just enough to become `nobody`. */
function userArgs(): string[] {
  if (process.getuid?.() !== 0) return ['--unshare-user'];
  const kept = ['SYS_ADMIN', 'SETUID', 'SETGID', 'DAC_OVERRIDE'];
  return ['--cap-drop', 'ALL', ...kept.flatMap((name) => ['--cap-add', `CAP_${name}`])];
}

/** Bubblewrap's own /dev has terminals, which all kernels would share. Each mounts its own. */
function deviceArgs(): string[] {
  const streams = ['stdin', 'stdout', 'stderr'];
  return [
    ...DEVICES.flatMap((name) => ['--dev-bind', `/dev/${name}`, `/dev/${name}`]),
    ...['--symlink', '/proc/self/fd', '/dev/fd', '--symlink', 'pts/ptmx', '/dev/ptmx'],
    ...streams.flatMap((name, number) => ['--symlink', `fd/${number}`, `/dev/${name}`]),
  ];
}

function systemArgs(path: string): string[] {
  if (lstatSync(path).isSymbolicLink()) return ['--symlink', readlinkSync(path), path];
  return bindArgs({ source: path, target: path });
}

function bindArgs({ source, target }: Mount): string[] {
  return [...folderArgs(join(target, '..')), '--ro-bind', source, target];
}

/** A folder that bubblewrap makes unasked is closed to `nobody`. */
function folderArgs(path: string): string[] {
  return ['--perms', '0755', '--dir', path];
}

function inside(path: string): string {
  return COVERED.some((folder) => isWithin(path, folder)) ? MOVED + path : path;
}

/** Mounts and covers, each after those that it lies within. */
function layered(mounts: Mount[], hidden: string[]): string[] {
  const layers = [
    ...mounts.map((mount) => ({ path: mount.target, args: bindArgs(mount) })),
    ...hidden.map((path) => ({ path, args: ['--tmpfs', path] })),
  ].sort((a, b) => a.path.length - b.path.length);
  return [
    ...layers.flatMap(({ args }) => args),
    ...hidden.flatMap((path) => ['--remount-ro', path]),
  ];
}

/** Settings that keep ordinary users from user namespaces: the value that does, and one that does not. */
const NAMESPACE_SWITCHES = [
  ['kernel.unprivileged_userns_clone', '0', '1'],
  ['user.max_user_namespaces', '0', '15000'],
] as const;

function findBubblewrap(): string {
  const found = placesOnPath('bwrap').find(existsSync);
  if (found) return found;
  const command = installCommand('bubblewrap');
  throw new JailUnavailable(
    'bubblewrap is not installed',
    command ? `Run \`${command}\`.` : 'Install it.',
  );
}

/** Adds to what a failed start printed the change that is likeliest to mend it. */
export function explainFailure(printed: string, readSetting = readSysctl): JailUnavailable {
  const problem = printed.split('\n').slice(-2).join('; ');
  // Turning this off would open namespaces to every program, and from Ubuntu 25.04 would not help:
  // bubblewrap's own profile there still takes all capabilities from what it starts.
  if (readSetting('kernel.apparmor_restrict_unprivileged_userns') === '1') {
    return new JailUnavailable(
      `AppArmor restricts user namespaces (${problem})`,
      'The Landlock jail needs none. For this one, give bubblewrap a profile with `userns,`: see "On Ubuntu" in docs/guides/deploy.md.',
    );
  }
  const blocker = NAMESPACE_SWITCHES.find(([name, blocking]) => readSetting(name) === blocking);
  const advice = blocker
    ? `This system restricts user namespaces. To allow them for all programs, run \`sudo sysctl -w ${blocker[0]}=${blocker[2]}\`.`
    : 'It needs bubblewrap 0.5 or newer and user namespaces, which containers often forbid.';
  return new JailUnavailable(problem, advice);
}

function readSysctl(name: string): string | undefined {
  const path = `/proc/sys/${name.replace('.', '/')}`;
  return existsSync(path) ? readFileSync(path, 'utf8').trim() : undefined;
}
