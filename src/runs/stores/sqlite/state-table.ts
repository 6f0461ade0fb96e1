/** Which saved states a store has, and which of them it may let go. */
import * as z from 'zod';
import type { KernelState } from '../../../kernel/state/kernel-state.js';
import { STATE_KINDS, type StateMark, type StoredState } from '../../storage.js';
import { STATE_OVERHEAD_BYTES, STATE_SLACK } from '../rows.js';
import type { ChunkTable } from './chunk-table.js';
import type { Database } from './database.js';

const BETWEEN_CELLS = "kind NOT IN ('pause', 'stop')";

/** A part's last state between cells and any after it, if its run may be resumed or gone on from. */
const IS_NEEDED = `
  states.key >= (SELECT max(key) FROM states AS own
                 WHERE own.run = states.run AND own.part = states.part AND own.${BETWEEN_CELLS})
  AND EXISTS (
    SELECT 1 FROM runs WHERE runs.key = states.run AND (
      status IN ('queued', 'running', 'paused', 'interrupted', 'failed')
      OR runs.key = (SELECT max(key) FROM runs AS turn WHERE turn.conversation = runs.conversation)
      OR EXISTS (SELECT 1 FROM turns WHERE run_id = runs.id AND key =
                   (SELECT max(key) FROM turns AS last WHERE last.conversation = turns.conversation))))`;

const stateRow = z.object({
  kind: z.enum(STATE_KINDS),
  cell: z.int(),
  root: z.string().nullable(),
});
const bytesRow = z.object({ bytes: z.number() });
const sizedRow = stateRow.extend(bytesRow.shape);

/**
 * The `states` of one database. A state's `weight` is what keeping it costs: the chunks that the
 * next state no longer has, or all of them until there is a next.
 */
export class StateTable {
  readonly #database: Database;
  readonly #chunks: ChunkTable;
  readonly #budgetBytes: number;

  constructor(database: Database, chunks: ChunkTable, budgetMb: number) {
    this.#database = database;
    this.#chunks = chunks;
    this.#budgetBytes = budgetMb * 2 ** 20;
  }

  of(run: number, part: string): StoredState[] {
    const sql = `SELECT kind, cell, root, coalesce(size, 0) AS bytes
                 FROM states LEFT JOIN chunks ON hash = root
                 WHERE run = ? AND part = ? ORDER BY states.key`;
    return this.#database.all(sizedRow, sql, run, part).map(({ root, ...mark }) => ({
      ...mark,
      open: async () => (root === null ? undefined : this.#chunks.leavesOf(root)),
      discard: async () =>
        void this.#database.run("UPDATE states SET kind = 'lost' WHERE root = ?", root),
    }));
  }

  /** Its chunks must be there. */
  add(run: number, part: string, { kind, cell }: StateMark, state: KernelState | undefined): void {
    const root = state ? this.#chunks.tie(state) : null;
    const base = this.#database.get(
      stateRow,
      `SELECT kind, cell, root FROM states WHERE run = ? AND part = ? AND ${BETWEEN_CELLS}
       ORDER BY key DESC LIMIT 1`,
      run,
      part,
    );
    const isBetweenCells = kind !== 'pause' && kind !== 'stop';
    // A part's first state is the last of the turn before it.
    const baseRoot = base ? base.root : root;
    const kept = new Set(state);
    const isFollowed = isBetweenCells && baseRoot && base?.kind !== 'lost';
    const left = isFollowed
      ? this.#chunks.leavesOf(baseRoot).filter((hash) => !kept.has(hash))
      : [];
    const baseWeight = STATE_OVERHEAD_BYTES + this.#chunks.totalOf(left).size;

    const weight = STATE_OVERHEAD_BYTES + ((root && this.#chunks.sizeOf(root)) || 0);
    const key = this.#database.run(
      'INSERT INTO states (run, part, kind, cell, root, weight) VALUES (?, ?, ?, ?, ?, ?)',
      ...[run, part, kind, cell, root, weight],
    );
    this.#database.run(
      `DELETE FROM states WHERE run = ?1 AND part = ?2 AND cell = ?3 AND key < ?4 AND ?5 IN ('cell', kind)`,
      ...[run, part, cell, key, kind],
    );
    if (isFollowed) {
      const sql = `UPDATE states SET weight = ?
                   WHERE key = (SELECT max(key) FROM states WHERE root = ? AND key < ?)`;
      this.#database.run(sql, baseWeight, baseRoot, key);
    }
    this.#spend(baseWeight);
  }

  drop(run: number, part: string): void {
    this.#database.run('DELETE FROM states WHERE run = ? AND part = ?', run, part);
  }

  /** Unless it is a conversation's turn, a run's last state counts from when it has ended. */
  noteEnded(run: number): void {
    const sql = `SELECT weight AS bytes FROM states JOIN runs ON runs.key = run AND id = part
                 WHERE run = ? AND conversation IS NULL ORDER BY states.key DESC LIMIT 1`;
    const last = this.#database.get(bytesRow, sql, run);
    if (last) this.#spend(last.bytes);
  }

  /** Removes the oldest states that are not needed, until the others of that kind fit. */
  prune(budgetBytes = this.#budgetBytes): void {
    this.#database.run(
      `DELETE FROM states WHERE key IN (
         SELECT key FROM (SELECT key, sum(weight) OVER (ORDER BY key DESC) AS total
                          FROM states WHERE NOT (${IS_NEEDED}))
         WHERE total > ?)`,
      budgetBytes,
    );
    this.#database.run('UPDATE tally SET bytes = 0');
  }

  #spend(bytes: number): void {
    this.#database.run('UPDATE tally SET bytes = bytes + ?', bytes);
    const tally = this.#database.get(bytesRow, 'SELECT bytes FROM tally');
    if (tally && tally.bytes > this.#budgetBytes * STATE_SLACK)
      this.prune(this.#budgetBytes * (1 - STATE_SLACK));
  }
}
