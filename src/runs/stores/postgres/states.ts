/**
 * Which saved states a store has, and which of them it may let go. A state's `weight` is what
 * keeping it costs: the chunks that the next state no longer has, or all of them until there is one.
 */
import * as z from 'zod';
import type { KernelState } from '../../../kernel/state/kernel-state.js';
import type { StateMark } from '../../storage.js';
import { STATE_OVERHEAD_BYTES } from '../rows.js';
import { sweepChunks } from './chunks.js';
import type { Queries } from './database.js';

/** A state to add, and the one between cells that it takes the place of. */
export interface NewState extends StateMark {
  part: string;
  state: KernelState | undefined;
  base: KernelState | undefined;
}

const sizeOf = (hashes: string) =>
  `(SELECT coalesce(sum(length(data)), 0)::bigint FROM codewright.chunks WHERE hash = ANY(${hashes}))`;

const ADD = `
  WITH replaced AS (
    DELETE FROM codewright.states WHERE run = $1 AND part = $2 AND cell = $4 AND $3 IN ('cell', kind)),
  followed AS (
    UPDATE codewright.states SET weight = ${STATE_OVERHEAD_BYTES} + ${sizeOf('$7')}
    WHERE key = (SELECT max(key) FROM codewright.states WHERE head = $6)
      AND NOT (run = $1 AND part = $2 AND cell = $4 AND $3 IN ('cell', kind)))
  INSERT INTO codewright.states (run, part, kind, cell, head, chunks, bytes, weight)
  SELECT $1, $2, $3, $4, ($5::text[])[1], $5, bytes, ${STATE_OVERHEAD_BYTES} + bytes
  FROM ${sizeOf('$5')} AS whole (bytes)`;

/** A part's last state between cells and any after it, if its run may be resumed or gone on from. */
const IS_NEEDED = `
  states.key >= (SELECT max(key) FROM codewright.states AS own
                 WHERE own.run = states.run AND own.part = states.part
                   AND own.kind NOT IN ('pause', 'stop'))
  AND (
    status IN ('queued', 'running', 'paused', 'interrupted', 'failed')
    OR runs.key = (SELECT max(key) FROM codewright.runs AS turn WHERE turn.conversation = runs.conversation)
    OR EXISTS (SELECT FROM codewright.turns WHERE run_id = runs.id AND key =
                 (SELECT max(key) FROM codewright.turns AS last WHERE last.conversation = turns.conversation)))`;

// A run that is under way may have put chunks that are in no state yet, so it is left until later.
const PRUNE = `
  WITH spare AS (
    SELECT states.key, run, sum(weight) OVER (ORDER BY states.key DESC) AS total
    FROM codewright.states JOIN codewright.runs ON runs.key = run WHERE (${IS_NEEDED}) IS NOT TRUE),
  idle AS (
    SELECT key FROM codewright.runs
    WHERE driver IS NULL AND key IN (SELECT run FROM spare WHERE total > $1)
    FOR UPDATE SKIP LOCKED)
  DELETE FROM codewright.states
  WHERE key IN (SELECT key FROM spare WHERE total > $1) AND run IN (SELECT key FROM idle)
  RETURNING run`;

/** Its chunks must be there. */
export async function addState(queries: Queries, run: number, added: NewState): Promise<void> {
  const { part, kind, cell, state, base } = added;
  const kept = new Set(state);
  const left = base?.filter((hash) => !kept.has(hash)) ?? [];
  await queries.run(ADD, run, part, kind, cell, state ?? null, base?.[0] ?? null, left);
}

/** Removes the oldest states that are not needed, until the others fit. Gives the bytes freed. */
export async function pruneStates(queries: Queries, budgetBytes: number): Promise<number> {
  const pruned = await queries.all(z.object({ run: z.int() }), PRUNE, Math.floor(budgetBytes));
  return sweepChunks(queries, [...new Set(pruned.map(({ run }) => run))]);
}
