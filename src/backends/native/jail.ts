/** What the two jails share: what a kernel may see of the host, and how a jail is started. */
import { accessSync, constants, existsSync, realpathSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { CodewrightError } from '../../core/errors.js';
import type { Interpreter } from '../cpython/interpreter.js';
import { isWithin, type Mount } from '../mounts.js';

/** What the fork server, and so each kernel, can see of the host. All of it is read-only. */
export interface View {
  python: Interpreter;
  /** The folder with our own Python. */
  guest: string;
  /** Folders of the interpreter's own packages that are to be importable. */
  siteFolders: string[];
  packagesFolder?: string | undefined;
  /** Holds what code installs. */
  installsFolder?: string | undefined;
  mounts: readonly Mount[];
  /** The copies of a workspace, and how much of the disk limit is there for one. */
  baselines?: { folder: string; roomMb: number } | undefined;
}

/** A way to confine the fork server and its kernels. */
export interface Jail {
  /** How to start the server. Its socket is to be in `socketFolder`. */
  describe(view: View, socketFolder: string): Promise<JailedCommand>;
  /** The error for a server that printed this and ended. */
  explainFailure(printed: string): JailUnavailable;
  /** What the host first sends to a new kernel, given the name that its folder should have. */
  greet?(folderId: string | undefined): string;
  /** Why a kernel may be unable to read a mount. */
  whyUnreadable: string;
}

/** A command that runs the guest's start.py, up to that script's own arguments. */
export interface JailedCommand {
  program: string;
  args: string[];
  env: Record<string, string>;
  /** For guest/codewright_guest/native/fork_server.py. Its paths are as the server sees them. */
  settings: {
    socketFolder: string;
    /** Where the packages are. */
    paths: string[];
    /** Those that the server should check it can read. */
    privatePaths: string[];
  } & Record<string, unknown>;
}

/** Why a jail cannot be used, and what would mend that. */
export class JailUnavailable extends CodewrightError {
  readonly reason: string;
  readonly advice: string | undefined;

  constructor(reason: string, advice?: string) {
    const message = `The native backend cannot be used: ${reason}.${advice ? ` ${advice}` : ''}`;
    super('backend-unavailable', message);
    this.reason = reason;
    this.advice = advice;
  }
}

/** The system's programs and shared libraries, and the data that those need. */
export const SYSTEM = [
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

/** What the interpreter needs that lies outside {@link SYSTEM}, and the packages that it brings. */
export function interpreterPaths({ python, siteFolders }: View): string[] {
  const bothForms = (path: string) => [path, realpathSync(path)];
  const outer = [...new Set([python.executable, ...python.libraryFolders].flatMap(bothForms))];
  const isCovered = (path: string) =>
    SYSTEM.some((other) => isWithin(path, other)) ||
    outer.some((other) => other !== path && isWithin(path, other));
  return [...outer.filter((path) => !isCovered(path)), ...siteFolders];
}

/** What lies inside a visible folder and is none of a kernel's business. */
export function hiddenFolders(view: View): string[] {
  const { python, siteFolders } = view;
  const visible = [...SYSTEM, ...interpreterPaths(view)];
  const needed = [python.executable, ...python.libraryFolders, ...SYSTEM];
  const candidates = [...python.baseSiteFolders, homedir(), process.cwd()].filter(existsSync);
  return [...new Set(candidates)].filter(
    (folder) =>
      visible.some((each) => isWithin(folder, each)) &&
      !siteFolders.some((each) => isWithin(folder, each)) &&
      !needed.some((each) => isWithin(each, folder)),
  );
}

/** All that the user has asked kernels to see. */
export function visibleOf(view: View): string[] {
  return [...SYSTEM, ...interpreterPaths(view), ...view.mounts.map(({ source }) => source)];
}

/** Where to keep a server's and its kernels' files. A read-only container may have only /dev/shm. */
export function temporaryFolder(view: View): string {
  const visible = real(visibleOf(view));
  // In a folder that kernels can read, they could read each other's files. A colon would split PATH.
  const isFit = (folder: string) =>
    isWritable(folder) && !folder.includes(':') && !visible.some((each) => isWithin(folder, each));
  const found = real([tmpdir(), '/tmp', '/dev/shm']).find(isFit);
  if (found) return found;
  throw new JailUnavailable(
    "there is no folder for kernels' files",
    'Set TMPDIR to one that can be written to, and is not within a mount.',
  );
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Those that exist, with their links followed. */
export function real(paths: string[]): string[] {
  return [...new Set(paths.filter(existsSync).map((path) => realpathSync(path)))];
}
