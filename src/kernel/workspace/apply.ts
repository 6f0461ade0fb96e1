/** Writes changes to the user's folder: all of them, or none. */
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { CodewrightError, messageOf } from '../../core/errors.js';
import {
  foldersOf,
  idOf,
  isWritableName,
  Mode,
  OWN_FOLDER,
  readVersion,
  statusIn,
  type Version,
} from './version.js';

const MAX_NAMED = 20;

/** What one name is to hold, and the id of what it must hold until then. */
export interface Change {
  name: string;
  from: string;
  to: Version;
}

/** It never yields, so nothing else in this process sees the folder half changed. */
export function applyChanges(root: string, changes: readonly Change[]): void {
  const undoing: (() => void)[] = [];
  let staging: string | undefined;
  try {
    const due = dueAmong(root, changes);
    if (due.length === 0) return;
    // Inside the folder, as a file can be renamed only within one file system.
    staging = fs.mkdtempSync(join(root, `${OWN_FOLDER}-apply-`));
    swap(root, staging, due, undoing);
  } catch (cause) {
    undo(undoing, staging, cause);
    if (staging) fs.rmSync(staging, { recursive: true, force: true });
    if (cause instanceof CodewrightError) throw cause;
    const message = `Nothing was applied, as ${root} could not be changed: ${messageOf(cause)}.`;
    throw new CodewrightError('file-error', message, { cause });
  }
  fs.rmSync(staging, { recursive: true, force: true });
}

/** Those that the folder does not have already. Throws if any is in conflict with it. */
function dueAmong(root: string, changes: readonly Change[]): Change[] {
  const unsafe = changes.find(({ name }) => !isWritableName(name));
  if (unsafe) throw new Error(`${JSON.stringify(unsafe.name)} is no name for a file in it`);
  if (fs.realpathSync(root) !== root) throw new Error('it has become a link');

  const now = new Map(changes.map(({ name }) => [name, idOf(readVersion(root, name))]));
  const due = changes.filter(({ name, to }) => now.get(name) !== idOf(to));
  const leaving = new Set(due.filter(({ to }) => to.mode === Mode.gone).map(({ name }) => name));
  const staysAt = (name: string): boolean => {
    const status = statusIn(root, name);
    if (!status?.isDirectory()) return status !== undefined && !leaving.has(name);
    return fs.readdirSync(join(root, name)).some((child) => staysAt(`${name}/${child}`));
  };
  const isFolder = (name: string) => statusIn(root, name)?.isDirectory();
  const isBlocked = (name: string) =>
    foldersOf(name).some((folder) => !isFolder(folder) && staysAt(folder)) ||
    (isFolder(name) && staysAt(name));

  const conflicts = due.filter(
    ({ name, from, to }) => now.get(name) !== from || (to.mode !== Mode.gone && isBlocked(name)),
  );
  if (conflicts.length > 0) throw conflictIn(conflicts.map(({ name }) => name));
  return due;
}

/** All is written first. The folder then changes by renames alone, each of which can be undone. */
function swap(root: string, staging: string, due: Change[], undoing: (() => void)[]): void {
  const move = (from: string, to: string) => {
    fs.renameSync(from, to);
    undoing.push(() => fs.renameSync(to, from));
  };
  const removeIfEmpty = (path: string) => {
    if (fs.readdirSync(path).length > 0) return;
    const { mode } = fs.statSync(path);
    fs.rmdirSync(path);
    undoing.push(() => fs.mkdirSync(path, mode));
  };
  const removeFolders = (path: string) => {
    for (const child of fs.readdirSync(path, { withFileTypes: true })) {
      if (child.isDirectory()) removeFolders(join(path, child.name));
    }
    removeIfEmpty(path);
  };

  const coming = due.filter(({ to }) => to.mode !== Mode.gone);
  const going = due.filter(({ to }) => to.mode === Mode.gone);
  const movedFrom = new Map(going.map(({ name, from }) => [from, name]));
  for (const [number, { name, to }] of coming.entries()) {
    const old = statusIn(root, name) ?? statusIn(root, movedFrom.get(idOf(to)) ?? name);
    stage(join(staging, String(number)), to, old);
  }

  for (const { name, from } of due.filter((change) => change.from !== '')) {
    const kept = join(staging, 'before', name);
    fs.mkdirSync(dirname(kept), { recursive: true });
    if (statusIn(root, name)) move(join(root, name), kept);
    // An editor may have saved it since the check.
    if (idOf(readVersion(staging, `before/${name}`)) !== from) throw conflictIn([name]);
  }

  for (const [number, { name }] of coming.entries()) {
    for (const folder of foldersOf(name).filter((each) => !statusIn(root, each)?.isDirectory())) {
      // Two names may be one where case is ignored, and the first may have been made a link.
      if (statusIn(root, folder)) throw conflictIn([name]);
      fs.mkdirSync(join(root, folder));
      undoing.push(() => fs.rmdirSync(join(root, folder)));
    }
    if (statusIn(root, name)?.isDirectory()) removeFolders(join(root, name));
    if (statusIn(root, name)) throw conflictIn([name]);
    move(join(staging, String(number)), join(root, name));
  }

  // As git does, but never the folder that this process is in.
  for (const { name } of going) {
    for (const path of foldersOf(name).reverse()) {
      const isSpare = statusIn(root, path)?.isDirectory() && join(root, path) !== process.cwd();
      if (isSpare) removeIfEmpty(join(root, path));
    }
  }
}

/** A file that was moved, or replaces another, has the old owner and permissions, but for the right to run it. */
function stage(path: string, { mode, data }: Version, old: fs.Stats | undefined): void {
  const isProgram = mode === Mode.program;
  if (mode === Mode.link) fs.symlinkSync(data, path);
  else fs.writeFileSync(path, data, { flag: 'wx', mode: isProgram ? 0o777 : 0o666 });
  if (mode === Mode.link || !old?.isFile()) return;

  if (process.getuid?.() === 0) fs.chownSync(path, old.uid, old.gid);
  const plain = old.mode & 0o666;
  const toggled = isProgram ? plain | 0o100 | ((plain & 0o044) >> 2) : plain;
  fs.chmodSync(path, isProgram === Boolean(old.mode & 0o100) ? old.mode & 0o777 : toggled);
}

function undo(undoing: (() => void)[], staging: string | undefined, cause: unknown): void {
  try {
    for (const step of undoing.toReversed()) step();
  } catch (failure) {
    const message = `Applying failed (${messageOf(cause)}), and so did undoing it (${messageOf(failure)}). The files that are missing are in ${staging}/before.`;
    throw new CodewrightError('file-error', message, { cause });
  }
}

function conflictIn(names: string[]): CodewrightError {
  const named = names.slice(0, MAX_NAMED).map((name) => JSON.stringify(name));
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  const problem = `Nothing was applied, as the folder has changed or has something in the way at ${named.join(', ')}${more}.`;
  const advice = 'Have the work done again on the folder as it is, or merge the diff by hand.';
  return new CodewrightError('workspace-conflict', `${problem} ${advice}`);
}
