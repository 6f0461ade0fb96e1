import { closeSync, lstatSync, openSync, readdirSync, readSync } from 'node:fs';
import { join } from 'node:path';
import type { Mount } from '../../../mounts.js';
import type { MountedEntry } from '../realm/mounts.js';

const MAX_ENTRIES = 100_000;

/** The host files behind the mounts. A guest names one by its number, never by a path. */
export class MountedFiles {
  readonly entries: MountedEntry[] = [];
  readonly #sources: string[] = [];

  /** Lists what is there now. Links are left out, as they could lead anywhere. */
  constructor(mounts: readonly Mount[]) {
    const queue = [...mounts];
    for (const { source, target } of queue) {
      const status = lstatSync(source, { throwIfNoEntry: false });
      if (!status?.isFile() && !status?.isDirectory()) continue;
      this.#sources.push(source);
      this.entries.push({
        path: target,
        size: status.isFile() ? status.size : undefined,
        modifiedMs: status.mtimeMs,
      });

      for (const name of status.isDirectory() ? readdirSync(source) : []) {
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
