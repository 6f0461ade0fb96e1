import {
  closeSync,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
} from 'node:fs';
import { join } from 'node:path';
import vm from 'node:vm';
import type { Mount } from '../../mounts.js';
import type { MountedEntry } from '../realm/disk.js';
import type { Runtime } from '../realm/emscripten.js';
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

/** A realm that holds Pyodide and nothing of Node. */
interface Realm {
  global: vm.Context;
  entry: typeof Entry;
  /** The host's own view of the realm's transfer buffer. No guest can change its methods. */
  transfer: Buffer;
  /** Fills a byte array of the realm's from a descriptor. */
  readBytes(descriptor: number, size: number): Uint8Array;
  start(calls: HostCalls, runMain: boolean): Promise<Runtime>;
}

/** Makes the realm. It can build no code from strings, and import nothing. */
export async function loadRealm({
  codeFolder,
  pyodideFolder,
  files,
}: RealmSources): Promise<Realm> {
  // An ordinary context's global object would wrap one of the host's.
  const context = vm.createContext(vm.constants.DONT_CONTEXTIFY, {
    codeGeneration: { strings: false, wasm: true },
  });
  const entry = await evaluate<typeof Entry>(
    context,
    readFileSync(join(codeFolder, 'realm.js'), 'utf8'),
  );

  const readBytes = (descriptor: number, size: number) => {
    const bytes = entry.allocate(size);
    for (let offset = 0; offset < size; ) {
      const count = readSync(descriptor, bytes, offset, size - offset, null);
      if (count === 0) throw new Error('a file or the snapshot ended early');
      offset += count;
    }
    return bytes;
  };
  const readFile = (path: string) => {
    const descriptor = openSync(path, 'r');
    const bytes = readBytes(descriptor, fstatSync(descriptor).size);
    closeSync(descriptor);
    return bytes;
  };

  const wasm = entry.compile(readFile(join(pyodideFolder, 'pyodide.asm.wasm')));
  for (const [path, source] of Object.entries(files)) entry.addFile(path, readFile(source));

  // Node answers `import()` from its own realm, so the calls are taken out. None is needed.
  const glue = readFileSync(join(pyodideFolder, 'pyodide.asm.mjs'), 'utf8');
  const pyodide = await evaluate<{ default: Parameters<typeof Entry.start>[1] }>(
    context,
    glue.replace(/\bimport\(/g, 'Promise.reject('),
  );

  return {
    global: context,
    entry,
    transfer: Buffer.from(entry.transfer.buffer),
    readBytes,
    start: (calls, runMain) => entry.start(calls, pyodide.default, wasm, runMain),
  };
}

async function evaluate<Exports>(context: vm.Context, source: string): Promise<Exports> {
  const module = new vm.SourceTextModule(source, { context });
  await module.link((name) => {
    throw new Error(`the realm may not import ${name}`);
  });
  await module.evaluate();
  // As with `import()` of a computed name, only the caller knows what the module exports.
  return module.namespace as Exports;
}

const MAX_ENTRIES = 100_000;

/** A mount, with the names in it if it is a folder that the host has listed. */
export interface ListedMount extends Mount {
  names?: string[];
}

/** The host files behind the mounts. A guest names one by its number, never by a path. */
export class MountedFiles {
  readonly entries: MountedEntry[] = [];
  readonly #sources: string[] = [];

  /** Lists what is there now. Links are left out, as they could lead anywhere. */
  constructor(mounts: readonly ListedMount[]) {
    const queue = [...mounts];
    for (const { source, target, names: listed } of queue) {
      const status = listed ? undefined : lstatSync(source, { throwIfNoEntry: false });
      const names = status?.isDirectory() ? readdirSync(source) : listed;
      const file = status?.isFile() ? { size: status.size, modifiedMs: status.mtimeMs } : undefined;
      if (!names && !file) continue;
      this.#sources.push(source);
      this.entries.push({ path: target, file });

      for (const name of names ?? []) {
        queue.push({ source: join(source, name), target: `${target}/${name}` });
      }
      if (queue.length > MAX_ENTRIES) {
        throw new Error(`its mounts and packages hold over ${MAX_ENTRIES} files; mount fewer`);
      }
    }
  }

  /** Fills `buffer` from the file. Gives the count of bytes, or -1 if it cannot be read. */
  read(index: number, position: number, buffer: Buffer): number {
    try {
      const descriptor = openSync(this.#sources[index] ?? '', 'r');
      try {
        return readSync(descriptor, buffer, 0, buffer.length, position);
      } finally {
        closeSync(descriptor);
      }
    } catch {
      return -1;
    }
  }
}
