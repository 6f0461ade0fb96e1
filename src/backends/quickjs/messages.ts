/** What passes between a script link and its worker thread. */
import type { Snapshot } from 'quickjs-wasi';
import type { ScriptImage } from '../../kernel/backend.js';

/** QuickJS's machine code, which holds no state. */
export interface CompiledEngine {
  wasm: WebAssembly.Module;
  extensions: { name: string; wasm: WebAssembly.Module }[];
}

/** What a thread's QuickJS starts from. */
export interface EngineStart {
  compiled: CompiledEngine;
  memoryMb: number;
  /** The state to go on from. Without one the engine is new. */
  snapshot: Snapshot | undefined;
}

/** A cell's `writeFile`, or without `data` its `readFile`. */
export interface FileRequest {
  type: 'file';
  id: number;
  name: string;
  data: Uint8Array | undefined;
}

/** From the link. `start` comes first. A frame holds a message of the kernel protocol. */
export type ToWorker =
  | { type: 'start'; engine: EngineStart; unread: Int32Array }
  | { type: 'frame'; frame: Uint8Array }
  | { type: 'file-result'; id: number; data?: Uint8Array; error?: string };

/** From the worker. A `snapshot` comes just before a cell's result, or the reply to `pause`. */
export type FromWorker =
  { type: 'frame'; frame: Uint8Array } | { type: 'snapshot'; snapshot: ScriptImage } | FileRequest;

/** What a frame adds to `unread`, the shared count that keeps a worker from flooding the host. */
export function weightOf(frame: Uint8Array): number {
  return frame.length + 1024;
}

/** The same bytes, which lose their class on the way between threads. */
export function asBuffer({ buffer, byteOffset, byteLength }: Uint8Array): Buffer {
  return Buffer.from(buffer, byteOffset, byteLength);
}

/** The one global through which the worker, and a rewritten cell, reach our code in QuickJS. */
export const CONTROLS = '$codewright';

/**
 * A snapshot holds our code in QuickJS as it then was. Raise this when the worker could no longer
 * drive that, so that such a snapshot's variables are dropped by name.
 */
export const CONTROLS_VERSION = 1;
