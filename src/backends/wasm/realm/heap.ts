/** Copying the interpreter's memory out, and back in. */
import type { Runtime } from './emscripten.js';

/** Some of the interpreter's memory, and its address. */
export interface Piece {
  start: number;
  bytes: Uint8Array;
}

const BLOCK_BYTES = 1024 * 1024;

/** Views of the memory in use. The C stack is empty between requests, so it is left out. */
export function heapInUse(runtime: Runtime): [Piece, Piece] {
  const heap = new Uint8Array(runtime.memory.buffer).subarray(0, runtime._sbrk(0));
  return aroundStack(runtime, heap, runtime._emscripten_stack_get_base());
}

/** The memory below the C stack, and that above it, which is in `bytes` from `aboveAt` on. */
export function aroundStack(runtime: Runtime, bytes: Uint8Array, aboveAt: number): [Piece, Piece] {
  return [
    { start: 0, bytes: bytes.subarray(0, runtime._emscripten_stack_get_end()) },
    { start: runtime._emscripten_stack_get_base(), bytes: bytes.subarray(aboveAt) },
  ];
}

/** Each copy overwrites the last one's `blocks`, so it grows with the heap and leaves no garbage. */
export function copyHeap(runtime: Runtime, blocks: Uint8Array[]): Piece[] {
  const copy: Piece[] = [];
  for (const { start, bytes } of heapInUse(runtime)) {
    for (let offset = 0; offset < bytes.length; offset += BLOCK_BYTES) {
      const part = bytes.subarray(offset, offset + BLOCK_BYTES);
      const block = blocks[copy.length] ?? new Uint8Array(BLOCK_BYTES);
      block.set(part);
      blocks[copy.length] = block;
      copy.push({ start: start + offset, bytes: block.subarray(0, part.length) });
    }
  }
  blocks.length = copy.length;
  return copy;
}

/** Overwrites the memory with a copy, and grows it if need be. */
export function restoreHeap(runtime: Runtime, pieces: Piece[]): void {
  const end = Math.max(...pieces.map(({ start, bytes }) => start + bytes.length));
  const size = runtime.memory.buffer.byteLength;
  // Growing also renews Emscripten's views, which a crash during growth leaves detached.
  if (end > size || runtime.HEAPU8.length !== size) runtime.growMemory(Math.max(size, end));

  const heap = new Uint8Array(runtime.memory.buffer);
  for (const { start, bytes } of pieces) heap.set(bytes, start);
}
