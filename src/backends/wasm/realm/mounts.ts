import { type DeviceOps, Errno, type FileSystem } from './emscripten.js';
import { type HostCalls, transfer } from './host.js';

/** Where installed packages are mounted. */
export const PACKAGES_FOLDER = '/lib/packages';

/** A file that stays on the host, or a folder. Its place in the list is its number. */
export interface MountedEntry {
  path: string;
  /** Absent for a folder. */
  file?: { size: number; modifiedMs: number };
}

const READ_ONLY_FILE = 0o444;

/** Adds the entries of `listing`, which is JSON. A file's bytes are fetched as they are read. */
export function addMounts(fs: FileSystem, host: HostCalls, listing: string): void {
  const entries: MountedEntry[] = JSON.parse(listing);
  for (const [index, { path, file }] of entries.entries()) {
    fs.mkdirTree(file ? path.slice(0, path.lastIndexOf('/')) : path);
    if (!file) continue;

    const read: DeviceOps['read'] = (_stream, heap, offset, length, position) => {
      let done = 0;
      while (done < length) {
        const count = host.readMounted(
          index,
          position + done,
          Math.min(length - done, transfer.length),
        );
        if (count < 0) throw new fs.ErrnoError(Errno.EIO);
        if (count === 0) break;
        new Uint8Array(heap.buffer, heap.byteOffset + offset + done, count).set(
          transfer.subarray(0, count),
        );
        done += count;
      }
      return done;
    };
    const node = fs.create(path, READ_ONLY_FILE);
    Object.assign(node, {
      usedBytes: file.size,
      mtime: file.modifiedMs,
      stream_ops: { llseek: node.stream_ops.llseek, read },
    });
  }
}
