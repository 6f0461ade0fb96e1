import { closeSync, lstatSync, openSync, readdirSync, readSync } from 'node:fs';
import { join } from 'node:path';
import type { Mount } from '../../mounts.js';
import type { MountedEntry } from '../realm/mounts.js';

const MAX_ENTRIES = 100_000;

/** A mount, with the names in it if it is a folder that the host has listed. */
export interface ListedMount extends Mount {
  names?: string[];
}

/** The host files behind the mounts. A guest names one by its number, never by a path. */
export class MountedFiles {
  readonly entries: MountedEntry[] = [];
  readonly #sources: string[] = [];

  /** Lists what is there now. Links are left out, as they could lead anywhere. */
  constructor(mounts: readonly ListedMount[]) {
    const queue = [...mounts];
    for (const { source, target, names: listed } of queue) {
      const status = listed ? undefined : lstatSync(source, { throwIfNoEntry: false });
      const names = status?.isDirectory() ? readdirSync(source) : listed;
      const file = status?.isFile() ? { size: status.size, modifiedMs: status.mtimeMs } : undefined;
      if (!names && !file) continue;
      this.#sources.push(source);
      this.entries.push({ path: target, file });

      for (const name of names ?? []) {
        queue.push({ source: join(source, name), target: `${target}/${name}` });
      }
      if (queue.length > MAX_ENTRIES) {
        throw new Error(`its mounts and packages hold over ${MAX_ENTRIES} files; mount fewer`);
      }
    }
  }

  /** Fills `buffer` from the file. Gives the count of bytes, or -1 if it cannot be read. */
  read(index: number, position: number, buffer: Buffer): number {
    try {
      const descriptor = openSync(this.#sources[index] ?? '', 'r');
      try {
        return readSync(descriptor, buffer, 0, buffer.length, position);
      } finally {
        closeSync(descriptor);
      }
    } catch {
      return -1;
    }
  }
}
