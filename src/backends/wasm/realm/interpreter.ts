import { Disk } from './disk.js';
import type { Runtime } from './emscripten.js';
import { Crash } from './system-calls.js';

/** What the worker asks of the realm. Once a guest has run, only primitives come back. */
export interface Interpreter {
  /** Has the runner answer one request. Gives the reason if Python crashed, else `''`. */
  serve(): string;
  checkpoint(): void;
  /** Goes back to the checkpoint, or failing that to the image. `unusable`: neither is safe. */
  undo(): 'restored' | 'lost' | 'unusable';
  /** Goes back to the image, with empty folders. Says whether that was safe. */
  reset(): boolean;
}

/** Imports the runner into a CPython that has just started, and gives the heap as an image. */
export function makeImage(runtime: Runtime): Uint8Array {
  findInRunner(runtime, 'serve_one');
  const [below, above] = heapInUse(runtime);
  const image = new Uint8Array(below.bytes.length + above.bytes.length);
  image.set(below.bytes);
  image.set(above.bytes, below.bytes.length);
  return image;
}

/** Resumes from an image. */
export function resume(runtime: Runtime, image: Uint8Array, diskBytes: number): Interpreter {
  const fresh = aroundStack(runtime, image, runtime._emscripten_stack_get_end());
  restoreHeap(runtime, fresh);
  const serveOne = findInRunner(runtime, 'serve_one');
  const checkRestored = findInRunner(runtime, 'check_restored');
  const disk = new Disk(runtime, diskBytes);
  const start = checkpointOf(runtime, fresh);
  const blocks: Uint8Array[] = [];
  let latest: typeof start | undefined;

  return {
    serve() {
      try {
        // A raw export, since Pyodide's `runPython` refuses all work after one crash.
        return runtime._PyObject_CallNoArgs(serveOne) ? '' : 'the cell broke its runner';
      } catch (error) {
        if (error instanceof RangeError) return 'its stack overflowed';
        return error instanceof Crash ? error.message : `it hit a fault (${String(error)})`;
      }
    },

    checkpoint() {
      latest = checkpointOf(runtime, copyHeap(runtime, blocks));
    },

    undo() {
      disk.reindex();
      if (latest?.hasSameLibraries()) {
        latest.restore();
        if (runtime._PyObject_CallNoArgs(checkRestored)) return 'restored';
      }
      if (!start.hasSameLibraries()) return 'unusable';
      start.restore();
      return 'lost';
    },

    reset() {
      if (!start.hasSameLibraries()) return false;
      latest = undefined;
      disk.empty();
      start.restore();
      return true;
    },
  };
}

/** The address of one of its functions. The references are never released, so no cell can free it. */
function findInRunner(runtime: Runtime, name: string): number {
  const module = runtime._PyImport_ImportModule(runtime.stringToNewUTF8('codewright_guest.wasm'));
  const found = module && runtime._PyObject_GetAttrString(module, runtime.stringToNewUTF8(name));
  if (found) return found;
  runtime._PyErr_Print();
  throw new Error('the runner could not be imported');
}

/** The interpreter as it is now: `heap`, which must be a copy, and what is kept outside the heap. */
function checkpointOf(runtime: Runtime, heap: Piece[]) {
  const { FS } = runtime;
  const listLibraries = () => Object.keys(runtime.LDSO.loadedLibsByName).join();
  const libraries = listLibraries();
  const stackPointer = runtime.stackSave();
  const folder = FS.currentPath;
  const descriptors = FS.streams.flatMap((stream, number) =>
    stream ? [{ stream, number, shared: { ...stream.shared } }] : [],
  );

  return {
    /** A shared library that was loaded since would outlive its data. */
    hasSameLibraries: () => listLibraries() === libraries,

    restore(): void {
      restoreHeap(runtime, heap);
      runtime.stackRestore(stackPointer);
      FS.currentPath = folder;

      FS.streams.length = 0;
      for (const { stream, number, shared } of descriptors) {
        Object.assign(stream.shared, shared);
        stream.fd = number;
        FS.streams[number] = stream;
      }
    },
  };
}

/** Some of the interpreter's memory, and its address. */
interface Piece {
  start: number;
  bytes: Uint8Array;
}

const BLOCK_BYTES = 1024 * 1024;

/** Views of the memory in use. The C stack is empty between requests, so it is left out. */
function heapInUse(runtime: Runtime): [Piece, Piece] {
  const heap = new Uint8Array(runtime.memory.buffer).subarray(0, runtime._sbrk(0));
  return aroundStack(runtime, heap, runtime._emscripten_stack_get_base());
}

/** The memory below the C stack, and that above it, which is in `bytes` from `aboveAt` on. */
function aroundStack(runtime: Runtime, bytes: Uint8Array, aboveAt: number): [Piece, Piece] {
  return [
    { start: 0, bytes: bytes.subarray(0, runtime._emscripten_stack_get_end()) },
    { start: runtime._emscripten_stack_get_base(), bytes: bytes.subarray(aboveAt) },
  ];
}

/** Each copy overwrites the last one's `blocks`, so it grows with the heap and leaves no garbage. */
function copyHeap(runtime: Runtime, blocks: Uint8Array[]): Piece[] {
  const copy: Piece[] = [];
  for (const { start, bytes } of heapInUse(runtime)) {
    for (let offset = 0; offset < bytes.length; offset += BLOCK_BYTES) {
      const part = bytes.subarray(offset, offset + BLOCK_BYTES);
      const block = blocks[copy.length] ?? new Uint8Array(BLOCK_BYTES);
      block.set(part);
      blocks[copy.length] = block;
      copy.push({ start: start + offset, bytes: block.subarray(0, part.length) });
    }
  }
  blocks.length = copy.length;
  return copy;
}

function restoreHeap(runtime: Runtime, pieces: Piece[]): void {
  const end = Math.max(...pieces.map(({ start, bytes }) => start + bytes.length));
  const size = runtime.memory.buffer.byteLength;
  // Growing also renews Emscripten's views, which a crash during growth leaves detached.
  if (end > size || runtime.HEAPU8.length !== size) runtime.growMemory(Math.max(size, end));

  const heap = new Uint8Array(runtime.memory.buffer);
  for (const { start, bytes } of pieces) heap.set(bytes, start);
}
