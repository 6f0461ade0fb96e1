import * as z from 'zod';
import { turnEntry } from '../../store/records.js';

/** Checks a {@link Checkpoint}. Stores hold these, so a new field needs a default. */
export const checkpoint = z.object({
  task: z.string(),
  /** The JSON Schema of the answer, if it has one. */
  output: z.record(z.string(), z.unknown()).optional(),
  seed: z.int(),
  /** The runs of its conversation that used its kernel before it, oldest first. */
  earlierRuns: z.array(z.string()),
  /** The registry's tools that its prompt shows. */
  shown: z.array(z.object({ name: z.string(), version: z.int() })).default([]),
  history: z.array(turnEntry),
  steps: z.int(),
  cells: z.int(),
  /** The variables were lost after this many of its cells, by a replay that diverged. */
  lostAfter: z.int().optional(),
  takesProse: z.boolean(),
  /** A digest of the last step's code and outcome, to notice a repeat. */
  lastStep: z.string(),
  elapsedMs: z.number(),
});

/** Where a run stands between two steps. What it did since is in its events. */
export type Checkpoint = z.infer<typeof checkpoint>;
