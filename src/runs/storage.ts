/**
 * What the engine needs of a place that keeps runs. A run and those nested in it are kept together,
 * and each of them is a `part`, by its id.
 */
import { CodewrightError } from '../core/errors.js';
import type { Decision } from '../kernel/call-handler.js';
import type { ChunkStore } from '../kernel/state/chunks.js';
import type { KernelState } from '../kernel/state/kernel-state.js';
import type { RunEvent } from './events.js';
import type { Memory } from './memory.js';
import type { ValueStorage } from './value-storage.js';

/** The runs in one store, and who drives each. A method throws `run-not-found` for an unknown id. */
export interface RunStorage {
  /** Its conversations. `clear` must erase their runs too, and `delete` must take a run's turn out. */
  readonly memory: Memory;
  /** Without this, it cannot be the store of a run on Temporal. `prune` must cover these too. */
  readonly values?: ValueStorage;
  /** These API keys must be kept out of all that is stored from now on. */
  hideKeys(keys: readonly (string | undefined)[]): void;
  /** JSON as it would be stored, with those keys hidden. The server's log goes through this. */
  withoutKeys?(json: string): string;

  /** Newest first. */
  list(filter: RunFilter): Promise<RunSummary[]>;
  /** Each conversation's first and last run, and each run that is in none as both. The latest is first. */
  threads(filter: ThreadFilter): Promise<{ first: RunSummary; last: RunSummary }[]>;
  /** Gives a title to a run, and to the others in its conversation. */
  setTitle(id: string, title: string): Promise<void>;
  find(id: string): Promise<RunSummary | undefined>;
  /** `revealKeys` puts back the API keys that this process knows. */
  read(id: string, options?: { revealKeys?: boolean }): Promise<RunReader>;
  /** A run's next few events as `encodeEvent` writes them, and whether more may yet come. */
  eventsAfter(id: string, after: number): Promise<{ events: EncodedEvent[]; isUnderWay: boolean }>;
  /**
   * The runs under way that have a conversation or a user or were queued, or those of one
   * conversation. They are in the order in which they were begun or taken over, and one that is
   * queued keeps its place.
   */
  line(conversation?: string): Promise<Place[]>;
  /** What the writers of that user's runs have been told of. Deleting a run takes nothing off. */
  tokensUsed(user: string, since: Date): Promise<number>;
  /** Calls `listener` when that run has changed, or with no id the line. It may miss other processes' changes. */
  watch(id: string | undefined, listener: () => void): { cancel(): void };

  /** Drives a new run. Throws `run-exists` if there is one of that id, or else its first commit does. */
  begin(id: string, heading: Heading): Promise<RunWriter>;
  /** Drives a run that is there. Throws `run-busy` if somebody else does, or has queued it. */
  takeOver(id: string): Promise<{ writer: RunWriter; before: RunSummary }>;
  /** Keeps decisions for whoever drives the run, now or next. The first on a call stands. */
  leaveDecisions(id: string, decisions: Record<string, Decision>): Promise<void>;
  /** If the run is under way, its writer's `signal` is to abort: soon, or as it leaves the queue. */
  askToStop(id: string): Promise<void>;

  /** Erases runs, with all that only they hold. If one is under way, none is. */
  delete(ids: readonly string[]): Promise<void>;
  prune(options: PruneOptions): Promise<{ runs: number; freedBytes: number }>;
  close(): Promise<void>;
}

/** A store of ours, which the command can use. */
export interface BuiltInStorage extends RunStorage {
  /** Kept with each new run. The command puts its flags here, to resume with the same. */
  launch: unknown;
  launchOf(id: string): Promise<unknown>;
  /** The first two ids that begin so, in order. */
  idsFrom(start: string): Promise<string[]>;
}

/**
 * What had been committed of one run when it was read, and what its writer has committed since.
 * Lists are in the order that they were added. Only what may be large has to be waited for.
 */
export interface RunReader {
  events(after?: number): Promise<RunEvent[]>;
  lastEvent(): Promise<RunEvent | undefined>;
  /** The highest `seq` that has been shown, which a kill may have kept from being stored. */
  shownSeq(): number;
  /** The turn that came before it in its conversation. */
  follows(): RunPoint | undefined;
  /** The JSON values that a part has recorded under this name. */
  records(part: string, name: string): unknown[];
  leftDecisions(): Record<string, Decision>;

  fileNames(part: string): { name: string; slot: string }[];
  /** The latest file of that name, in the part and the slot if they are given. */
  file(name: string, within: { part?: string; slot?: FileSlot }): Promise<StoredFile | undefined>;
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
  /** Aborts when the run is asked to stop, or the hold on it is lost. */
  readonly signal?: AbortSignal;
  /** The driver sets this. Call it when a decision has been left for the run. */
  onDecision?: (() => void) | undefined;
  /** Set if a state may name the chunks of a file that was added, without putting them again. */
  readonly filesAreChunks?: boolean;
  hideKeys: RunStorage['hideKeys'];

  addEvent(event: RunEvent): void;
  /** Counts towards `tokensUsed`. It is called only for a run that has a user. */
  addTokens?(count: number): void;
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
  /** For such a store: has `reader` learn of the decisions that have been left by now. */
  fetchDecisions?(): Promise<void>;
  /**
   * Commits, and lets another drive the run. One that never began leaves nothing. One that is
   * `queued` stays this process's, to be taken over later.
   */
  release(status: RunStatus, error?: string): Promise<void>;
  /** Like `release`, but it never rejects: if the store fails, it tries again later. */
  abandon(status: RunStatus, error?: string): Promise<void>;
}

/** How much a store keeps of earlier steps' states, unless it is told. */
export const DEFAULT_REWIND_MB = 1024;

/** How far back {@link RunStorage.tokensUsed} is asked to look. */
export const SPENDING_MS = 24 * 60 * 60 * 1000;

/** Every {@link RunStatus}. */
export const RUN_STATUSES = [
  'queued',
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

/** Whether some process drives a run, or has it in its queue. */
export function isUnderWay(run: { status: string } | undefined): boolean {
  return run?.status === 'running' || run?.status === 'queued';
}

/** What is known of a run from its start. */
export interface Heading {
  task: string;
  /** The name of its agent, if that has one. */
  agent?: string;
  /** The name of its workflow, if it is a workflow's. */
  workflow?: string;
  conversation?: string;
  /** Whose it is, on a server that has users. */
  user?: string;
}

/** A run in the line. */
export interface Place {
  runId: string;
  conversation: string | null;
  user: string | null;
  /** It has been asked to stop. */
  isStopping: boolean;
}

/** A run, as a list shows it. */
export interface RunSummary extends Heading {
  runId: string;
  status: RunStatus;
  /** What a person has called it, or its conversation. */
  title?: string;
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
  user?: string | undefined;
  isPaused?: boolean;
}

/** Which threads to list. */
export interface ThreadFilter {
  limit: number;
  /** Only this user's runs count. */
  user?: string | undefined;
  /** Each word must be in the title or the task of one of its runs, in any case. */
  search?: string | undefined;
  /** Its last run has one of these. */
  statuses?: readonly RunStatus[] | undefined;
  kind?: 'agent' | 'workflow' | undefined;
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
  open(): Promise<KernelState | undefined>;
  /** Makes it and its copies `lost`, so that the next try does without them. */
  discard(): Promise<void>;
}

/** A part's files in one slot, with their bytes. */
export async function filesIn(
  reader: RunReader,
  part: string,
  slot: FileSlot,
): Promise<StoredFile[]> {
  const listed = reader.fileNames(part).filter((file) => file.slot === String(slot));
  const files = await Promise.all(listed.map(({ name }) => reader.file(name, { part, slot })));
  return files.filter((file) => file !== undefined);
}

/** The error for an id that no run has. */
export function runNotFound(id: string): CodewrightError {
  const message = `There is no run ${JSON.stringify(id)} in the store. \`codewright runs\` and store.listRuns() list those that are.`;
  return new CodewrightError('run-not-found', message);
}

/** The error for an id that is taken. */
export function runExists(id: string): CodewrightError {
  const message = `The store has a run ${JSON.stringify(id)} already. Resume it, or give another runId.`;
  return new CodewrightError('run-exists', message);
}

/** The error for a run that somebody else has. */
export function runBusy(id: string): CodewrightError {
  const message = `The run ${JSON.stringify(id)} is under way, in this process or another. Wait for it, or stop it first.`;
  return new CodewrightError('run-busy', message);
}

/** Why a run stops that was asked to. */
export class RunCancelled extends DOMException {
  constructor() {
    super('the run was cancelled', 'AbortError');
  }
}
