import {
  childrenOf,
  Errno,
  type FsNode,
  type Runtime,
  type StreamOps,
  treeOf,
} from './emscripten.js';
import { type HostCalls, transfer } from './host.js';

/** Where cells start. guest/codewright_guest/wasm.py has the same path. */
export const WORKING_FOLDER = '/work';

const WRITABLE_FOLDERS = [WORKING_FOLDER, '/tmp'];
const FOLDER_MODE = 0o40777;
const MAX_NAME_CHARS = 255;
// Charged for each entry, so that empty files are not free.
const ENTRY_BYTES = 4096;

/** The in-memory file system: read-only but for two folders, which share a quota. */
export class Disk {
  readonly #runtime: Runtime;
  readonly #quotaBytes: number;
  readonly #writableRoots: FsNode[];
  readonly #readOnly: Set<FsNode>;
  /** Never below the truth. Nothing is subtracted: it is counted afresh when it passes the quota. */
  #chargedBytes = 0;
  #isMounting = false;
  #marksChanges = false;

  constructor(runtime: Runtime, quotaBytes: number) {
    const { FS } = runtime;
    this.#runtime = runtime;
    this.#quotaBytes = quotaBytes;
    this.#writableRoots = WRITABLE_FOLDERS.map((path) => FS.lookupPath(path).node);
    this.#readOnly = new Set(treeOf(FS.root).filter((node) => !this.#writableRoots.includes(node)));
    this.empty();
    this.#guardFolders();
    this.#guardFiles();
  }

  empty(): void {
    for (const root of this.#writableRoots) {
      // A mount that keeps its own path may lie here.
      const kept = Object.entries(childrenOf(root)).filter(([, node]) => this.#readOnly.has(node));
      root.contents = Object.assign(Object.create(null), Object.fromEntries(kept));
      root.mode = FOLDER_MODE;
    }
    this.#chargedBytes = 0;
    this.reindex();
  }

  /** Whatever `make` creates is read-only, and free. */
  addReadOnly(make: () => void): void {
    this.#isMounting = true;
    try {
      make();
    } finally {
      this.#isMounting = false;
    }
  }

  /** Has `make` fill the working folder. Any later change moves on the change times of all the folders above it. */
  addBaseline(make: () => void): void {
    make();
    this.#chargedBytes = this.#usedBytes();
    this.#marksChanges = true;
  }

  /** Rebuilds the table of names from the folders. A stack overflow can leave it half changed. */
  reindex(): void {
    const { FS } = this.#runtime;
    FS.nameTable.fill(undefined);
    for (const folder of treeOf(FS.root)) {
      for (const [name, node] of Object.entries(childrenOf(folder))) {
        FS.hashAddNode(Object.assign(node, { name, parent: folder }));
      }
    }
  }

  #guardFolders(): void {
    const { MEMFS } = this.#runtime;
    const { createNode } = MEMFS;
    MEMFS.createNode = (parent, name, mode, device) => {
      if (!this.#isMounting) {
        if (parent) this.#checkEntry(parent, name);
        this.#charge(ENTRY_BYTES);
      }
      const node = createNode(parent, name, mode, device);
      if (this.#isMounting) this.#readOnly.add(node);
      // With a prototype, a file named "__proto__" would vanish.
      if (node.contents && !ArrayBuffer.isView(node.contents)) node.contents = Object.create(null);
      return node;
    };

    const folders = MEMFS.ops_table.dir.node;
    const { rename } = folders;
    folders.rename = (node, folder, name) => {
      this.#checkWritable(node.parent);
      this.#checkEntry(folder, name);
      rename(node, folder, name);
    };
    for (const operation of ['unlink', 'rmdir'] as const) {
      const remove = folders[operation];
      folders[operation] = (folder, name) => {
        this.#checkWritable(folder);
        remove(folder, name);
      };
    }
  }

  #guardFiles(): void {
    const { dir, file, chrdev } = this.#runtime.MEMFS.ops_table;
    for (const operations of [dir.node, file.node, chrdev.node]) {
      const { setattr } = operations;
      operations.setattr = (node, attributes) => {
        this.#checkGrowth(node, attributes.size ?? 0);
        setattr(node, attributes);
      };
    }

    // So that the runner can tell that an open file has been deleted, as SQLite's journal is.
    const { getattr } = file.node;
    file.node.getattr = (node) => ({
      ...getattr(node),
      nlink: Number(childrenOf(node.parent)[node.name] === node),
    });

    const { write, msync } = file.stream;
    file.stream.write = (stream, bytes, offset, length, position) => {
      this.#checkGrowth(stream.node, position + length);
      return write(stream, bytes, offset, length, position);
    };
    file.stream.msync = (stream, bytes, position, length) => {
      this.#checkGrowth(stream.node, position + length);
      return msync(stream, bytes, position, length);
    };
  }

  #checkEntry(folder: FsNode, name: string): void {
    this.#checkWritable(folder);
    if (name.length > MAX_NAME_CHARS) throw new this.#runtime.FS.ErrnoError(Errno.ENAMETOOLONG);
  }

  #checkGrowth(node: FsNode, size: number): void {
    this.#checkWritable(node);
    this.#charge(Math.max(0, size - (node.usedBytes ?? 0)));
  }

  /** It comes before every change. */
  #checkWritable(node: FsNode): void {
    if (this.#readOnly.has(node)) throw new this.#runtime.FS.ErrnoError(Errno.EROFS);
    if (!this.#marksChanges) return;
    const now = Date.now();
    for (let each = node; each !== each.parent; each = each.parent) each.ctime = now;
  }

  #charge(bytes: number): void {
    if (bytes === 0) return;
    if (this.#chargedBytes + bytes > this.#quotaBytes) this.#chargedBytes = this.#usedBytes();
    if (this.#chargedBytes + bytes > this.#quotaBytes) {
      throw new this.#runtime.FS.ErrnoError(Errno.ENOSPC);
    }
    this.#chargedBytes += bytes;
  }

  /** A deleted file counts for as long as it is open. */
  #usedBytes(): number {
    const open = this.#runtime.FS.streams.flatMap((stream) => (stream ? [stream.node] : []));
    let total = 0;
    for (const node of new Set([...this.#writableRoots.flatMap(treeOf), ...open])) {
      if (!this.#readOnly.has(node)) total += ENTRY_BYTES + (node.usedBytes ?? 0);
    }
    return total;
  }
}

/** Where installed packages are mounted. */
export const PACKAGES_FOLDER = '/lib/packages';

/** A file that stays on the host, or a folder. Its place in the list is its number. */
export interface MountedEntry {
  path: string;
  /** Absent for a folder. */
  file?: { size: number; modifiedMs: number };
}

const READ_ONLY_FILE = 0o100444;

/** Fills `bytes` from a mounted file, as far as that goes. Gives their count, or -1. */
export function readMounted(
  host: HostCalls,
  index: number,
  position: number,
  bytes: Uint8Array,
): number {
  let done = 0;
  while (done < bytes.length) {
    const wanted = Math.min(bytes.length - done, transfer.length);
    const count = host.readMounted(index, position + done, wanted);
    if (count < 0) return -1;
    if (count === 0) break;
    bytes.set(transfer.subarray(0, count), done);
    done += count;
  }
  return done;
}

/** Adds the entries. A file's bytes are fetched as they are read. */
export function addMounts(
  { FS: fs, MEMFS }: Runtime,
  host: HostCalls,
  entries: MountedEntry[],
  first = 0,
): void {
  // Packages have thousands of files, and looking up a whole path for each is slow.
  const folders = new Map<string, FsNode>();
  const create = (path: string, mode: number) => {
    const slash = path.lastIndexOf('/');
    const above = path.slice(0, slash) || '/';
    if (!folders.has(above)) fs.mkdirTree(above);
    const parent = folders.get(above) ?? fs.lookupPath(above).node;
    return MEMFS.createNode(parent, path.slice(slash + 1), mode, 0);
  };

  for (const [index, { path, file }] of entries.entries()) {
    if (!file) {
      folders.set(path, create(path, FOLDER_MODE));
      continue;
    }

    const read: StreamOps['read'] = (_stream, heap, offset, length, position) => {
      const into = new Uint8Array(heap.buffer, heap.byteOffset + offset, length);
      const count = readMounted(host, first + index, position, into);
      if (count < 0) throw new fs.ErrnoError(Errno.EIO);
      return count;
    };
    const node = create(path, READ_ONLY_FILE);
    Object.assign(node, {
      usedBytes: file.size,
      mtime: file.modifiedMs,
      stream_ops: { llseek: node.stream_ops.llseek, read },
    });
  }
}
