/** The names of a conversation's variables, kept with each cell so that no kernel need wake to list them. */
import * as z from 'zod';
import type { RunKernel } from '../kernel/kernel.js';
import { recordsIn } from '../runs/journal.js';
import type { Run } from '../runs/run.js';
import type { RunReader } from '../runs/storage.js';

const MAX_VARIABLES = 200;

const record = z.object({ cell: z.int(), variables: z.array(z.string()) });

/** Records the newest of those that the kernel has after this cell. */
export async function recordVariables(run: Run, kernel: RunKernel, cell: number): Promise<void> {
  const all = await kernel.listVariables().catch(() => undefined);
  if (all) run.record('variables', { cell, variables: all.slice(-MAX_VARIABLES) });
}

/** Such as `sales (DataFrame)`, oldest first. Undefined if the run had recorded none by that cell. */
export function variablesAfter(reader: RunReader, runId: string, cell: number) {
  const records = recordsIn(reader, runId, 'variables', record);
  return records.findLast((each) => each.cell <= cell)?.variables;
}
