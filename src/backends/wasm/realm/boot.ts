import { openDevices } from './devices.js';
import { WORKING_FOLDER } from './disk.js';
import type { Imports, Runtime } from './emscripten.js';
import type { HostCalls } from './host.js';
import { addMounts, PACKAGES_FOLDER } from './mounts.js';
import { refuseBrokenPaths, replaceSystemCalls } from './system-calls.js';

/** What Emscripten's runtime is started from. All of it belongs to the realm. */
export interface BootParts {
  /** The default export of pyodide.asm.mjs. */
  createRuntime(settings: object): Promise<Runtime>;
  wasm: Promise<WebAssembly.Module>;
  files: Map<string, Uint8Array>;
  mounts: string;
  /** With an image to load, CPython's own start-up is skipped. */
  runMain: boolean;
}

const ENVIRONMENT = {
  HOME: '/tmp',
  PWD: WORKING_FOLDER,
  USER: 'user',
  LOGNAME: 'user',
  PYTHONPATH: '/lib/codewright:/lib/codewright/data/tzdata.zip',
  LD_LIBRARY_PATH: `${PACKAGES_FOLDER}/.libs`,
  MPLBACKEND: 'Agg',
  PYTHONHASHSEED: '0',
  PYTHONUTF8: '1',
  PYTHONDONTWRITEBYTECODE: '1',
};

/**
 * Starts Pyodide's build of CPython without Pyodide's own loader. So there is no `js` module, no
 * event loop that depends on the host's, and no proxy whose state a restore would miss.
 */
export async function boot(parts: BootParts, host: HostCalls): Promise<Runtime> {
  const wasm = await parts.wasm;
  const errorMarker = Symbol('error');

  return parts.createRuntime({
    API: { config: {}, runtimeEnv: { IN_SHELL: true } },
    thisProgram: 'python',
    arguments: [],
    noInitialRun: !parts.runMain,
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
      replaceSystemCalls(imports.env, this, host);
      receive(new WebAssembly.Instance(wasm, imports), wasm);
    },

    preRun: [
      (runtime: Runtime) => {
        const { FS, ENV } = runtime;
        refuseBrokenPaths(runtime);
        Object.assign(ENV, ENVIRONMENT);
        for (const [path, bytes] of parts.files) {
          FS.mkdirTree(path.slice(0, path.lastIndexOf('/')));
          FS.writeFile(path, bytes, { canOwn: true });
        }
        addMounts(FS, host, parts.mounts);
        FS.mkdirTree(WORKING_FOLDER);
        FS.chdir(WORKING_FOLDER);
        openDevices(FS, host);
      },
    ],
  });
}
