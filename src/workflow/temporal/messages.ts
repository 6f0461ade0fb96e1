/** What passes between a client, the generic workflow and the workers. Temporal's sandbox loads this. */
import { fieldOf } from '../../core/unknown-values.js';
import type { Json } from '../../core/values.js';
import type { Decision } from '../../kernel/call-handler.js';
import type { PhaseEvent } from '../../runs/events.js';
import type { Approval, Graph, Outcome, Task } from '../graph.js';
import type { Walked } from '../walk.js';

/** The names that Temporal knows things by. */
export const NAMES = {
  workflow: 'codewrightWorkflow',
  /** An update that takes what a client has {@link Seen}, and answers when there is {@link News}. */
  news: 'news',
  /** A signal with decisions, by the ids of their calls. */
  decide: 'decide',
  /** A signal with an {@link Append}. */
  append: 'append',
  /** A query that takes a task's key and an offset, and gives a {@link JournalPiece}. */
  journal: 'journal',
  /** A query that takes a piece's index and the `key` of its {@link Pieces}. */
  piece: 'piece',
} as const;

/** The workflow's argument. All but the first four are from an earlier execution of the same run. */
export interface Start {
  graph: Graph;
  fingerprint: string;
  input: Json;
  /** Where in the store its large values are, if it was begun with one. */
  valueSet?: string | undefined;
  memory: Record<string, Json>;
  /** By the task's key. */
  held?: Record<string, HeldTask>;
  /** Kept when an execution continues as new, so that a client follows on as if it were one. */
  told?: Pick<News, 'events' | 'progress' | 'pauses'>;
}

/** How far a fan-out is. */
export type Progress = Extract<PhaseEvent, { type: 'phase-progress' }>;

/** How much a client knows. */
export interface Seen {
  events: number;
  pauses: number;
  /** As {@link percentsOf} gives it. */
  progress: number;
}

/** What has happened since. */
export interface News {
  events: PhaseEvent[];
  /** Each fan-out's latest. */
  progress: Progress[];
  /** Set while it waits for approvals. */
  paused?: Walked;
  /** How often it has paused. */
  pauses: number;
}

/** Stands for a result or news that is too large. Its JSON is fetched by that many queries. */
export interface Pieces {
  pieces: number;
  /** Temporal's id for the execution that has them. */
  execution?: string;
  key?: number;
}

/** How an execution ended. */
export interface Finish extends Pick<News, 'events' | 'progress'> {
  /** Absent if it was cancelled. */
  walked?: Walked;
  /** What a later execution starts from. Absent if it completed, or that is too large. */
  restart?: Start;
}

/** A task that has begun and not ended. Whichever worker takes it up goes on from its journal. */
export interface HeldTask {
  /** Lines of JSON, as task-journal.ts writes them. */
  journal: string;
  /** What it last paused for. It goes on once any is decided, or at once if there are none. */
  approvals: Approval[];
  decisions: Record<string, Decision>;
}

/** Begins a line of a journal that holds files or variables, which it can do without. */
export const BULK_LINE = '+';

/** More of a task's journal. It takes the place of whatever follows `at`. */
export interface Append {
  key: string;
  /** The activity's number and its attempt. Once a later one has written, an earlier one may not. */
  writer: [activity: number, attempt: number];
  at: number;
  text: string;
}

/** Some of a task's journal. */
export interface JournalPiece extends Pick<HeldTask, 'decisions'> {
  text: string;
  isLast: boolean;
}

/** What a worker can do. */
export interface Activities {
  perform(call: {
    fingerprint: string;
    task: Task;
    results: Record<string, Json>;
    /** No earlier activity has worked on it. */
    isNew?: boolean;
    valueSet?: string | undefined;
  }): Promise<Outcome & Partial<Pick<HeldTask, 'journal'>>>;
  release(call: { scope: string[]; names?: string[] }): Promise<{ error?: string }>;
  /** Lets the store prune a run's values from now on. */
  end(call: { valueSet: string }): Promise<void>;
}

/** Temporal refuses a payload of 2 MB, and its own fields take some of that. */
export const MAX_PAYLOAD_BYTES = 1_900_000;

/** How much text goes in one payload. As JSON a character takes three bytes at most, if it is JSON already. */
export const PIECE_CHARS = 500_000;

/** What to do about payloads that are too large. */
export const SIZE_ADVICE =
  'Give the client and the workers a `store` (--store), which keeps large values. If they have one, put several items in each task.';

/** The size of a value as a payload. */
export function sizeOf(value: unknown): number {
  return new TextEncoder().encode(JSON.stringify(value)).length;
}

/** What to say of a payload that is too large, if it is. */
export function overLimit(what: string, bytes: number): string | undefined {
  if (bytes <= MAX_PAYLOAD_BYTES) return undefined;
  return `${what} came to ${(bytes / 1e6).toFixed(1)} MB, and Temporal's payload limit leaves room for 1.9. ${SIZE_ADVICE}`;
}

/** Changes when a fan-out gains a whole per cent. News of each item would use up Temporal's updates. */
export function percentsOf(progress: Iterable<Progress>): number {
  return [...progress].reduce((sum, { done, total }) => sum + Math.ceil((100 * done) / total), 0);
}

/** Anyone may send a signal, so only a call that waits is decided, and only once. */
export function decideIn(tasks: Iterable<HeldTask>, given: unknown): void {
  for (const { approvals, decisions } of tasks) {
    for (const { id } of approvals) {
      const decision = fieldOf(given, id);
      const [approved, reason] = [fieldOf(decision, 'approved'), fieldOf(decision, 'reason')];
      if (typeof approved === 'boolean') {
        decisions[id] ??= { approved, ...(typeof reason === 'string' && { reason }) };
      }
    }
  }
}
