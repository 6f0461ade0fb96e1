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
    start: (calls: HostCalls, runMain: boolean, mounts: MountedEntry[] = []) =>
      entry.start(calls, pyodide.default, wasm, runMain, JSON.stringify(mounts)),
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

const MAX_ENTRIES = 100_000;

/** A mount, with the names in it if it is a folder that the host has listed. */
export interface ListedMount extends Mount {
  names?: string[];
}

/** What is behind the mounts now. Links are left out, as they could lead anywhere. */
export function findMounted(mounts: readonly ListedMount[]) {
  const entries: MountedEntry[] = [];
  const sources: string[] = [];

  const queue = [...mounts];
  for (const { source, target, names: listed } of queue) {
    const status = listed ? undefined : lstatSync(source, { throwIfNoEntry: false });
    const names = status?.isDirectory() ? readdirSync(source) : listed;
    const file = status?.isFile() ? { size: status.size, modifiedMs: status.mtimeMs } : undefined;
    if (!names && !file) continue;
    sources.push(source);
    entries.push({ path: target, file });

    for (const name of names ?? []) {
      queue.push({ source: join(source, name), target: `${target}/${name}` });
    }
    if (queue.length > MAX_ENTRIES) {
      throw new Error(`its mounts and packages hold over ${MAX_ENTRIES} files; mount fewer`);
    }
  }

  /** A guest names a file by its number, never by a path. Gives the count of bytes, or else -1. */
  function read(index: number, position: number, buffer: Buffer): number {
    try {
      const descriptor = openSync(sources[index] ?? '', 'r');
      try {
        return readSync(descriptor, buffer, 0, buffer.length, position);
      } finally {
        closeSync(descriptor);
      }
    } catch {
      return -1;
    }
  }
  return { entries, read };
}
