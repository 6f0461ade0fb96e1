/** The large values of runs on Temporal, in PostgreSQL. */
import * as z from 'zod';
import type { Secrets } from '../../secrets.js';
import type { ValueStorage } from '../../value-storage.js';
import type { Database as SqliteDatabase } from '../sqlite/database.js';
import { rowOfValue, valueIn, valueRow } from '../value-rows.js';
import type { Database } from './database.js';

const setRow = z.object({ id: z.string(), run_id: z.string(), ended_at: z.int().nullable() });

const ADD_SET = 'INSERT INTO codewright.value_sets VALUES ($1, $2, $3) ON CONFLICT DO NOTHING';
const ADD_VALUE = 'INSERT INTO codewright.large_values VALUES ($1, $2, $3) ON CONFLICT DO NOTHING';
// One set at a time, as each may be large.
const PRUNE_ONE = `
  DELETE FROM codewright.value_sets
  WHERE id = (SELECT id FROM codewright.value_sets WHERE ended_at < $1 LIMIT 1 FOR UPDATE SKIP LOCKED)
  RETURNING (SELECT coalesce(sum(octet_length(body)), 0)::bigint FROM codewright.large_values
             WHERE value_set = id) AS bytes`;

/** Each statement may be sent again after a lost reply. */
export function postgresValues(database: Database, secrets: Secrets): ValueStorage {
  return {
    async create(set, runId) {
      await database.run(ADD_SET, set, runId, null);
    },
    async has(set) {
      return (await database.run('SELECT FROM codewright.value_sets WHERE id = $1', set)) > 0;
    },
    async mark(set, state) {
      const sql = 'UPDATE codewright.value_sets SET ended_at = $1 WHERE id = $2';
      await database.run(sql, state === 'ended' ? Date.now() : null, set);
    },
    async put(set, json) {
      const { name, body } = rowOfValue(json, secrets);
      await database.run(ADD_VALUE, set, name, body);
      return name;
    },
    async get(set, name, { revealKeys }) {
      const sql = 'SELECT * FROM codewright.large_values WHERE value_set = $1 AND name = $2';
      const [row] = await database.all(valueRow, sql, set, name);
      return valueIn(row, revealKeys ? secrets : undefined);
    },
    async delete(runId) {
      return (await database.run('DELETE FROM codewright.value_sets WHERE run_id = $1', runId)) > 0;
    },
  };
}

/** Deletes the sets that ended before then. */
export async function pruneValues(database: Database, before: Date) {
  const pruned = { runs: 0, freedBytes: 0 };
  for (;;) {
    const [set] = await database.all(z.object({ bytes: z.int() }), PRUNE_ONE, before.getTime());
    if (!set) return pruned;
    pruned.runs += 1;
    pruned.freedBytes += set.bytes;
  }
}

/** Copies each set whole or not at all, a value at a time. Gives how many of them were new. */
export async function copyValues(source: SqliteDatabase, target: Database): Promise<number> {
  const names = 'SELECT name FROM large_values WHERE value_set = ?';
  const whole = 'SELECT name, body FROM large_values WHERE value_set = ? AND name = ?';
  let copied = 0;
  for (const { id, run_id, ended_at } of source.all(setRow, 'SELECT * FROM value_sets')) {
    copied += await target.longTransaction(async (queries) => {
      const added = await queries.run(ADD_SET, id, run_id, ended_at);
      for (const { name } of source.all(valueRow.pick({ name: true }), names, id)) {
        await queries.run(ADD_VALUE, id, name, source.get(valueRow, whole, id, name)?.body);
      }
      return added;
    });
  }
  return copied;
}
