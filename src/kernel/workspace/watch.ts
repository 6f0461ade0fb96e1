import { type FSWatcher, statfsSync, statSync, watch } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { stampOf } from './listing.js';

// Linux hears of every change to these: ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS.
const LOCAL = [0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0x2fc12fc1, 0xf2f52010];
// The user's editor needs watches too, and all share one limit.
const MAX_WATCHED = 4096;

/** Knows, where it can, that folders have not changed. That saves looking at each file again. */
export class Watch {
  readonly #watchers: FSWatcher[] = [];
  readonly #stamps = new Map<string, string>();
  #isSure = process.platform === 'linux';

  /** For what is directly in a folder, from now on. */
  addFolder(path: string): void {
    if (!this.#isSure) return;
    const close = () => this.close();
    try {
      if (this.#watchers.length >= MAX_WATCHED || !LOCAL.includes(statfsSync(path).type)) close();
      else this.#watchers.push(watch(path, { persistent: false }, close).on('error', close));
    } catch {
      close();
    }
  }

  /** For files that lie elsewhere, and need not exist. */
  addFiles(paths: readonly string[]): void {
    for (const path of paths) this.#stamps.set(path, stampAt(path));
  }

  async isUnchanged(): Promise<boolean> {
    // By the second turn, the loop has polled for all that happened before this call.
    await setImmediate();
    await setImmediate();
    return this.#isSure && [...this.#stamps].every(([path, stamp]) => stampAt(path) === stamp);
  }

  close(): void {
    this.#isSure = false;
    for (const watcher of this.#watchers.splice(0)) watcher.close();
  }
}

function stampAt(path: string): string {
  try {
    return stampOf(statSync(path, { throwIfNoEntry: false }));
  } catch {
    return '';
  }
}
