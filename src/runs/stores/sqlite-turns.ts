import * as z from 'zod';
import type { Memory, Turn } from '../memory.js';
import { jsonOf, turnEntry } from '../records.js';
import type { Secrets } from '../secrets.js';
import type { Database } from './database.js';

const turnRow = z
  .object({ runId: z.string(), entries: jsonOf(z.array(turnEntry)), step: z.int().nullable() })
  .transform(({ step, ...turn }): Turn => (step === null ? turn : { ...turn, step }));

/** The turns of conversations, in a store's database. */
export function sqliteTurns(database: Database, secrets: Secrets): Omit<Memory, 'clear'> {
  const save = (conversation: string, { runId, entries, step }: Turn) =>
    database.run(
      `INSERT INTO turns (conversation, run_id, entries, step) VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET entries = excluded.entries, step = excluded.step`,
      conversation,
      runId,
      secrets.hide(JSON.stringify(entries)),
      step ?? null,
    );
  const replace = async (conversation: string, turns: Turn[]) =>
    database.transaction(() => {
      database.run('DELETE FROM turns WHERE conversation = ?', conversation);
      for (const turn of turns) save(conversation, turn);
    });

  return {
    async load(conversation) {
      const sql = `SELECT run_id AS runId, entries, step FROM turns WHERE conversation = ?
                   ORDER BY key`;
      return database.all(turnRow, sql, conversation);
    },
    save: async (conversation, turn) => void save(conversation, turn),
    replace,
  };
}
