/** Where things are on this machine. */
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, isAbsolute, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The folder that holds package.json. This module is two levels below it, in `dist/` too. */
export const packageRoot: string = fileURLToPath(new URL('../..', import.meta.url));

/** The version in package.json. */
export function packageVersion(): string {
  return JSON.parse(readFileSync(join(packageRoot, 'package.json'), 'utf8')).version;
}

/** A path in the folder that holds a project's runs, files and tools. */
export function inHome(...names: string[]): string {
  return join(process.env.CODEWRIGHT_HOME || '.codewright', ...names);
}

/** The files of the stores that this process has opened. No workspace takes those in. */
export const storePaths = new Set<string>();

/** Where snapshots and models are kept: `CODEWRIGHT_CACHE`, else the OS's cache folder. */
export function cacheFolder(): string {
  const { CODEWRIGHT_CACHE, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (CODEWRIGHT_CACHE) return resolve(CODEWRIGHT_CACHE);

  switch (process.platform) {
    case 'darwin':
      return join(homedir(), 'Library', 'Caches', 'codewright');
    case 'win32':
      return join(LOCALAPPDATA || join(homedir(), 'AppData', 'Local'), 'codewright', 'Cache');
    default:
      return join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'codewright');
  }
}

/**
 * Where PATH says a program may be, in order. Relative entries are left out, so that the current
 * folder never supplies it.
 */
export function placesOnPath(name: string): string[] {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(isAbsolute);
  return folders.map((folder) => join(folder, name));
}
