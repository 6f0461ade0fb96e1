/** The host's files that a kernel may read. */
import { closeSync, lstatSync, openSync, readdirSync, readSync } from 'node:fs';
import { sep } from 'node:path';
import { CodewrightError } from '../../../core/errors.js';
import type { Mount } from '../../mounts.js';
import type { MountedEntry } from '../realm/disk.js';

const MAX_ENTRIES = 100_000;

/** A mount, with the names in it if it is a folder that the host has listed. */
export interface ListedMount extends Mount {
  names?: string[];
  /** All that is behind it, if that never changes and so was found once for every kernel. */
  found?: Found[];
}

/** A file or a folder, and its path on the host. */
export interface Found {
  source: string;
  entry: MountedEntry;
}

/** What is behind the mounts now. Links are left out, as they could lead anywhere. */
export function findMounted(mounts: readonly ListedMount[]): Found[] {
  const found = mounts.flatMap((mount) => mount.found ?? []);
  const queue = mounts.filter((mount) => !mount.found);
  const knownCount = found.length;

  for (const { source, target, names: listed } of queue) {
    const status = listed ? undefined : lstatSync(source, { throwIfNoEntry: false });
    const names = status?.isDirectory() ? readdirSync(source) : listed;
    const file = status?.isFile() ? { size: status.size, modifiedMs: status.mtimeMs } : undefined;
    if (!names && !file) continue;
    found.push({ source, entry: { path: target, file } });

    const folder = source.endsWith(sep) ? source : source + sep;
    for (const name of names ?? [])
      queue.push({ source: folder + name, target: `${target}/${name}` });
    if (knownCount + queue.length > MAX_ENTRIES) {
      const message = `its mounts and packages hold over ${MAX_ENTRIES} files; mount fewer`;
      throw new CodewrightError('sandbox-failed', message);
    }
  }
  return found;
}

/** Gives the count of bytes, or else -1. A guest names a file by its number, never by a path. */
export function readMounted(file: Found | undefined, position: number, buffer: Buffer): number {
  try {
    const descriptor = openSync(file?.source ?? '', 'r');
    try {
      return readSync(descriptor, buffer, 0, buffer.length, position);
    } finally {
      closeSync(descriptor);
    }
  } catch {
    return -1;
  }
}
