import { closeSync, fstatSync, openSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import vm from 'node:vm';
import type { MountedEntry } from '../realm/disk.js';
import type * as Entry from '../realm/entry.js';
import type { HostCalls } from '../realm/host.js';

/** The host files that a realm is made from. */
export interface RealmSources {
  /** Holds the built worker, watchdog and realm. */
  codeFolder: string;
  pyodideFolder: string;
  /** Host paths, by their paths in the kernel. */
  files: Record<string, string>;
}

/** Makes a realm with Pyodide and nothing of Node. It can build no code from strings, nor import. */
export async function loadRealm({ codeFolder, pyodideFolder, files }: RealmSources) {
  // An ordinary context's global object would wrap one of the host's.
  const context = vm.createContext(vm.constants.DONT_CONTEXTIFY, {
    codeGeneration: { strings: false, wasm: true },
  });
  const entry = await evaluate<typeof Entry>(context, join(codeFolder, 'realm.js'));

  /** Fills a byte array of the realm's from a descriptor. */
  const readBytes = (descriptor: number, size: number) => readAll(descriptor, entry.allocate(size));
  const readFile = (path: string) => {
    const descriptor = openSync(path, 'r');
    const bytes = readBytes(descriptor, fstatSync(descriptor).size);
    closeSync(descriptor);
    return bytes;
  };

  const wasm = entry.compile(readFile(join(pyodideFolder, 'pyodide.asm.wasm')));
  for (const [path, source] of Object.entries(files)) entry.addFile(path, readFile(source));

  const glue = join(pyodideFolder, 'pyodide.asm.mjs');
  const pyodide = await evaluate<{ default: Parameters<typeof Entry.start>[1] }>(context, glue);

  return {
    global: context,
    entry,
    /** The host's own view of the realm's transfer buffer. No guest can change its methods. */
    transfer: Buffer.from(entry.transfer.buffer),
    readBytes,
    start: (calls: HostCalls, image?: Uint8Array, mounts: MountedEntry[] = []) =>
      entry.start(calls, pyodide.default, wasm, image, JSON.stringify(mounts)),
  };
}

/** Fills `bytes` from a blocking descriptor. */
export function readAll<Bytes extends Uint8Array>(descriptor: number, bytes: Bytes): Bytes {
  for (let offset = 0; offset < bytes.length; ) {
    const count = readSync(descriptor, bytes, offset, bytes.length - offset, null);
    if (count === 0) throw new Error('a file or the image ended early');
    offset += count;
  }
  return bytes;
}

async function evaluate<Exports>(context: vm.Context, path: string): Promise<Exports> {
  // Node answers `import()` from its own realm, so the calls are taken out. None is needed.
  const source = readFileSync(path, 'utf8').replace(/\bimport\(/g, 'Promise.reject(');
  const module = new vm.SourceTextModule(source, { context });
  await module.link((name) => {
    throw new Error(`the realm may not import ${name}`);
  });
  await module.evaluate();
  // As with `import()` of a computed name, only the caller knows what the module exports.
  return module.namespace as Exports;
}
