import { Checkpoint, HeapCopy } from './checkpoint.js';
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
