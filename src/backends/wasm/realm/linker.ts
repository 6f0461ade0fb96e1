import { PACKAGES_FOLDER } from './disk.js';
import type { Imports, Runtime } from './emscripten.js';

/** A change to the table of functions or the list of libraries. Neither is in the heap. */
type Change =
  /** `loaded` has the library, after those that it needs, unless they were there already. */
  | { kind: 'library'; handle: number; loaded: Placed[]; exportedSlots: number[] }
  | { kind: 'symbol'; handle: number; name: string }
  /** The slot of a `ctypes` callback. */
  | { kind: 'slot' }
  | { kind: 'callback'; parameters: number[] };

/** A shared library, and the address of its data. */
interface Placed {
  path: string;
  address: number;
}

/** A change, and the size that it left the table at. */
export type LinkStep = Change & { tableSize: number };

type LibraryImports = WebAssembly.Imports & { env: WebAssembly.ModuleImports };

// In the C library's record of a shared library: where it has read the file to.
const FILE_DATA_OFFSET = 28;
const FILE_SIZE_OFFSET = 32;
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
  readonly #resolved: Partial<Runtime['GOT']> = Object.create(null);
  /** Absent unless it is recording, and all that it has seen can be repeated. */
  #steps: LinkStep[] | undefined;
  #tableSize = 0;
  /** What the `dlopen` under way has loaded. */
  #loaded: Placed[] | undefined;
  /** While a `dlopen` is repeated: its libraries that are still to come. */
  #awaited: Placed[] = [];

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
    const isForeign = (step: LinkStep) =>
      step.kind === 'library' &&
      step.loaded.some(({ path }) => !path.startsWith(`${PACKAGES_FOLDER}/`));
    return this.#steps?.some(isForeign) || this.#size() !== this.#tableSize
      ? undefined
      : this.#steps;
  }

  record(): void {
    this.#steps = [];
    this.#tableSize = this.#size();
  }

  /** Needs the heap that the steps led to, and spoils it: it has to be loaded again afterwards. */
  repeat(steps: readonly LinkStep[], compiled: ReadonlyMap<string, WebAssembly.Module>): void {
    const runtime = this.#runtime;
    // Emscripten takes a compiled module wherever it takes a library's bytes.
    const { readFile } = runtime.FS;
    runtime.FS.readFile = (path) => compiled.get(path) ?? readFile(path);
    const release = prepareTable(runtime.wasmTable, steps);

    for (const step of steps) {
      if (step.kind === 'library') {
        this.#awaited = [...step.loaded];
        if (!this.#open(step.handle) || this.#awaited.length > 0) {
          throw new Error('a shared library of its packages could not be loaded');
        }
      } else if (step.kind === 'symbol') {
        const name = runtime.stringToNewUTF8(step.name);
        this.#call('_dlsym_js', step.handle, name, runtime._malloc(4));
      } else if (step.kind === 'slot') runtime.wasmTable.grow(1);
      else this.#call('ffi_prep_closure_loc_js', ...step.parameters);

      if (this.#size() !== step.tableSize) throw new Error('its packages do not fit their image');
    }
    runtime.FS.readFile = readFile;
    release();
  }

  #open(handle: number): unknown {
    const [size, outer] = [this.#size(), this.#loaded];
    const loaded: Placed[] = [];
    this.#hideResolved();
    this.#loaded = loaded;
    let isOpen: unknown;
    try {
      isOpen = this.#call('_dlopen_js', handle);
    } finally {
      this.#loaded = outer;
      if (!isOpen && !outer) this.#forgetFailure();
    }

    if (isOpen) {
      this.#freeFile(handle);
      const exportedSlots = this.#steps ? this.#exportedSlotsFrom(size) : [];
      this.#note({ kind: 'library', handle, loaded, exportedSlots }, size);
    } else if (loaded.length > 0) this.#steps = undefined;
    return isOpen;
  }

  /** The slots, from `first` on, whose functions some library exports. */
  #exportedSlotsFrom(first: number): number[] {
    const { LDSO, wasmTable } = this.#runtime;
    const libraries = Object.values(LDSO.loadedLibsByName);
    const exported = new Set(libraries.flatMap(({ exports }) => Object.values(Object(exports))));
    const slots = Array.from({ length: this.#size() - first }, (_, index) => first + index);
    return slots.filter((slot) => exported.has(wasmTable.get(slot)));
  }

  /** The C library would keep the whole file in the heap, for threads that do not exist here. */
  #freeFile(handle: number): void {
    const record = new DataView(this.#runtime.memory.buffer, handle >>> 0);
    if (record.getUint32(FILE_SIZE_OFFSET) === 0) return;
    this.#runtime._free(record.getUint32(FILE_DATA_OFFSET, true));
    for (const offset of [FILE_DATA_OFFSET, FILE_SIZE_OFFSET]) record.setUint32(offset, 0);
  }

  /**
   * For each library, Emscripten looks through all its 9,000 symbols for any that are unresolved.
   * Between libraries none is, so they move to the prototype, where they are found only by name.
   */
  #hideResolved(): void {
    const { GOT } = this.#runtime;
    for (const name of Object.keys(GOT)) {
      this.#resolved[name] = GOT[name];
      delete GOT[name];
    }
    Object.setPrototypeOf(GOT, this.#resolved);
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
    const libraries = Object.entries(this.#runtime.LDSO.loadedLibsByName);
    const [path = ''] = libraries.findLast(([, { exports }]) => exports === 'loading') ?? [];
    this.#loaded?.push({ path, address: offered });
    const place = this.#awaited.shift()?.address;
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

/**
 * Spares V8 work until it is released. V8 copies a table for each library whenever it outgrows its
 * room, so it is grown once, and Emscripten thinks that it grows step by step. Emscripten also
 * reads each new slot, which makes an object, though it can only ever look up those that are exported.
 */
function prepareTable(table: WebAssembly.Table, steps: readonly LinkStep[]): () => void {
  const first = table.length;
  table.grow((steps.at(-1)?.tableSize ?? first) - first);
  const exported = new Set(
    steps.flatMap((step) => (step.kind === 'library' ? step.exportedSlots : [])),
  );
  const read = table.get.bind(table);

  let length = first;
  const get = (slot: number) => (slot < first || exported.has(slot) ? read(slot) : null);
  const grow = (count: number) => {
    length += count;
    return length - count;
  };
  const shadows = {
    length: { configurable: true, get: () => length },
    get: { configurable: true, value: get },
    grow: { configurable: true, value: grow },
  };
  Object.defineProperties(table, shadows);
  return () => {
    for (const name of Object.keys(shadows)) Reflect.deleteProperty(table, name);
  };
}
