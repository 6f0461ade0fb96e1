import { type BootParts, boot } from './boot.js';
import type { Runtime } from './emscripten.js';
import { prepareGlobals } from './globals.js';
import { type HostCalls, seal } from './host.js';

export { transfer } from './host.js';
export { makeImage, resume } from './interpreter.js';

const files = new Map<string, Uint8Array>();
let mounts = '[]';

/** A byte array of the realm's own, for the host to fill. */
export function allocate(size: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(size);
}

/** Adds a read-only file. Its bytes come from {@link allocate}. */
export function addFile(path: string, bytes: Uint8Array): void {
  files.set(path, bytes);
}

/** Lists, as JSON, the files that stay on the host. */
export function setMounts(listing: string): void {
  mounts = listing;
}

/** Compiles in the background, while the host loads the rest. */
export function compile(wasm: Uint8Array<ArrayBuffer>): Promise<WebAssembly.Module> {
  return WebAssembly.compile(wasm);
}

/** Starts Emscripten's runtime. Of its arguments, only `calls` is the host's, and it is not kept. */
export function start(
  calls: HostCalls,
  createRuntime: BootParts['createRuntime'],
  wasm: BootParts['wasm'],
  runMain: boolean,
): Promise<Runtime> {
  const host = seal(calls);
  prepareGlobals(host);
  return boot({ createRuntime, wasm, files, mounts, runMain }, host);
}
