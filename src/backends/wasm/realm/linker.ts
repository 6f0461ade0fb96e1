import { PACKAGES_FOLDER } from './disk.js';
import type { Imports, Runtime } from './emscripten.js';

/** A change to the table of functions or the list of libraries. Neither is in the heap. */
type Change =
  /** `addresses` are those of the data of each library that this one call loaded. */
  | { kind: 'library'; handle: number; addresses: number[] }
  | { kind: 'symbol'; handle: number; name: string }
  /** The slot of a `ctypes` callback. */
  | { kind: 'slot' }
  | { kind: 'callback'; parameters: number[] };

/** A change, and the size that it left the table at. */
export type LinkStep = Change & { tableSize: number };

type LibraryImports = WebAssembly.Imports & { env: WebAssembly.ModuleImports };

// In the C library's record of a shared library: where it has read the file to, for a moment.
const FILE_DATA_OFFSET = 28;
const UNRESOLVED = -1;
// What these did is in the heap already.
const INITIALISERS = ['__wasm_apply_data_relocs', '__wasm_call_ctors'];

/**
 * Stands before Emscripten's dynamic linker. A heap points into the table of functions, so it can
 * be loaded only where that was filled in the same order. This records the order, and repeats it.
 */
export class Linker {
  readonly #runtime: Runtime;
  readonly #real: Imports;
  /** Absent unless it is recording, and all that it has seen can be repeated. */
  #steps: LinkStep[] | undefined;
  #tableSize = 0;
  /** The addresses of the libraries that the `dlopen` under way has loaded. */
  #loaded: number[] | undefined;
  /** While a `dlopen` is repeated: the addresses that its libraries had. */
  #places: number[] | undefined;

  /** Takes over those of the main module's `imports` that change the table. */
  constructor(runtime: Runtime, imports: Imports) {
    this.#runtime = runtime;
    this.#real = { ...imports };

    const replacements: Imports = {
      _dlopen_js: (handle) => this.#open(handle),
      _dlsym_js: (handle, name, index) => {
        const size = this.#size();
        const address = this.#call('_dlsym_js', handle, name, index);
        if (this.#size() === size) return address;
        this.#note({ kind: 'symbol', handle, name: runtime.UTF8ToString(name) }, size);
        return address;
      },
      ffi_closure_alloc_js: (bytes, slot) => {
        const size = this.#size();
        const closure = this.#call('ffi_closure_alloc_js', bytes, slot);
        this.#note({ kind: 'slot' }, size);
        return closure;
      },
      ffi_prep_closure_loc_js: (...parameters) => {
        const status = this.#call('ffi_prep_closure_loc_js', ...parameters);
        if (status === 0) this.#note({ kind: 'callback', parameters }, this.#size());
        return status;
      },
      // A restore can bring a freed callback back, so its slot in the table is never reused.
      ffi_closure_free_js: (closure) => {
        this.#steps = this.#steps?.filter(
          (step) => step.kind !== 'callback' || step.parameters[0] !== closure,
        );
      },
    };
    // Emscripten keeps a function's signature on it, for shared libraries.
    for (const [name, call] of Object.entries(replacements)) {
      imports[name] = Object.assign(call, imports[name]);
    }

    WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
      construct: (Instance, [module, given]) =>
        this.#loaded && 'GOT.mem' in given
          ? this.#instantiate((linked) => new Instance(module, linked), given)
          : new Instance(module, given),
    });
  }

  /** What has been done since `record`, or `undefined` if that could not be repeated. */
  get steps(): readonly LinkStep[] | undefined {
    // Only the packages are sure to be the same files in every kernel.
    const isForeign = ([name, { exports }]: [string, { exports: unknown }]) =>
      exports !== 'loading' && name !== '__main__' && !name.startsWith(`${PACKAGES_FOLDER}/`);
    const hasForeign = Object.entries(this.#runtime.LDSO.loadedLibsByName).some(isForeign);
    return hasForeign || this.#size() !== this.#tableSize ? undefined : this.#steps;
  }

  record(): void {
    this.#steps = [];
    this.#tableSize = this.#size();
  }

  /** Needs the heap that the steps led to, and spoils it: it has to be loaded again afterwards. */
  repeat(steps: readonly LinkStep[]): void {
    const runtime = this.#runtime;
    for (const step of steps) {
      if (step.kind === 'library') {
        new DataView(runtime.memory.buffer).setUint32(step.handle + FILE_DATA_OFFSET, 0);
        this.#places = [...step.addresses];
        const isOpen = this.#open(step.handle);
        this.#places = undefined;
        if (!isOpen) throw new Error('a shared library of its packages could not be loaded');
      } else if (step.kind === 'symbol') {
        const name = runtime.stringToNewUTF8(step.name);
        this.#call('_dlsym_js', step.handle, name, runtime._malloc(4));
      } else if (step.kind === 'slot') runtime.wasmTable.grow(1);
      else this.#call('ffi_prep_closure_loc_js', ...step.parameters);

      if (this.#size() !== step.tableSize) throw new Error('its packages do not fit their image');
    }
  }

  #open(handle: number): unknown {
    const [size, outer] = [this.#size(), this.#loaded];
    const addresses: number[] = [];
    this.#loaded = addresses;
    let isOpen: unknown;
    try {
      isOpen = this.#call('_dlopen_js', handle);
    } finally {
      this.#loaded = outer;
      if (!isOpen && !outer) this.#forgetFailure();
    }

    if (isOpen) this.#note({ kind: 'library', handle, addresses }, size);
    else if (addresses.length > 0) this.#steps = undefined;
    return isOpen;
  }

  /** Else the library would seem to be loaded, and a symbol that it lacks would fail all later ones. */
  #forgetFailure(): void {
    const { LDSO, GOT } = this.#runtime;
    for (const [name, { exports }] of Object.entries(LDSO.loadedLibsByName)) {
      if (exports === 'loading') delete LDSO.loadedLibsByName[name];
    }
    for (const [name, { value }] of Object.entries(GOT)) if (value === UNRESOLVED) delete GOT[name];
  }

  #instantiate(
    create: (imports: LibraryImports) => WebAssembly.Instance,
    imports: LibraryImports,
  ): WebAssembly.Instance {
    const offered = Number(imports.env.__memory_base);
    const place = this.#places?.shift();
    this.#loaded?.push(offered);
    if (place === undefined) return create(imports);

    // Emscripten has set new memory aside, and will add that address to those that are exported.
    const env = new Proxy(imports.env, {
      get: (real, name: string) => (name === '__memory_base' ? place : real[name]),
    });
    const exports = { ...create({ ...imports, env }).exports };
    for (const name of INITIALISERS) delete exports[name];
    for (const [name, value] of Object.entries(exports)) {
      if (!this.#runtime.isImmutableGlobal(value)) continue;
      exports[name] = new WebAssembly.Global({ value: 'i32' }, value.value + place - offered);
    }
    return { exports };
  }

  #note(change: Change, sizeBefore: number): void {
    // Initialisers are not repeated, so what one of them asks for would come out of order.
    if (this.#loaded || sizeBefore !== this.#tableSize) this.#steps = undefined;
    this.#tableSize = this.#size();
    this.#steps?.push({ ...change, tableSize: this.#tableSize });
  }

  #call(name: string, ...numbers: number[]): unknown {
    return this.#real[name]?.(...numbers);
  }

  #size(): number {
    return this.#runtime.wasmTable.length;
  }
}
