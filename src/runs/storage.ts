/**
 * What the engine needs of a place that keeps runs. A run and those nested in it are kept together,
 * and each of them is a `part`, by its id. Every method is synchronous.
 */
import type { Decision } from '../kernel/call-handler.js';
import type { ChunkStore } from '../kernel/state/chunks.js';
import type { KernelState } from '../kernel/state/kernel-state.js';
import type { RunEvent } from './events.js';
import type { Memory } from './memory.js';

/** The runs in one store, and who drives each. A method throws `run-not-found` for an unknown id. */
export interface RunStorage {
  /** Its conversations. `clear` must erase their runs too, and `delete` must take a run's turn out. */
  readonly memory: Memory;
  /** These API keys must be kept out of all that is stored from now on. */
  hideKeys(keys: readonly (string | undefined)[]): void;

  /** Newest first. */
  list(filter: RunFilter): RunSummary[];
  find(id: string): RunSummary | undefined;
  /** `revealKeys` puts back the API keys that this process knows. */
  read(id: string, options?: { revealKeys?: boolean }): RunReader;
  /** A run's next few events as `encodeEvent` writes them, with any that wait to be committed. */
  eventsAfter(id: string, after: number): EncodedEvent[];

  /** Drives a new run. Throws `run-exists` if there is one of that id. */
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

/** What has been committed of one run. Lists are in the order that they were added. */
export interface RunReader {
  events(after?: number): RunEvent[];
  lastEvent(): RunEvent | undefined;
  /** The highest `seq` that has been shown, which a kill may have kept from being stored. */
  shownSeq(): number;
  /** The turn that came before it in its conversation. */
  follows(): RunPoint | undefined;
  /** The JSON values that a part has recorded under this name. */
  records(part: string, name: string): unknown[];
  leftDecisions(): Record<string, Decision>;

  fileNames(part: string): { name: string; slot: string }[];
  /** The latest file of that name, in the part and the slot if they are given. */
  file(name: string, within: { part?: string; slot?: FileSlot }): StoredFile | undefined;
  /** Old ones may have been removed, but never one that is newer than these. */
  states(part: string): StoredState[];
}

/**
 * The hold on a run that its one driver has. What is added waits in memory, and `commit` writes it
 * all at once, so a store holds a run as it stood at some commit, whenever the process dies.
 */
export interface RunWriter {
  /** Reads the same run, with API keys put back. */
  readonly reader: RunReader;
  /** The driver sets this. Call it when a decision is left for the run in this process. */
  onDecision?: (() => void) | undefined;
  /** Set if a state may name the chunks of a file that was added, without putting them again. */
  readonly filesAreChunks?: boolean;
  hideKeys: RunStorage['hideKeys'];

  addEvent(event: RunEvent): void;
  addRecord(part: string, name: string, value: unknown): void;
  setFollows(point: RunPoint): void;
  addFiles(part: string, slot: FileSlot, files: readonly StoredFile[]): void;
  /** Where a part's kernel saves to. A chunk must last if the part's next state has it. */
  chunksFor(part: string): ChunkStore;
  /** With no `state`, the kernel was empty. */
  addState(part: string, mark: StateMark, state: KernelState | undefined): void;
  /** For a nested run that has ended. */
  dropStates(part: string): void;

  /** With `sync`, not even a power cut may lose it. */
  commit(options?: { sync: boolean }): void;
  /**
   * For a store whose commits take time to reach it: settles once they have. A tool starts only
   * after this, and its result waits for it too.
   */
  flush?(): Promise<void>;
  /** Commits, and lets another drive the run. One that never began leaves nothing. */
  release(status: RunStatus, error?: string): void;
  /** Like `release`, but it never throws: if the store fails, it tries again later. */
  abandon(status: RunStatus, error?: string): void;
}

/** How much a store keeps of earlier steps' states, unless it is told. */
export const DEFAULT_REWIND_MB = 1024;

/** Every {@link RunStatus}. */
export const RUN_STATUSES = [
  'running',
  'paused',
  'interrupted',
  'failed',
  'completed',
  'answered',
  'step-limit',
  'budget',
] as const;

/** `interrupted` is a run that was aborted or killed. It, `failed` and `paused` can be resumed. */
export type RunStatus = (typeof RUN_STATUSES)[number];

/** What is known of a run from its start. */
export interface Heading {
  task: string;
  /** The name of its agent, if that has one. */
  agent?: string;
  /** The name of its workflow, if it is a workflow's. */
  workflow?: string;
  conversation?: string;
}

/** A run, as a list shows it. */
export interface RunSummary extends Heading {
  runId: string;
  status: RunStatus;
  /** Why it failed. */
  error?: string;
  startedAt: Date;
  updatedAt: Date;
}

/** Which runs to list. */
export interface RunFilter {
  limit: number;
  /** Only those older than the run with this id. */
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

/** A place in a run: after that `step`, which counts from 1, or else at its end. */
export interface RunPoint {
  runId: string;
  step?: number | undefined;
}

/** An event as text. */
export interface EncodedEvent {
  seq: number;
  body: string;
}

/** A file's name in the working folder, and its bytes. */
export interface StoredFile {
  name: string;
  data: Uint8Array;
}

/** Which of a run's files: those that it was given, got after its last cell (as from a handoff), ended with, or made in a cell. `changes` has its changes to a workspace, as one file. */
export type FileSlot = 'input' | 'handoff' | 'result' | 'changes' | number;

/** Every kind of {@link StateMark}. */
export const STATE_KINDS = ['start', 'cell', 'pause', 'stop', 'lost'] as const;

/**
 * A kernel's state at some point of a part. `cell` counts the cells that had begun by then.
 *
 * | `kind`  | the state                                                                    |
 * | ------- | ---------------------------------------------------------------------------- |
 * | `start` | That which the part began from, before its input files were put in           |
 * | `cell`  | After that cell                                                              |
 * | `pause` | In that cell, as it waited for approval                                      |
 * | `stop`  | The files as that cell left them when the run was aborted, and it was undone |
 * | `lost`  | It was found to be damaged, or was not kept                                  |
 */
export interface StateMark {
  kind: (typeof STATE_KINDS)[number];
  cell: number;
}

/** A state that a store has. */
export interface StoredState extends StateMark {
  /** Of all its chunks. */
  bytes: number;
  /** Undefined for a kernel that was empty. Throws `state-damaged`. */
  open(): KernelState | undefined;
  /** Makes it and its copies `lost`, so that the next try does without them. */
  discard(): void;
}

/** A part's files in one slot, with their bytes. */
export function filesIn(reader: RunReader, part: string, slot: FileSlot): StoredFile[] {
  return reader
    .fileNames(part)
    .filter((file) => file.slot === String(slot))
    .flatMap(({ name }) => reader.file(name, { part, slot }) ?? []);
}
