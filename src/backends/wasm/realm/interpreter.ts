import { Disk } from './disk.js';
import type { FsStream, Runtime } from './emscripten.js';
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
  const heap = new HeapCopy(runtime);
  heap.save();
  return heap.toImage();
}

/** Resumes from an image. */
export function resume(runtime: Runtime, image: Uint8Array, diskBytes: number): Interpreter {
  const fresh = HeapCopy.fromImage(runtime, image);
  fresh.restore();
  const serveOne = findInRunner(runtime, 'serve_one');
  const checkRestored = findInRunner(runtime, 'check_restored');
  const disk = new Disk(runtime, diskBytes);
  const start = new Checkpoint(runtime, fresh);
  const heap = new HeapCopy(runtime);
  let latest: Checkpoint | undefined;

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
      heap.save();
      latest = new Checkpoint(runtime, heap);
    },

    undo() {
      disk.reindex();
      if (latest?.hasSameLibraries) {
        latest.restore();
        if (runtime._PyObject_CallNoArgs(checkRestored)) return 'restored';
      }
      if (!start.hasSameLibraries) return 'unusable';
      start.restore();
      return 'lost';
    },

    reset() {
      if (!start.hasSameLibraries) return false;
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

interface Descriptor {
  stream: FsStream;
  number: number;
  shared: FsStream['shared'];
}

/** The interpreter at one moment: its heap, and what it keeps outside the heap. */
class Checkpoint {
  readonly #runtime: Runtime;
  readonly #heap: HeapCopy;
  readonly #stackPointer: number;
  readonly #folder: string;
  readonly #descriptors: Descriptor[];
  readonly #libraries: string;

  /** `heap` must hold the heap as it is now. */
  constructor(runtime: Runtime, heap: HeapCopy) {
    this.#runtime = runtime;
    this.#heap = heap;
    this.#stackPointer = runtime.stackSave();
    this.#folder = runtime.FS.currentPath;
    this.#descriptors = runtime.FS.streams.flatMap((stream, number) =>
      stream ? [{ stream, number, shared: { ...stream.shared } }] : [],
    );
    this.#libraries = librariesOf(runtime);
  }

  /** A shared library that was loaded since would outlive its data. */
  get hasSameLibraries(): boolean {
    return this.#libraries === librariesOf(this.#runtime);
  }

  restore(): void {
    const { FS } = this.#runtime;
    this.#heap.restore();
    this.#runtime.stackRestore(this.#stackPointer);
    FS.currentPath = this.#folder;

    FS.streams.length = 0;
    for (const { stream, number, shared } of this.#descriptors) {
      Object.assign(stream.shared, shared);
      stream.fd = number;
      FS.streams[number] = stream;
    }
  }
}

function librariesOf({ LDSO }: Runtime): string {
  return Object.keys(LDSO.loadedLibsByName).join();
}

// A copy is kept in blocks, so that it grows with the heap and leaves no garbage.
const BLOCK_BYTES = 1024 * 1024;

/** A copy of the interpreter's memory, taken while no Python runs. */
class HeapCopy {
  readonly #runtime: Runtime;
  #blocks: Uint8Array[] = [];
  #end = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** A copy that lives in `image`, which {@link toImage} made. */
  static fromImage(runtime: Runtime, image: Uint8Array): HeapCopy {
    const copy = new HeapCopy(runtime);
    const stackBytes = runtime._emscripten_stack_get_base() - runtime._emscripten_stack_get_end();
    copy.#end = image.length + stackBytes;
    let offset = 0;
    for (const [start, end] of copy.#spans()) {
      copy.#blocks.push(image.subarray(offset, offset + end - start));
      offset += end - start;
    }
    return copy;
  }

  save(): void {
    const heap = new Uint8Array(this.#runtime.memory.buffer);
    this.#end = this.#runtime._sbrk(0);
    const spans = this.#spans();
    this.#blocks = spans.map(([start, end], index) => {
      const block = this.#blocks[index] ?? new Uint8Array(BLOCK_BYTES);
      block.set(heap.subarray(start, end));
      return block;
    });
  }

  restore(): void {
    const runtime = this.#runtime;
    // Growing also renews Emscripten's views, which a crash during growth leaves detached.
    const size = runtime.memory.buffer.byteLength;
    if (this.#end > size || runtime.HEAPU8.length !== size) {
      runtime.growMemory(Math.max(size, this.#end));
    }

    const heap = new Uint8Array(runtime.memory.buffer);
    for (const [bytes, start] of this.#pieces()) heap.set(bytes, start);
  }

  toImage(): Uint8Array {
    const pieces = this.#pieces().map(([bytes]) => bytes);
    const image = new Uint8Array(pieces.reduce((total, bytes) => total + bytes.length, 0));
    let offset = 0;
    for (const bytes of pieces) {
      image.set(bytes, offset);
      offset += bytes.length;
    }
    return image;
  }

  #pieces(): [bytes: Uint8Array, start: number][] {
    return this.#spans().flatMap(([start, end], index) => {
      const block = this.#blocks[index];
      return block ? [[block.subarray(0, end - start), start]] : [];
    });
  }

  /** The memory in use. The C stack is empty between requests, so it is left out. */
  #spans(): [start: number, end: number][] {
    const runtime = this.#runtime;
    const regions = [
      [0, runtime._emscripten_stack_get_end()],
      [runtime._emscripten_stack_get_base(), this.#end],
    ] as const;

    const spans: [number, number][] = [];
    for (const [from, to] of regions) {
      for (let start = from; start < to; start += BLOCK_BYTES) {
        spans.push([start, Math.min(start + BLOCK_BYTES, to)]);
      }
    }
    return spans;
  }
}
