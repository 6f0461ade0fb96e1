/** An image is the length of a header, the header as JSON in UTF-16, and the heap without its stack. */
import { type MountedEntry, readMounted } from './disk.js';
import { findInGuest, type Runtime } from './emscripten.js';
import { aroundStack, heapInUse, type Piece, restoreHeap } from './heap.js';
import { type HostCalls, send, Target } from './host.js';
import type { Linker, LinkStep } from './linker.js';

/** Pyodide's runtime, and what watches the state that it keeps outside the heap. */
export interface Machine {
  runtime: Runtime;
  host: HostCalls;
  linker: Linker;
  readings: Readings;
  /** The shared libraries of the image that it is for, by their paths. */
  libraries: ReadonlyMap<string, WebAssembly.Module>;
}

/** What the realm has taken from the host's clock and entropy. */
export interface Readings {
  /** Added to the process's age, so that a monotonic clock goes on from an image's. */
  clockStartMs: number;
  entropyCount: number;
}

interface Header {
  steps: readonly LinkStep[];
  clockMs: number;
}

/** `unfit`: it worked, but left what no image can hold, or what kernels must not share. */
type Outcome = 'kept' | 'unfit' | 'broken';

/** Makes an image with packages, in an interpreter that was loaded from the bare one. */
export interface PackageLoader {
  /** Takes the `env` and the `timeZone`, as JSON. */
  begin(settings: string): Outcome;
  load(module: string): Outcome;
  /** Sends the image to the host. */
  save(): Outcome;
}

const LENGTH_BYTES = 4;

/** Imports the runner into a CPython that has just started, and sends the image to the host. */
export function saveBareImage(machine: Machine): void {
  findInGuest(machine.runtime, 'wasm', 'serve_one');
  saveImage(machine, []);
}

/** Nothing runs until `begin` is called. */
export function packageLoader(machine: Machine): PackageLoader {
  const { runtime, linker, readings } = machine;
  const { FS } = runtime;
  const listOpen = () => [FS.currentPath, ...FS.streams.flatMap((each) => each?.fd ?? [])].join();

  /** Calls a function of wasm_packages.py, which says whether what it left is fit to be kept. */
  function call(name: string, argument: string, mayUseEntropy = false): Outcome {
    const [open, entropyCount] = [listOpen(), readings.entropyCount];
    const text = runtime._PyUnicode_FromString(runtime.stringToNewUTF8(argument));
    const result = runtime._PyObject_CallOneArg(findInGuest(runtime, 'wasm_packages', name), text);
    if (!result) return 'broken';

    const hasSecret = !mayUseEntropy && readings.entropyCount > entropyCount;
    const isFit = runtime._PyObject_IsTrue(result) && linker.steps && listOpen() === open;
    return isFit && !hasSecret ? 'kept' : 'unfit';
  }

  return {
    begin(settings) {
      linker.record();
      const outcome = call('begin', settings);
      return outcome === 'kept' ? call('load_generators', '', true) : outcome;
    },
    load: (module) => call('load', module),
    save() {
      const outcome = call('finish', '');
      if (outcome === 'kept') saveImage(machine, linker.steps ?? []);
      return outcome;
    },
  };
}

function saveImage({ runtime, host }: Machine, steps: Header['steps']): void {
  const header: Header = { steps, clockMs: performance.now() };
  const text = Uint16Array.from(JSON.stringify(header).split(''), (unit) => unit.charCodeAt(0));
  for (const part of [Uint32Array.of(text.length), text]) {
    send(host, Target.image, new Uint8Array(part.buffer));
  }
  for (const { bytes } of heapInUse(runtime)) send(host, Target.image, bytes);
}

function readImage(image: Uint8Array): { header: Header; bytes: Uint8Array } {
  const [length = 0] = new Uint32Array(image.buffer, 0, 1);
  const text = new Uint16Array(image.buffer, LENGTH_BYTES, length);
  const header = JSON.parse(Array.from(text, (unit) => String.fromCharCode(unit)).join(''));
  return { header, bytes: image.subarray(LENGTH_BYTES + text.byteLength) };
}

/** Compiles an image's shared libraries in the background, while Pyodide starts. */
export async function compileLibraries(
  image: Uint8Array,
  mounts: readonly MountedEntry[],
  host: HostCalls,
): Promise<Machine['libraries']> {
  const paths = new Set(
    readImage(image).header.steps.flatMap((step) =>
      step.kind === 'library' ? step.loaded.map(({ path }) => path) : [],
    ),
  );
  const files = mounts.flatMap(({ path, file }, index) =>
    file && paths.has(path) ? { path, size: file.size, index } : [],
  );
  // The compiler takes a copy at once, so one buffer serves all.
  const buffer = new Uint8Array(Math.max(0, ...files.map(({ size }) => size)));
  const compiling = files.map(({ path, size, index }) => {
    const bytes = buffer.subarray(0, size);
    readMounted(host, index, 0, bytes);
    return WebAssembly.compile(bytes).then((module) => [path, module] as const);
  });
  return new Map(await Promise.all(compiling));
}

/** Makes the interpreter what it was when the image was saved. Gives the heap that is in `image`. */
export function loadImage(machine: Machine, image: Uint8Array): Piece[] {
  const { runtime, linker, readings, libraries } = machine;
  const { header, bytes } = readImage(image);
  const heap = aroundStack(runtime, bytes, runtime._emscripten_stack_get_end());

  readings.clockStartMs = header.clockMs;
  restoreHeap(runtime, heap);
  if (header.steps.length > 0) {
    linker.repeat(header.steps, libraries);
    restoreHeap(runtime, heap);
  }
  return heap;
}
