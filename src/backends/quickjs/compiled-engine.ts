import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { hashOf } from '../../kernel/state/chunks.js';
import { CONTROLS_VERSION } from './controls-name.js';

// The URL extension needs WebAssembly features that Node 20 lacks.
const EXTENSIONS = ['encoding', 'structured-clone'];

/** QuickJS's machine code, which holds no state. */
export interface CompiledEngine {
  wasm: WebAssembly.Module;
  extensions: { name: string; wasm: WebAssembly.Module }[];
}

let compiled: CompiledEngine | undefined;
let id: string | undefined;

/** One for all threads, since compiling it is most of what a thread costs to start. */
export function compiledEngine(): CompiledEngine {
  compiled ??= {
    wasm: compile('quickjs.wasm'),
    extensions: EXTENSIONS.map((name) => ({ name, wasm: compile(`${name}.so`) })),
  };
  return compiled;
}

/** Differs between builds that could not use each other's snapshots. */
export function engineId(): string {
  const files = ['quickjs.wasm', ...EXTENSIONS.map((name) => `${name}.so`)];
  id ??= hashOf(Buffer.concat(files.map(read)));
  return `${CONTROLS_VERSION} ${id}`;
}

function compile(name: string): WebAssembly.Module {
  return new WebAssembly.Module(read(name));
}

function read(name: string): Buffer<ArrayBuffer> {
  return readFileSync(createRequire(import.meta.url).resolve(`quickjs-wasi/${name}`));
}
