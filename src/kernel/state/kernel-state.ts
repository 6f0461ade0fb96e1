/** A kernel's variables and files at one moment, and the file that `kernel.snapshot()` makes of it. */
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import { tryJson } from '../../core/unknown-values.js';
import { droppedList, install } from '../protocol.js';
import {
  type ChunkStore,
  chunkHash,
  damagedSnapshot,
  getChunks,
  hashOf,
  MemoryChunks,
  putChunk,
} from './chunks.js';

/** The names of all of a state's chunks. The first is that of its {@link Manifest}. */
export type KernelState = readonly string[];

const pythonState = z.object({
  /** The chunks of the guest's own list of its variables and files. The host never reads them. */
  index: z.array(chunkHash),
  dropped: droppedList,
  folder: z.string(),
  installs: z.array(install).optional(),
  /** The chunks of the list of its edits, if it had a workspace. */
  workspace: z.array(chunkHash).optional(),
});

const scriptState = z.object({
  /** QuickJS's memory is of use only to the build that made it. */
  engine: z.string(),
  names: z.array(z.string()),
  memory: z.array(chunkHash),
  pointers: z.object({
    stackPointer: z.int(),
    runtimePtr: z.int(),
    contextPtr: z.int(),
    extensions: z.array(
      z.object({ name: z.string(), memoryBase: z.int(), tableBase: z.int(), initFn: z.string() }),
    ),
  }),
});

// Only a state with a workspace has format 2, which older code would open without its files.
const FORMAT = 2;

const manifest = z.object({
  seed: z.uint32().optional(),
  cells: z.int().nonnegative(),
  python: pythonState,
  script: scriptState.optional(),
});

/** What a state is made of. Stores and snapshots hold these, so a change needs a new format. */
export type Manifest = z.infer<typeof manifest>;

/** Python's variables and the kernel's files, with every chunk that they need. */
export type PythonState = Manifest['python'] & { chunks: readonly string[] };

/** The variables of JavaScript and TypeScript cells. */
export type ScriptState = z.infer<typeof scriptState>;

const MAGIC = Buffer.from('Codewright snapshot\n');
const LENGTH_BYTES = 4;
const DIGEST_CHARS = 64;

/** Stores the manifest of a state whose other chunks are there already. */
export function writeState(
  store: ChunkStore,
  parts: Omit<Manifest, 'python'> & { python: PythonState },
): KernelState {
  const { chunks, ...python } = parts.python;
  const text = JSON.stringify({ format: python.workspace ? FORMAT : 1, ...parts, python });
  const head = putChunk(store, Buffer.from(text), true);
  return [...new Set([head, ...chunks, ...(parts.script?.memory ?? [])])];
}

/** The reverse of {@link writeState}. */
export async function readState(store: ChunkStore, [head = '']: KernelState): Promise<Manifest> {
  const found = tryJson(Buffer.from(await store.get(head)).toString());
  const format = z.object({ format: z.int() }).safeParse(found).data?.format ?? FORMAT;
  if (format > FORMAT) {
    const problem = `The snapshot has format ${format}, and this Codewright knows up to ${FORMAT}.`;
    throw new CodewrightError('state-damaged', `${problem} Upgrade Codewright.`);
  }
  const parsed = manifest.safeParse(found);
  if (parsed.success) return parsed.data;
  throw damagedSnapshot('its list of contents is malformed');
}

/** A line of text, a digest of the chunks' names, and each chunk behind its 32-bit length. */
export async function packSnapshot(store: ChunkStore, state: KernelState): Promise<Uint8Array> {
  const parts: Uint8Array[] = [MAGIC, Buffer.from(digestOf(state))];
  for (const chunk of await getChunks(store, state)) {
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(chunk.length);
    parts.push(length, chunk);
  }
  const { buffer, byteOffset, length } = Buffer.concat(parts);
  return new Uint8Array(buffer, byteOffset, length);
}

/** The reverse of {@link packSnapshot}. */
export function unpackSnapshot(data: Uint8Array): { chunks: MemoryChunks; state: KernelState } {
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
  if (!bytes.subarray(0, MAGIC.length).equals(MAGIC)) {
    throw damagedSnapshot('it does not begin as one does');
  }

  const chunks = new MemoryChunks();
  const state = new Set<string>();
  let at = MAGIC.length + DIGEST_CHARS;
  while (at + LENGTH_BYTES <= bytes.length) {
    const end = at + LENGTH_BYTES + bytes.readUInt32BE(at);
    const hash = putChunk(chunks, bytes.subarray(at + LENGTH_BYTES, end), false);
    // A stretch of zeros would otherwise be read as millions of empty chunks.
    if (state.has(hash)) break;
    state.add(hash);
    at = end;
  }

  const digest = bytes.toString('latin1', MAGIC.length, MAGIC.length + DIGEST_CHARS);
  if (at === bytes.length && digest === digestOf([...state])) return { chunks, state: [...state] };
  throw damagedSnapshot('it has been cut short or changed');
}

function digestOf(state: KernelState): string {
  return hashOf(Buffer.from(state.join('')));
}
