import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

// The URL extension needs WebAssembly features that Node 20 lacks.
const EXTENSIONS = ['encoding', 'structured-clone'];

/** QuickJS's machine code, which holds no state. */
export interface CompiledEngine {
  wasm: WebAssembly.Module;
  extensions: { name: string; wasm: WebAssembly.Module }[];
}

let compiled: CompiledEngine | undefined;

/** One for all threads, since compiling it is most of what a thread costs to start. */
export function compiledEngine(): CompiledEngine {
  compiled ??= {
    wasm: compile('quickjs.wasm'),
    extensions: EXTENSIONS.map((name) => ({ name, wasm: compile(`${name}.so`) })),
  };
  return compiled;
}

function compile(name: string): WebAssembly.Module {
  const path = createRequire(import.meta.url).resolve(`quickjs-wasi/${name}`);
  return new WebAssembly.Module(readFileSync(path));
}
