/**
 * What passes between a client, the generic workflow and the workers. Temporal's sandbox loads
 * this.
 */

import type { Json } from '../../core/values.js';
import type { Decision } from '../../kernel/mediator.js';
import type { PhaseEvent } from '../../runs/events.js';
import type { Approval, Graph, Outcome, Task } from '../graph/graph.js';
import type { Walked } from '../graph/walk.js';

/** The names that Temporal knows things by. */
export const NAMES = {
  workflow: 'codewrightWorkflow',
  status: 'status',
  decide: 'decide',
  piece: 'piece',
} as const;

/** The workflow's argument. `memory` and `held` are those of an earlier execution of the same run. */
export interface Start {
  graph: Graph;
  fingerprint: string;
  input: Json;
  memory: Record<string, Json>;
  /** By the task's key. */
  held?: Record<string, HeldTask>;
}

/** How far a fan-out is. */
export type Progress = Extract<PhaseEvent, { type: 'phase-progress' }>;

/** The answer to the `status` query, which takes how many events the client has seen. */
export interface Status {
  events: PhaseEvent[];
  /** Each fan-out's latest. */
  progress: Progress[];
  /** Set while it waits for approvals. */
  paused?: Walked;
  /** How often it has paused. */
  pauses: number;
}

/**
 * The workflow's result. One that is too large is fetched as JSON, by that many `piece` queries.
 */
export type Returned = Finish | { pieces: number };

/** How an execution ended. */
export interface Finish extends Pick<Status, 'events' | 'progress'> {
  /** Absent if it was cancelled. */
  walked?: Walked;
  /** What a later execution starts from. Absent if it completed, or that is too large. */
  restart?: Start;
}

/** An agent's journal, which goes with its task to whichever worker takes that up. */
export interface Carried {
  journal: string;
  decisions: Record<string, Decision>;
}

/** A task that is taken up from its journal, in this execution or in a later one. */
export interface HeldTask extends Carried {
  /** What it paused for. One that was cancelled as it ran has none, and goes on at once. */
  approvals: Approval[];
}

/** What a worker can do. A `perform` that is cancelled gives `{ journal }` as its failure's detail. */
export interface Activities {
  perform(call: {
    fingerprint: string;
    task: Task;
    results: Record<string, Json>;
    carried?: Carried;
  }): Promise<Outcome & { journal?: string }>;
  release(call: { scope: string[]; names?: string[] }): Promise<{ error?: string }>;
}

// Temporal refuses a payload of 2 MB, and its own fields take some of that.
const MAX_PAYLOAD_BYTES = 1_900_000;

/** The size of a value as a payload. */
export function sizeOf(value: unknown): number {
  return new TextEncoder().encode(JSON.stringify(value)).length;
}

/** What to say of a payload that is too large, if it is. */
export function overLimit(what: string, bytes: number): string | undefined {
  if (bytes <= MAX_PAYLOAD_BYTES) return undefined;
  const advice = 'Keep large data in storage that the workers share, and pass on its name.';
  return `${what} came to ${(bytes / 1e6).toFixed(1)} MB, and Temporal's payload limit leaves room for 1.9. ${advice}`;
}
