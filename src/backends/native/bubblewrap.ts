/** The jail that bubblewrap makes for the fork server, and what to say when it cannot. */
import { existsSync, lstatSync, readFileSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { CodewrightError } from '../../core/errors.js';
import { packageRoot, placesOnPath } from '../../core/paths.js';
import { GUEST_VARIABLES, type Interpreter } from '../cpython/interpreter.js';
import { virtualEnvironmentOf } from '../cpython/virtual-environment.js';
import { FAMILIAR_FOLDER, isFamiliarFolderFree, isWithin, type Mount } from '../mounts.js';

/** What the fork server, and so each kernel, can see of the host. All of it is read-only. */
export interface View {
  python: Interpreter;
  /** Folders of the interpreter's own packages that are to be importable. */
  siteFolders: string[];
  packagesFolder?: string;
  mounts: readonly Mount[];
}

/** How to start bubblewrap, up to the arguments of the guest's start.py. */
interface Jail {
  args: string[];
  env: Record<string, string>;
  /** Where the packages are, inside. */
  paths: string[];
  /** Paths inside whose files may be readable only by their owner. */
  privatePaths: string[];
}

const GUEST = '/opt/codewright';
const PACKAGES = '/opt/packages';
const COMMANDS = '/opt/bin';
const ENVIRONMENT = '/opt/env';
// The system's programs and shared libraries, for `subprocess` and for compiled packages, and the
// data that those need.
const SYSTEM = [
  '/usr/bin',
  '/usr/lib',
  '/usr/lib64',
  '/bin',
  '/lib',
  '/lib64',
  '/usr/libexec',
  '/usr/share/zoneinfo',
  '/usr/share/fonts',
  '/usr/share/fontconfig',
  '/usr/share/git-core',
  '/usr/share/terminfo',
  '/usr/local/share/fonts',
  '/etc/fonts',
  '/etc/alternatives',
  '/etc/ld.so.cache',
];
// Each kernel mounts its own folders over these, so an interpreter that lives there is moved.
const COVERED = ['/tmp', '/work', '/run', '/dev'];
const MOVED = '/opt/host';
const DEVICES = ['null', 'zero', 'full', 'random', 'urandom', 'tty'];

/** Builds the jail. `socketFolder` is the one host folder that the server can write to. */
export async function describeJail(view: View, socketFolder: string): Promise<Jail> {
  const { python, siteFolders, packagesFolder, mounts } = view;
  const guest = join(packageRoot, 'guest');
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
    ...(environment ? [{ source: environment, target: ENVIRONMENT }] : []),
  ];
  const interpreter = interpreterMounts(view);
  const movedLibraries = python.libraryFolders.filter((path) => inside(path) !== path).map(inside);
  const isPrivate = ({ source }: Mount) => (statSync(source).mode & 0o004) === 0;

  const args = [
    ...['--unshare-pid', '--unshare-ipc', '--unshare-net', '--unshare-uts', '--unshare-cgroup-try'],
    ...['--new-session', '--hostname', 'sandbox', ...userArgs()],
    ...['/work', '/dev/shm', '/dev/pts', '/run', '/etc', COMMANDS].flatMap(folderArgs),
    // The server's own /tmp, for packages that write as they load. Each kernel covers it.
    ...['--proc', '/proc', '--perms', '1777', '--tmpfs', '/tmp', ...deviceArgs()],
    ...SYSTEM.filter(existsSync).flatMap(systemArgs),
    ...layered(interpreter, hiddenFolders(view, interpreter).map(inside)),
    ...[...own, ...mounts].flatMap(bindArgs),
    ...(isFamiliarFolderFree(mounts)
      ? [...folderArgs('/mnt'), '--symlink', '/work', FAMILIAR_FOLDER]
      : []),
    ...['python', 'python3'].flatMap((name) => ['--symlink', executable, `${COMMANDS}/${name}`]),
    ...['--bind', socketFolder, '/run/server', '--remount-ro', '/', '--chdir', '/'],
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
  const privateMounts = [...[...interpreter, ...own].filter(isPrivate), ...mounts];
  return { args, env, paths, privatePaths: privateMounts.map(({ target }) => target) };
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

/** These keep their paths if they can, as those are built into the interpreter. */
function interpreterMounts({ python, siteFolders }: View): Mount[] {
  const bothForms = (path: string) => [path, realpathSync(path)];
  const outer = [...new Set([python.executable, ...python.libraryFolders].flatMap(bothForms))];
  const isCovered = (path: string) =>
    SYSTEM.some((other) => isWithin(path, other)) ||
    outer.some((other) => other !== path && isWithin(path, other));
  const needed = outer.filter((path) => !isCovered(path));
  return [...needed, ...siteFolders].map((path) => ({ source: path, target: inside(path) }));
}

function inside(path: string): string {
  return COVERED.some((folder) => isWithin(path, folder)) ? MOVED + path : path;
}

/** What lies inside a visible folder and is none of a kernel's business. */
function hiddenFolders({ python, siteFolders }: View, interpreter: Mount[]): string[] {
  const visible = [...SYSTEM, ...interpreter.map(({ source }) => source)];
  const needed = [python.executable, ...python.libraryFolders, ...SYSTEM];
  const candidates = [...python.baseSiteFolders, homedir(), process.cwd()].filter(existsSync);
  return [...new Set(candidates)].filter(
    (folder) =>
      visible.some((each) => isWithin(folder, each)) &&
      !siteFolders.some((each) => isWithin(folder, each)) &&
      !needed.some((each) => isWithin(each, folder)),
  );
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

const INSTALL_COMMANDS = [
  ['/usr/bin/apt-get', 'sudo apt-get install bubblewrap'],
  ['/usr/bin/dnf', 'sudo dnf install bubblewrap'],
  ['/usr/bin/pacman', 'sudo pacman -S bubblewrap'],
  ['/usr/bin/zypper', 'sudo zypper install bubblewrap'],
  ['/sbin/apk', 'sudo apk add bubblewrap'],
] as const;

/** Settings that keep ordinary users from user namespaces: the value that does, and one that does not. */
const NAMESPACE_SWITCHES = [
  ['kernel.apparmor_restrict_unprivileged_userns', '1', '0'],
  ['kernel.unprivileged_userns_clone', '0', '1'],
  ['user.max_user_namespaces', '0', '15000'],
] as const;

/** Why the native backend cannot be used. `auto` takes this as its cue to fall back. */
export function unavailable(reason: string): CodewrightError {
  return new CodewrightError('backend-unavailable', `The native backend cannot be used: ${reason}`);
}

/** Where bubblewrap is. If it is missing, the error has the command that installs it here. */
export function findBubblewrap(): string {
  const found = placesOnPath('bwrap').find(existsSync);
  if (found) return found;
  const command = INSTALL_COMMANDS.find(([manager]) => existsSync(manager))?.[1];
  const advice = command ? `Run \`${command}\`.` : 'Install it.';
  throw unavailable(`bubblewrap is not installed. ${advice}`);
}

/** Adds to what a failed start printed the change that is likeliest to mend it. */
export function explainFailure(printed: string, readSetting = readSysctl): CodewrightError {
  const problem = printed.split('\n').slice(-2).join('; ');
  const blocker = NAMESPACE_SWITCHES.find(([name, blocking]) => readSetting(name) === blocking);
  const advice = blocker
    ? `This system restricts user namespaces. To allow them for all programs, run \`sudo sysctl -w ${blocker[0]}=${blocker[2]}\`.`
    : 'It needs bubblewrap 0.5 or newer and user namespaces, which containers often forbid.';
  return unavailable(`${problem}. ${advice}`);
}

function readSysctl(name: string): string | undefined {
  const path = `/proc/sys/${name.replace('.', '/')}`;
  return existsSync(path) ? readFileSync(path, 'utf8').trim() : undefined;
}
