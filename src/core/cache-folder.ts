import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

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
