/** What passes between a script link and its worker thread. */
import type { QuickJSOptions, Snapshot } from 'quickjs-wasi';
import type { ScriptImage } from '../../kernel/backend.js';

/** What a thread starts from. */
export interface WorkerStart {
  /** QuickJS's machine code, which holds no state. */
  compiled: Pick<QuickJSOptions, 'wasm' | 'extensions'>;
  memoryMb: number;
  timeZone: string;
  /** The state to go on from. Without one the engine is new. */
  snapshot: Snapshot | undefined;
  /** The shared count that keeps a worker from flooding the host. */
  unread: Int32Array;
}

/** From the link. A frame holds a message of the kernel protocol. */
export type ToWorker =
  | { type: 'frame'; frame: Uint8Array }
  | { type: 'file-result'; id: number; data?: Uint8Array; error?: string };

/** From the worker. */
export type FromWorker =
  | { type: 'frame'; frame: Uint8Array }
  /** It comes just before a cell's result, or the reply to `pause`. */
  | { type: 'snapshot'; snapshot: ScriptImage }
  /** A cell's `writeFile`, or without `data` its `readFile`. */
  | { type: 'file'; id: number; name: string; data: Uint8Array | undefined };

/** What a frame adds to `unread`. */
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
