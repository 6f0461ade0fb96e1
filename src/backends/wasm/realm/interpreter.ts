import { addBaseline } from './baseline.js';
import { addMounts, Disk } from './disk.js';
import { findInGuest, type Runtime } from './emscripten.js';
import { copyHeap, type Piece, restoreHeap } from './heap.js';
import { loadImage, type Machine } from './image.js';
import { Crash } from './system-calls.js';

/** What the worker asks of the realm. Once a guest has run, only primitives come back. */
export interface Interpreter {
  /** Loads the image, once, before all else. Gives the reason if it could not, else `''`. */
  load(): string;
  /** Has the runner answer one request. Gives the reason if Python crashed, else `''`. */
  serve(): string;
  /** Adds read-only entries, given as JSON. `first` is the number of the first of them. */
  mount(listing: string, first: number): void;
  /** Likewise fills the working folder, with entries that can be changed. */
  lay(listing: string, first: number): void;
  checkpoint(): void;
  /** Writes to stdout the stack of a cell that has been stopped. It runs no Python. */
  writeStack(): void;
  /** Goes back to the checkpoint, or failing that to the image. `unusable`: neither is safe. */
  undo(): 'restored' | 'lost' | 'unusable';
  /** Goes back to the image, with empty folders. Says whether that was safe. */
  reset(): boolean;
}

/**
 * An interpreter that will start from an image. No code of the image's has run when this returns.
 * With `looksForStops`, Python keeps asking the host whether it is to stop.
 */
export function resume(
  machine: Machine,
  bytes: Uint8Array,
  diskBytes: number,
  looksForStops = false,
): Interpreter {
  const { runtime } = machine;
  const disk = new Disk(runtime, diskBytes);
  const blocks: Uint8Array[] = [];
  let start: Checkpoint | undefined;
  let latest: Checkpoint | undefined;
  let serveOne = 0;
  let checkRestored = 0;

  return {
    load() {
      try {
        start = checkpointOf(runtime, loadImage(machine, bytes));
        serveOne = findInGuest(runtime, 'wasm', 'serve_one');
        checkRestored = findInGuest(runtime, 'wasm', 'check_restored');
        return '';
      } catch (error) {
        return String(error);
      }
    },

    serve() {
      try {
        runtime.HEAPU8[runtime._Py_EMSCRIPTEN_SIGNAL_HANDLING] = Number(looksForStops);
        // A raw export, since Pyodide's `runPython` refuses all work after one crash.
        return runtime._PyObject_CallNoArgs(serveOne) ? '' : 'the cell broke its runner';
      } catch (error) {
        if (error instanceof RangeError) return 'its stack overflowed';
        return error instanceof Crash ? error.message : `it hit a fault (${String(error)})`;
      }
    },

    lay(listing, first) {
      disk.addBaseline(() => addBaseline(runtime, machine.host, JSON.parse(listing), first));
    },

    mount(listing, first) {
      disk.addReadOnly(() => addMounts(runtime, machine.host, JSON.parse(listing), first));
    },

    checkpoint() {
      latest = checkpointOf(runtime, copyHeap(runtime, blocks));
    },

    writeStack: () => runtime._dump_traceback(),

    undo() {
      disk.reindex();
      if (latest?.hasSameLibraries()) {
        latest.restore();
        if (runtime._PyObject_CallNoArgs(checkRestored)) return 'restored';
      }
      if (!start?.hasSameLibraries()) return 'unusable';
      start.restore();
      return 'lost';
    },

    reset() {
      if (!start?.hasSameLibraries()) return false;
      latest = undefined;
      disk.empty();
      start.restore();
      return true;
    },
  };
}

type Checkpoint = ReturnType<typeof checkpointOf>;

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
