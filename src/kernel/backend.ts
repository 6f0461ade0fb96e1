import type { Readable, Writable } from 'node:stream';
import type { Capability } from './capabilities.js';
import type { Imports } from './protocol.js';

/** Where a sandbox runs its code. */
export type BackendName = 'wasm' | 'native' | 'docker' | 'local';

/** Why a kernel's process is gone. */
export interface Ending {
  reason: string;
  outOfMemory: boolean;
}

/** The byte stream to a runner that was just started. */
export interface Link {
  input: Writable;
  output: Readable;
  /** Settles once `output` has ended. It never rejects, and stands for the streams' errors too. */
  ended: Promise<Ending>;
  /** Whether the link keeps Node from exiting. */
  hold(held: boolean): void;
  kill(): void;
}

/** A place to start runners. All else that a kernel does is the same on every backend. */
export interface Backend {
  readonly name: BackendName;
  readonly capabilities: readonly Capability[];
  readonly pythonVersion: string;
  /** Packages that can be imported, besides the standard library. */
  readonly packages: readonly string[];
  /** What each new runner has still to do about those packages. */
  readonly imports: Imports;
  /** Whether it answers `reset`. If not, a kernel is reset by starting another. */
  readonly resetsInPlace: boolean;
  /** A cell may take down the process that holds the files, so the host must keep copies. */
  readonly filesAreFragile: boolean;
  /** About how much memory a kernel takes before it holds anything. */
  readonly idleMb: number;
  /** `oldFolder` is where a saved kernel had its files, for a backend whose paths vary. */
  launch(signal: AbortSignal, oldFolder?: string): Promise<Link>;
  close(): Promise<void>;
}
