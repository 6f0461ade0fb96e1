import type { FsStream, Runtime } from './emscripten.js';
import type { HeapCopy } from './heap.js';

interface Descriptor {
  stream: FsStream;
  number: number;
  shared: FsStream['shared'];
}

/** The interpreter at one moment: its heap, and what it keeps outside the heap. */
export class Checkpoint {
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
