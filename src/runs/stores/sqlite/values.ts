/** The large values of runs on Temporal, in SQLite. */
import * as z from 'zod';
import type { Secrets } from '../../secrets.js';
import type { ValueStorage } from '../../value-storage.js';
import { rowOfValue, valueIn, valueRow } from '../value-rows.js';
import type { Database } from './database.js';

const idRow = z.object({ id: z.string() });

/** `erase` does a deletion such that no bytes of it are left in the files. */
export function sqliteValues(
  database: Database,
  secrets: Secrets,
  erase: (work: () => boolean) => boolean,
): ValueStorage {
  return {
    async create(set, runId) {
      database.run('INSERT INTO value_sets VALUES (?, ?, NULL)', set, runId);
    },
    async has(set) {
      return database.all(idRow, 'SELECT id FROM value_sets WHERE id = ?', set).length > 0;
    },
    async mark(set, state) {
      const sql = 'UPDATE value_sets SET ended_at = ? WHERE id = ?';
      const endedAt = state === 'ended' ? Date.now() : null;
      database.transaction(() => database.run(sql, endedAt, set), { sync: true });
    },
    async put(set, json) {
      const { name, body } = rowOfValue(json, secrets);
      const sql = 'INSERT OR IGNORE INTO large_values VALUES (?, ?, ?)';
      // Temporal is about to record its name, and would outlast a power cut here.
      database.transaction(() => database.run(sql, set, name, body), { sync: true });
      return name;
    },
    async get(set, name, { revealKeys }) {
      const sql = 'SELECT name, body FROM large_values WHERE value_set = ? AND name = ?';
      return valueIn(database.get(valueRow, sql, set, name), revealKeys ? secrets : undefined);
    },
    async delete(runId) {
      if (!database.get(idRow, 'SELECT id FROM value_sets WHERE run_id = ?', runId)) return false;
      const sql = 'DELETE FROM value_sets WHERE run_id = ? RETURNING id';
      return erase(() => database.all(idRow, sql, runId).length > 0);
    },
  };
}

/** Deletes the sets that ended before then, and gives how many. */
export function pruneValues(database: Database, before: Date): number {
  const sql = 'DELETE FROM value_sets WHERE ended_at < ? RETURNING id';
  return database.all(idRow, sql, before.getTime()).length;
}
