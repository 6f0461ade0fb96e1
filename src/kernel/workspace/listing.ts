/** What a folder holds that is not kept out. */
import { lstatSync, readdirSync, type Stats } from 'node:fs';
import { sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { CodewrightError, systemCodeOf } from '../../core/errors.js';
import type { Rules } from './rules.js';
import { foldersOf, gitModeOf } from './version.js';

/** The most that a workspace may hold. */
export const MOST = { entries: 100_000, mb: 2048 };

// Some file systems keep times to two seconds, so a later write could leave a stamp as it is.
const FRESH_MS = 2000;
// Short, as git runs meanwhile, and its pipes are served only between turns.
const TURN_MS = 1;

/** A file or a link. */
export interface Listed {
  /** As git has it. */
  mode: number;
  size: number;
  /** Differs once it has changed. Undefined if it is too fresh for that to hold. */
  stamp: string | undefined;
}

/** Each folder comes before those in it. */
export interface Listing {
  files: Map<string, Listed>;
  folders: Set<string>;
  /** The names that could not be read. */
  unreadable: string[];
}

/** What {@link listFolder} goes by. */
export interface ListingGuide {
  rules?: Rules;
  /** Hears of each folder just before it is read. */
  onFolder?(path: string): void;
}

/** Lets the event loop have its turn during long synchronous work. */
export class Turns {
  #endsAt = performance.now() + TURN_MS;

  get isOver(): boolean {
    return performance.now() > this.#endsAt;
  }

  async next(): Promise<void> {
    await setImmediate();
    this.#endsAt = performance.now() + TURN_MS;
  }
}

/** Follows no link, and leaves out pipes, sockets and devices. */
export async function listFolder(root: string, guide: ListingGuide = {}): Promise<Listing> {
  const { rules, onFolder } = guide;
  const listing: Listing = { files: new Map(), folders: new Set(), unreadable: [] };
  const queue = [''];
  const turns = new Turns();
  let bytes = 0;

  for (const folder of queue) {
    const path = root + sep + folder.replaceAll('/', sep);
    onFolder?.(path);
    const children = namesIn(path, folder, listing);
    rules?.enter(folder, children);

    for (const child of children) {
      const name = folder + child;
      const status = lstatSync(path + child, { throwIfNoEntry: false });
      // Node cannot give back a name that is not UTF-8.
      if (status === undefined && child.includes('\ufffd')) listing.unreadable.push(name);
      if (status?.isDirectory()) {
        const isIn = !rules?.isKeptOut(`${name}/`);
        if (isIn) addFolders(listing, `${name}/`);
        if (isIn || rules?.leadsToIncluded(`${name}/`)) queue.push(`${name}/`);
      } else if ((status?.isFile() || status?.isSymbolicLink()) && !rules?.isKeptOut(name)) {
        if (folder && !listing.folders.has(folder.slice(0, -1))) addFolders(listing, name);
        listing.files.set(name, listedOf(status));
        bytes += status.size;
      }
    }

    checkSize(root, listing, bytes);
    if (turns.isOver) await turns.next();
  }
  return listing;
}

/** Differs once a file has been changed, made or removed. */
export function stampOf(status: Stats | undefined): string {
  return status ? `${status.size} ${status.mtimeMs} ${status.ctimeMs} ${status.ino}` : '';
}

function listedOf(status: Stats): Listed {
  const { mode, size, ctimeMs } = status;
  const stamp = Date.now() - ctimeMs > FRESH_MS ? stampOf(status) : undefined;
  return { mode: gitModeOf(mode), size, stamp };
}

function addFolders({ folders }: Listing, name: string): void {
  for (const folder of foldersOf(name)) folders.add(folder);
}

function namesIn(path: string, folder: string, { unreadable }: Listing): string[] {
  try {
    return readdirSync(path).sort();
  } catch (error) {
    const code = systemCodeOf(error) ?? '';
    if (!folder || !['EACCES', 'EPERM', 'ENOENT', 'ENOTDIR'].includes(code)) throw error;
    if (code === 'EACCES' || code === 'EPERM') unreadable.push(folder);
    return [];
  }
}

function checkSize(root: string, { files, folders }: Listing, bytes: number): void {
  if (files.size + folders.size <= MOST.entries && bytes <= MOST.mb * 2 ** 20) return;
  const problem = `The workspace ${root} holds over ${MOST.entries} files and folders, or over ${MOST.mb} MB.`;
  const advice =
    'Name a folder inside it, or keep some out with .gitignore or `workspace.exclude`.';
  throw new CodewrightError('limit-exceeded', `${problem} ${advice}`);
}
