/**
 * What runs need of the place that keeps them. A run and those nested in it are kept together, and
 * each of them is a `part`, by its id.
 */
import type * as z from 'zod';
import type { Decision } from '../kernel/mediator.js';
import type { ChunkStore } from '../kernel/state/chunks.js';
import type { KernelState } from '../kernel/state/kernel-state.js';
import type { RunEvent } from './events.js';
import type { Memory } from './memory.js';
import type {
  EncodedEvent,
  FileSlot,
  Heading,
  RunPoint,
  RunStatus,
  RunSummary,
  StoredFile,
} from './records.js';
import type { Mask, Secrets } from './secrets.js';

/** Which runs to list. */
export interface RunFilter {
  limit: number;
  before?: string | undefined;
  conversation?: string | undefined;
  isPaused?: boolean;
}

/** What to remove. A run that is under way or paused is never touched. */
export interface PruneOptions {
  /** Deletes the runs that last changed before this, but no turn of a conversation that went on. */
  before?: Date | undefined;
  /** How much to keep of earlier steps' states. Default: the store's `rewindMb`. */
  rewindMb?: number | undefined;
}

/** The runs in one store, and who drives each. A method throws `run-not-found` for an unknown id. */
export interface Archive {
  readonly secrets: Secrets;
  readonly memory: Memory;
  /** Kept with each new run. The command line puts its flags here, to resume with the same. */
  launch: unknown;

  list(filter: RunFilter): RunSummary[];
  find(id: string): RunSummary | undefined;
  /** The id that is or begins with `start`. Throws unless there is just one. */
  complete(start: string): string;
  launchOf(id: string): unknown;
  /** `revealKeys` puts back the API keys that this process knows. */
  read(id: string, options?: { revealKeys?: boolean }): RunReader;
  /** A run's next few events, with those that this process has yet to commit. */
  eventsAfter(id: string, after: number): EncodedEvent[];

  /** Drives a new run. */
  begin(id: string, heading: Heading): RunWriter;
  /** Drives a run that is there. Throws `run-busy` if somebody else does. */
  takeOver(id: string): { writer: RunWriter; before: RunSummary };
  /** Keeps decisions for whoever drives the run, now or next. The first on a call stands. */
  leaveDecisions(id: string, decisions: Record<string, Decision>): void;

  /** Erases runs, with all that only they hold. If one is under way, none is. */
  delete(ids: readonly string[]): void;
  prune(options: PruneOptions): { runs: number; freedBytes: number };
  close(): void;
}

/**
 * A kernel's state at some point of a part. `cell` counts the cells that had begun by then.
 *
 * | `kind`  | the state                                                                  |
 * | ------- | -------------------------------------------------------------------------- |
 * | `start` | That which the part began from, before its input files were put in         |
 * | `cell`  | After that cell                                                            |
 * | `pause` | In that cell, as it waited for approval                                    |
 * | `stop`  | The files as that cell left them when the run was aborted, and it was undone |
 * | `lost`  | It was found to be damaged                                                 |
 */
export interface StateMark {
  kind: (typeof STATE_KINDS)[number];
  cell: number;
}

/** Every kind of {@link StateMark}. */
export const STATE_KINDS = ['start', 'cell', 'pause', 'stop', 'lost'] as const;

/** A state that a store has. */
export interface StoredState extends StateMark {
  /** Of all its chunks. */
  bytes: number;
  /** Undefined for a kernel that was empty. Throws `state-damaged`. */
  open(): KernelState | undefined;
  /** Makes it and its copies `lost`, so that the next try does without them. */
  discard(): void;
}

/** A chunk as it is stored, with API keys masked. `data` is in base64. */
export interface CopiedChunk {
  hash: string;
  masks: readonly Mask[] | null;
  data: string;
}

/** All that a store holds of a run, as JSON, for another store to take in. */
export interface RunCopy {
  events: EncodedEvent[];
  checkpoints: { part: string; body: string }[];
  /** Absent from the copies of store format 1, as are `states`. */
  lists?: { list: string; body: string }[];
  files: { part: string; slot: string; name: string; data: string }[];
  states?: (StateMark & { part: string; chunks: CopiedChunk[] | null })[];
}

/** What a store has committed of one run. */
export interface RunReader {
  events(after?: number): RunEvent[];
  lastEvent(): RunEvent | undefined;
  /** The highest `seq` that may have been shown without being stored. */
  reservedSeq(): number;
  /** The turn that came before it in its conversation. */
  follows(): RunPoint | undefined;
  checkpoint<Shape>(name: string, shape: z.ZodType<Shape>): Shape | undefined;
  list<Shape>(name: string, shape: z.ZodType<Shape>): Shape[];
  leftDecisions(): Record<string, Decision>;

  /** In the order that they were added. */
  fileNames(part: string): { name: string; slot: string }[];
  files(part: string, slot: FileSlot): StoredFile[];
  /** The latest file of that name, in the part and the slot if they are given. */
  file(name: string, within: { part?: string; slot?: FileSlot }): StoredFile | undefined;
  /** Oldest first. Old ones may have been removed, but never one that is newer than these. */
  states(part: string): StoredState[];
  /** With the states that a resumed run needs, as long as they come to `maxStateBytes` at most. */
  copy(maxStateBytes: number): RunCopy;
}

/**
 * The hold on a run that its one driver has. What is added waits in memory, and `commit` writes it
 * all at once, so a store holds a run as it stood at some commit, whenever the process dies.
 */
export interface RunWriter {
  /** How many events wait. */
  readonly backlog: number;
  /** Called when a decision is left for the run in this process. */
  onDecision: (() => void) | undefined;

  /** Where a part's kernel saves to. A chunk lasts if the part's next state has it. */
  chunksFor(part: string): ChunkStore;
  addEvent(event: RunEvent): void;
  setFollows(point: RunPoint): void;
  setCheckpoint(name: string, value: object): void;
  addToList(name: string, value: object): void;
  addFiles(part: string, slot: FileSlot, files: readonly StoredFile[]): void;
  addState(part: string, mark: StateMark, state: KernelState | undefined): void;
  /** For a nested run that has ended. */
  dropStates(part: string): void;
  addCopy(copy: RunCopy): void;

  /** With `sync`, it is on the disk before this returns. */
  commit(options?: { sync: boolean }): void;
  /** Commits, and lets another drive the run. One that never began leaves nothing. */
  release(status: RunStatus, error?: string): void;
  /** Lets go of a run that has failed with `error`, or else was stopped. It never throws. */
  abandon(error: string | undefined, status?: RunStatus): void;
}
