/** A file or a link at one moment, as git sees it, and the names that it may have. */
import { createHash } from 'node:crypto';
import { lstatSync, readFileSync, readlinkSync, type Stats } from 'node:fs';
import { join } from 'node:path';

/** Git's modes, and one for a name that has nothing. */
export const Mode = {
  gone: 0,
  folder: 0o040000,
  file: 0o100644,
  program: 0o100755,
  link: 0o120000,
} as const;

/** What a name holds. A link's `data` is its target. */
export interface Version {
  mode: number;
  data: Buffer;
}

/** What a name holds where there is no file or link. */
export const GONE: Version = { mode: Mode.gone, data: Buffer.alloc(0) };

/** In a kernel, the folder for what is not the project's. Nothing in it is a change. */
export const OWN_FOLDER = '.codewright';

/** Where a kernel finds its own version of a file that the user has changed too. */
export const SET_ASIDE = `${OWN_FOLDER}/set-aside/`;

const KIND_BITS = 0o170000;

/** The {@link Mode} nearest to one of the system's. A pipe or a device keeps its own. */
export function gitModeOf(mode: number): number {
  const kind = mode & KIND_BITS;
  if (kind !== (Mode.file & KIND_BITS)) return kind;
  return mode & 0o100 ? Mode.program : Mode.file;
}

/** Equal for versions that git would take for the same. */
export function idOf({ mode, data }: Version): string {
  if (mode === Mode.gone) return '';
  return `${gitModeOf(mode).toString(8)} ${createHash('sha256').update(data).digest('hex')}`;
}

/** The folders that a name lies in, outermost first. */
export function foldersOf(name: string): string[] {
  return [...name.matchAll(/\//g)].map(({ index }) => name.slice(0, index));
}

/** What is at a name in `root`, if only real folders lead there. */
export function statusIn(root: string, name: string): Stats | undefined {
  const look = (each: string) => lstatSync(join(root, each), { throwIfNoEntry: false });
  return foldersOf(name).every((folder) => look(folder)?.isDirectory()) ? look(name) : undefined;
}

/** Reads a name in `root`, through no link. A folder is {@link GONE}. */
export function readVersion(root: string, name: string): Version {
  const status = statusIn(root, name);
  if (!status || status.isDirectory()) return GONE;
  const [path, mode] = [join(root, name), gitModeOf(status.mode)];
  if (status.isSymbolicLink()) return { mode, data: readlinkSync(path, 'buffer') };
  return { mode, data: status.isFile() ? readFileSync(path) : GONE.data };
}

/** Whether a name lies in a `.git`, under any spelling that macOS or Windows takes for that. */
export function isInGit(name: string): boolean {
  return /(^|[/\\])(\.git|git~\d+)[. ]*($|[/\\:])/i.test(name.replace(/\p{Cf}/gu, ''));
}

// A lone surrogate stands for a byte that is not UTF-8.
const UNWRITABLE =
  process.platform === 'win32'
    ? /[\p{Cs}\p{Cc}\\:*?"<>|]|[. ](\/|$)|(^|\/)(con|prn|aux|nul|com\d|lpt\d)($|[./])/iu
    : /[\p{Cs}\0]/u;

/** Whether the host can have a file of just this name, inside a folder and outside any `.git`. */
export function isWritableName(name: string): boolean {
  const isPlain = name.split('/').every((part) => !/^\.{0,2}$/.test(part));
  return isPlain && !UNWRITABLE.test(name) && !isInGit(name);
}
