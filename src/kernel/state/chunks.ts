/** Saved state and stored files are cut into chunks, so that what has not changed is kept once. */
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';

/** Checks the name of a chunk, which is the SHA-256 of its bytes. */
export const chunkHash = z.string().regex(/^[0-9a-f]{64}$/);

/** Where the chunks of a kernel's saved states go. */
export interface ChunkStore {
  /** A store may mask API keys in what `isText`. It keeps all else as it is. */
  put(hash: string, data: Uint8Array, isText: boolean): void;
  /** Throws if the chunk is missing or damaged. */
  get(hash: string): Uint8Array | Promise<Uint8Array>;
  /** Says that what `get` gave will not be used again. */
  release?(data: Uint8Array): void;
}

// As in guest/codewright_guest/state/chunks.py, so that both cut a file at the same places.
const CHUNK_BYTES = 128 * 1024;
const TAIL_BYTES = 8 * 1024;

/** The name of a chunk. */
export function hashOf(data: Uint8Array): string {
  return createHash('sha256').update(data).digest('hex');
}

/** Views of `data`. What follows the last whole chunk is cut finer, so an append changes little. */
export function chunksOf(data: Uint8Array, chunkBytes = CHUNK_BYTES): Uint8Array[] {
  const chunks: Uint8Array[] = [];
  for (let start = 0; start < data.length; ) {
    const size = data.length - start >= chunkBytes ? chunkBytes : TAIL_BYTES;
    chunks.push(data.subarray(start, start + size));
    start += size;
  }
  return chunks;
}

/** They are all asked for at once, so that a store may fetch them together. */
export function getChunks(store: ChunkStore, hashes: readonly string[]): Promise<Uint8Array[]> {
  return Promise.all(hashes.map(async (hash) => store.get(hash)));
}

/** Stores a chunk, and gives its name. */
export function putChunk(store: ChunkStore, data: Uint8Array, isText: boolean): string {
  const hash = hashOf(data);
  store.put(hash, data, isText);
  return hash;
}

/** The chunks of a kernel that has no store behind it. */
export class MemoryChunks implements ChunkStore {
  #chunks = new Map<string, Uint8Array>();

  put(hash: string, data: Uint8Array): void {
    // A view would keep all of the frame or the image that it is a part of.
    if (!this.#chunks.has(hash)) this.#chunks.set(hash, new Uint8Array(data));
  }

  get(hash: string): Uint8Array {
    const data = this.#chunks.get(hash);
    if (data) return data;
    throw damagedSnapshot('a part of it is missing');
  }

  has(hash: string): boolean {
    return this.#chunks.has(hash);
  }

  get size(): number {
    return this.#chunks.size;
  }

  keepOnly(hashes: Iterable<string>): void {
    this.#chunks = new Map([...hashes].map((hash) => [hash, this.get(hash)]));
  }

  /** A store with just these chunks. Their bytes are shared. */
  static async copyOf(store: ChunkStore, hashes: readonly string[]): Promise<MemoryChunks> {
    const copy = new MemoryChunks();
    for (const hash of hashes) copy.#chunks.set(hash, await store.get(hash));
    return copy;
  }
}

/** The error for a snapshot that cannot be read. */
export function damagedSnapshot(problem: string): CodewrightError {
  const advice = 'Pass the `data` of kernel.snapshot(), whole and unchanged.';
  return new CodewrightError('state-damaged', `The snapshot is damaged: ${problem}. ${advice}`);
}
