/** The parts of Emscripten's runtime that the realm uses, as the pinned Pyodide builds it. */

/** A file, folder, link or device. */
export interface FsNode {
  name: string;
  mode: number;
  parent: FsNode;
  /** A folder's children, or a file's bytes. */
  contents?: Record<string, FsNode> | ArrayBufferView;
  usedBytes?: number;
  ctime: number;
  stream_ops: { llseek?: unknown };
}

/** An open descriptor. Duplicates have one `shared`. */
export interface FsStream {
  fd: number | null;
  node: FsNode;
  shared: { position: number; flags: number };
}

/** Moves bytes between the heap, from `offset`, and a file, from `position`. Gives their count. */
type Transfer = (
  stream: FsStream,
  heap: Int8Array,
  offset: number,
  length: number,
  position: number,
) => number;

/** What an open file or device does. */
export interface StreamOps {
  open(stream: FsStream & { seekable: boolean }): void;
  read: Transfer;
  write: Transfer;
  msync(stream: FsStream, bytes: Uint8Array, position: number, length: number): number;
  poll(): number;
}

/** Emscripten's `FS`. */
export interface FileSystem {
  root: FsNode;
  streams: (FsStream | null | undefined)[];
  nameTable: (FsNode | undefined)[];
  currentPath: string;
  ErrnoError: new (errno: number) => object;
  makedev(major: number, minor: number): number;
  registerDevice(device: number, ops: Partial<StreamOps>): void;
  mkdev(path: string, device: number): void;
  mkdirTree(path: string): void;
  symlink(target: string, path: string): void;
  analyzePath(path: string): { exists: boolean };
  readFile(path: string): Uint8Array | WebAssembly.Module;
  writeFile(path: string, data: Uint8Array, options: { canOwn: boolean }): void;
  open(path: string, flags: string): FsStream;
  lookupPath(path: string): { node: FsNode };
  hashAddNode(node: FsNode): void;
  chdir(path: string): void;
}

/** What the in-memory file system does with a node. Only a folder has the last three. */
interface NodeOps {
  getattr(node: FsNode): { nlink: number };
  setattr(node: FsNode, attributes: { size?: number }): void;
  rename(node: FsNode, folder: FsNode, name: string): void;
  unlink(folder: FsNode, name: string): void;
  rmdir(folder: FsNode, name: string): void;
}

/** Emscripten's `MEMFS`. */
interface MemoryFileSystem {
  createNode(parent: FsNode | null, name: string, mode: number, device: number): FsNode;
  ops_table: Record<'dir' | 'file' | 'chrdev', { node: NodeOps; stream: StreamOps }>;
}

/** Emscripten's `Module`. */
export interface Runtime {
  FS: FileSystem;
  MEMFS: MemoryFileSystem;
  ENV: Record<string, string | undefined>;
  /** A library's `exports` are `'loading'` until it has been linked. */
  LDSO: { loadedLibsByName: Record<string, { exports: unknown }> };
  /** The address of each symbol that libraries share. */
  GOT: Record<string, WebAssembly.Global>;
  wasmTable: WebAssembly.Table;
  isImmutableGlobal(value: unknown): value is WebAssembly.Global;
  SYSCALLS: { getStr(pointer: number): string };
  HEAPU8: Uint8Array;
  memory: WebAssembly.Memory;
  growMemory(size: number): number | undefined;
  stackSave(): number;
  stackRestore(pointer: number): void;
  stringToNewUTF8(text: string): number;
  UTF8ToString(pointer: number): string;
  _malloc(size: number): number;
  _free(pointer: number): void;
  _dump_traceback(): void;
  _sbrk(increment: number): number;
  _emscripten_stack_get_base(): number;
  _emscripten_stack_get_end(): number;
  _PyImport_ImportModule(name: number): number;
  _PyObject_GetAttrString(object: number, name: number): number;
  _PyObject_CallNoArgs(callable: number): number;
  _PyObject_CallOneArg(callable: number, argument: number): number;
  _PyObject_IsTrue(object: number): number;
  _PyUnicode_FromString(text: number): number;
  /** The address of a flag. */
  _Py_EMSCRIPTEN_SIGNAL_HANDLING: number;
  _PyErr_Print(): void;
}

/** The functions that the WebAssembly module imports. */
export type Imports = Record<string, (...numbers: number[]) => unknown>;

/** Emscripten numbers errors as WASI does. */
export const Errno = {
  EILSEQ: 25,
  EINTR: 27,
  EIO: 29,
  ENAMETOOLONG: 37,
  ENETUNREACH: 40,
  ENOSPC: 51,
  EROFS: 69,
} as const;

/** The address of a function of the guest. The references are never released, so no cell can free it. */
export function findInGuest(runtime: Runtime, moduleName: string, name: string): number {
  const module = runtime._PyImport_ImportModule(
    runtime.stringToNewUTF8(`codewright_guest.${moduleName}`),
  );
  const found = module && runtime._PyObject_GetAttrString(module, runtime.stringToNewUTF8(name));
  if (found) return found;
  runtime._PyErr_Print();
  throw new Error('the runner could not be imported');
}

/** A folder's children. Anything else has none. */
export function childrenOf(node: FsNode): Record<string, FsNode> {
  const { contents } = node;
  return contents && !ArrayBuffer.isView(contents) ? contents : {};
}

/** `root` and all beneath it. */
export function treeOf(root: FsNode): FsNode[] {
  const nodes = [root];
  for (const node of nodes) for (const child of Object.values(childrenOf(node))) nodes.push(child);
  return nodes;
}
