/** What the worker can call inside the realm. */
import { addMounts, type MountedEntry, PACKAGES_FOLDER, WORKING_FOLDER } from './disk.js';
import type { Imports, Runtime } from './emscripten.js';
import { type HostCalls, seal, transfer } from './host.js';
import { compileLibraries, type Machine, type Readings } from './image.js';
import { Linker } from './linker.js';
import { openDevices, refuseBrokenPaths, replaceSystemCalls } from './system-calls.js';

export { transfer } from './host.js';
export { packageLoader, saveBareImage } from './image.js';
export { resume } from './interpreter.js';

const ENVIRONMENT = {
  HOME: '/tmp',
  PWD: WORKING_FOLDER,
  USER: 'user',
  LOGNAME: 'user',
  PYTHONPATH: '/lib/codewright:/lib/codewright/data/tzdata.zip',
  // Pyodide's loader searches its shared libraries, and then site-packages.
  LD_LIBRARY_PATH: `${PACKAGES_FOLDER}/.libs:${PACKAGES_FOLDER}`,
  MPLBACKEND: 'Agg',
  PYTHONHASHSEED: '0',
  PYTHONUTF8: '1',
  PYTHONDONTWRITEBYTECODE: '1',
};

const files = new Map<string, Uint8Array>();

/** A byte array of the realm's own, for the host to fill. */
export function allocate(size: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(size);
}

/** Adds a read-only file. Its bytes come from {@link allocate}. */
export function addFile(path: string, bytes: Uint8Array): void {
  files.set(path, bytes);
}

/** Compiles in the background, while the host loads the rest. */
export function compile(wasm: Uint8Array<ArrayBuffer>): Promise<WebAssembly.Module> {
  return WebAssembly.compile(wasm);
}

/**
 * Starts Pyodide's build of CPython without Pyodide's own loader. So there is no `js` module, no
 * event loop that depends on the host's, and no proxy whose state a restore would miss.
 *
 * `createRuntime` is the default export of pyodide.asm.mjs. With an `image` to load later, CPython's
 * own start-up is skipped. `listing` has, as JSON, the files that stay on the host.
 * Only `calls` is the host's, and it is not kept.
 */
export async function start(
  calls: HostCalls,
  createRuntime: (settings: object) => Promise<Runtime>,
  compiling: Promise<WebAssembly.Module>,
  image: Uint8Array | undefined,
  listing: string,
): Promise<Machine> {
  const host = seal(calls);
  const readings = { clockStartMs: 0, entropyCount: 0 };
  prepareGlobals(host, readings);
  const mounts: MountedEntry[] = JSON.parse(listing);
  const wasm = await compiling;
  const libraries = image && compileLibraries(image, mounts, host);
  const errorMarker = Symbol('error');
  let linker: Linker | undefined;

  const runtime = await createRuntime({
    API: { config: {}, runtimeEnv: { IN_SHELL: true } },
    thisProgram: 'python',
    arguments: [],
    noInitialRun: image !== undefined,
    noFSInit: true,

    instantiateWasm(
      this: Runtime,
      imports: { env: Imports },
      receive: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void,
    ) {
      Object.assign(imports.env, {
        Jsv_GetError_import: () => errorMarker,
        JsvError_Check: (value: unknown) => value === errorMarker,
      });
      linker = new Linker(this, imports.env);
      replaceSystemCalls(imports.env, this, host);
      receive(new WebAssembly.Instance(wasm, imports), wasm);
    },

    preRun: [
      (runtime: Runtime) => {
        const { FS, ENV } = runtime;
        refuseBrokenPaths(runtime);
        Object.assign(ENV, ENVIRONMENT);
        for (const [path, bytes] of files) {
          FS.mkdirTree(path.slice(0, path.lastIndexOf('/')));
          FS.writeFile(path, bytes, { canOwn: true });
        }
        addMounts(runtime, host, mounts);
        FS.mkdirTree(WORKING_FOLDER);
        FS.chdir(WORKING_FOLDER);
        // As on `native`, unless a mount is there.
        FS.mkdirTree('/mnt');
        if (!FS.analyzePath('/mnt/data').exists) FS.symlink(WORKING_FOLDER, '/mnt/data');
        openDevices(FS, host);
      },
    ],
  });
  if (!linker) throw new Error('Pyodide started without its module');
  return { runtime, host, linker, readings, libraries: (await libraries) ?? new Map() };
}

/** Defines what Pyodide expects of a browser, and removes what would call into Node. */
function prepareGlobals(host: HostCalls, readings: Readings): void {
  const ignore = () => {};
  Object.assign(globalThis, {
    // In a worker, Emscripten takes its randomness from `crypto`. In a shell it runs a command.
    WorkerGlobalScope: true,
    console: { log: ignore, warn: ignore, error: ignore },
    performance: { now: () => readings.clockStartMs + host.now() },
    // The realm's event loop never turns, so no timer could fire.
    setTimeout: ignore,
    clearTimeout: ignore,
    crypto: {
      getRandomValues(view: Uint8Array): void {
        readings.entropyCount += 1;
        for (let offset = 0; offset < view.length; offset += transfer.length) {
          const size = host.fillRandom(Math.min(transfer.length, view.length - offset));
          view.set(transfer.subarray(0, size), offset);
        }
      },
    },
  });

  // Where V8 can switch stacks Pyodide would, and that needs its loader and an event loop.
  for (const name of ['Suspending', 'Suspender', 'promising'])
    Reflect.deleteProperty(WebAssembly, name);

  // Node implements these, and formats stack traces, in its own realm: an error raised there
  // would be a host object. With no stack trace limit, V8 never asks Node for a trace.
  Reflect.deleteProperty(WebAssembly, 'compileStreaming');
  Reflect.deleteProperty(WebAssembly, 'instantiateStreaming');
  const fixed = { writable: false, configurable: false };
  Object.defineProperties(Error, {
    stackTraceLimit: { ...fixed, value: undefined },
    prepareStackTrace: { ...fixed, value: undefined },
    captureStackTrace: { ...fixed, value: ignore },
  });
  Object.defineProperty(globalThis, 'Error', { ...fixed, value: Error });
}
