/** What an agent's run keeps beside its events: how it began, and a record for each step. */
import * as z from 'zod';
import type { RunReader } from '../runs/archive.js';
import { turnEntry } from '../runs/records.js';

/** Checks a {@link Beginning}. Stores hold these, so a new field needs a default. */
export const beginning = z.object({
  task: z.string(),
  /** The JSON Schema of the answer, if it has one. */
  output: z.record(z.string(), z.unknown()).optional(),
  seed: z.int(),
  /** The registry's tools that its prompt shows. */
  shown: z.array(z.object({ name: z.string(), version: z.int() })).default([]),
});

/** What is fixed when a run begins. It is the checkpoint that has the run's id for its name. */
export type Beginning = z.infer<typeof beginning>;

const progress = z.object({
  steps: z.int(),
  cells: z.int(),
  takesProse: z.boolean(),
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

/** One entry of the list that {@link stepsListOf} names. */
export type StepRecord = z.infer<typeof stepRecord>;

/** Where a run stands before its first step. */
export const NO_PROGRESS: Progress = {
  steps: 0,
  cells: 0,
  takesProse: false,
  lastStep: '',
  elapsedMs: 0,
  untold: '',
};

/** The name of the list of a run's records. */
export function stepsListOf(runId: string): string {
  return `steps ${runId}`;
}

/** A run's records in order, without the stops that it has gone on from. */
export function stepsOf(reader: RunReader, runId: string): StepRecord[] {
  const records = reader.list(stepsListOf(runId), stepRecord);
  return records.filter(({ isLast }, index) => !isLast || index === records.length - 1);
}
