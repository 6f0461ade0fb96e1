import type { Readable, Writable } from 'node:stream';

/** Something that a backend offers, or a limit that it enforces. */
export type Capability =
  | 'confinement'
  | 'restore'
  | 'shell'
  | 'threads'
  | 'subprocess'
  | 'time-limit'
  | 'memory-limit'
  | 'disk-limit';

/** Why a kernel's process is gone. */
export interface Ending {
  reason: string;
  outOfMemory: boolean;
}

/** The byte stream to a runner that was just started. */
export interface Link {
  input: Writable;
  output: Readable;
  /** Settles once `output` has ended and nothing of the kernel is left. It never rejects. */
  ended: Promise<Ending>;
  /** Whether the link keeps Node from exiting. */
  hold(held: boolean): void;
  kill(): void;
}

/** A place to start runners. All else that a kernel does is the same on every backend. */
export interface Backend {
  readonly name: 'wasm';
  readonly capabilities: readonly Capability[];
  readonly pythonVersion: string;
  /** Packages that can be imported, besides the standard library. */
  readonly packages: readonly string[];
  /** A cell may take down the process that holds the files, so the host must keep copies. */
  readonly filesAreFragile: boolean;
  launch(signal: AbortSignal): Promise<Link>;
  close(): Promise<void>;
}
