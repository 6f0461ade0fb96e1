import * as z from 'zod';
import type { Database } from './database.js';
import type { Memory } from './memory.js';
import { jsonOf, turnEntry } from './records.js';
import type { Secrets } from './secrets.js';

const turnRow = z.object({ runId: z.string(), entries: jsonOf(z.array(turnEntry)) });

/** Conversations in a store's database. */
export function sqliteMemory(database: Database, secrets: Secrets): Memory {
  return {
    async load(conversation) {
      const sql = 'SELECT run_id AS runId, entries FROM turns WHERE conversation = ? ORDER BY key';
      return database.all(turnRow, sql, conversation);
    },
    async save(conversation, { runId, entries }) {
      database.run(
        `INSERT INTO turns (conversation, run_id, entries) VALUES (?, ?, ?)
         ON CONFLICT DO UPDATE SET entries = excluded.entries`,
        conversation,
        runId,
        secrets.hide(JSON.stringify(entries)),
      );
    },
    async clear(conversation) {
      database.run('DELETE FROM turns WHERE conversation = ?', conversation);
    },
  };
}
