/** What an agent's run keeps beside its events: how it began, and a record for each step. */
import * as z from 'zod';
import { recordsIn } from '../runs/journal.js';
import { type TurnEntry, turnEntry } from '../runs/memory.js';
import type { Run } from '../runs/run.js';
import type { RunReader } from '../runs/storage.js';
import { History } from './history.js';

// Stores hold these shapes, so a new field needs a default.
const beginning = z.object({
  task: z.string(),
  /** The JSON Schema of the answer, if it has one. */
  output: z.record(z.string(), z.unknown()).optional(),
  seed: z.int(),
  /** The registry's tools that its prompt shows. */
  shown: z.array(z.object({ name: z.string(), version: z.int() })).default([]),
});

/** What is fixed when a run begins. */
export type Beginning = z.infer<typeof beginning>;

const progress = z.object({
  steps: z.int(),
  cells: z.int(),
  takesProse: z.boolean(),
  /** One of its model's native calls has come as text. */
  leaksCalls: z.boolean().default(false),
  /** A digest of the last step's code and outcome, to notice a repeat. */
  lastStep: z.string(),
  elapsedMs: z.number(),
  /** What the model has yet to be told about its kernel. */
  untold: z.string().default(''),
});

/** Where a run stands between two steps. What it did since is in its events. */
export type Progress = z.infer<typeof progress>;

const stepRecord = progress.extend({
  /** To the history, since the record before. */
  added: z.array(turnEntry),
  /** The run stopped here, perhaps in mid-step. One that is resumed goes on from the record before. */
  isLast: z.boolean().optional(),
});

/** What is recorded between two steps. */
export type StepRecord = z.infer<typeof stepRecord>;

const NO_PROGRESS: Progress = {
  steps: 0,
  cells: 0,
  takesProse: false,
  leaksCalls: false,
  lastStep: '',
  elapsedMs: 0,
  untold: '',
};

/** A run's history and its counts, which it records as it goes. */
export class Steps {
  readonly beginning: Beginning;
  readonly history: History;
  readonly progress: Progress;
  readonly #run: Run;
  /** How many entries of its own history have been recorded. */
  #recorded: number;
  #recordedAt = performance.now();

  /** Goes on from the run's records, if it has any. `before` is what was said before its task. */
  constructor(run: Run, beginning: Beginning, before: TurnEntry[]) {
    const records = stepsOf(run.journal.reader, run.id);
    const finished = records.filter(({ isLast }) => !isLast);
    const { elapsedMs, untold } = records.at(-1) ?? NO_PROGRESS;
    this.beginning = beginning;
    this.progress = { ...progress.parse(finished.at(-1) ?? NO_PROGRESS), elapsedMs, untold };
    this.history = new History([...before, ...finished.flatMap(({ added }) => added)]);
    this.#run = run;
    this.#recorded = records.length > 0 ? this.history.ownEntries.length : 0;
  }

  /** Records where the run stands, with what the history has gained. */
  record(more?: Pick<StepRecord, 'isLast'>): void {
    const added = this.history.ownEntries.slice(this.#recorded);
    const now = performance.now();
    this.#recorded += added.length;
    this.progress.elapsedMs += now - this.#recordedAt;
    this.#recordedAt = now;
    this.#run.record('steps', { ...this.progress, added, ...more });
  }

  /** Like `record`, unless the history has gained nothing. */
  recordAdded(): void {
    if (this.history.ownEntries.length > this.#recorded) this.record();
  }
}

/** Undefined for a run that has not begun. */
export function beginningOf(run: Run): Beginning | undefined {
  return run.recorded('beginning', beginning)[0];
}

/** A run's records in order, without the stops that it has gone on from. */
export function stepsOf(reader: RunReader | undefined, runId: string): StepRecord[] {
  const records = recordsIn(reader, runId, 'steps', stepRecord);
  return records.filter(({ isLast }, index) => !isLast || index === records.length - 1);
}
