/** Taking runs out of a store, with all that only they hold. */
import * as z from 'zod';
import { runBusy, runNotFound } from '../../storage.js';
import { runRow } from '../rows.js';
import { sweepChunks } from './chunks.js';
import type { Queries } from './database.js';

const heldRow = runRow.pick({ key: true, id: true, driver: true });
const idRow = z.object({ id: z.string() });

/** If one is under way or missing, none is erased. Gives the bytes of the chunks that were freed. */
export async function eraseRuns(queries: Queries, ids: readonly string[]): Promise<number> {
  const sql =
    'SELECT key, id, driver FROM codewright.runs WHERE id = ANY($1) ORDER BY key FOR UPDATE';
  const rows = await queries.all(heldRow, sql, ids);
  const found = new Set(rows.map(({ id }) => id));
  for (const id of ids) if (!found.has(id)) throw runNotFound(id);
  for (const { id, driver } of rows) if (driver !== null) throw runBusy(id);

  // A turn that followed one of these now follows whatever that did.
  const skip = `UPDATE codewright.runs SET (follows, follows_step) = (gone.follows, gone.follows_step)
                FROM codewright.runs AS gone
                WHERE gone.id = ANY($1) AND runs.follows = gone.id AND runs.id <> ALL($1)`;
  for (let left = ids.length; left > 0 && (await queries.run(skip, ids)) > 0; left -= 1);

  const keys = rows.map(({ key }) => key);
  await queries.run('DELETE FROM codewright.files WHERE run = ANY($1)', keys);
  await queries.run('DELETE FROM codewright.states WHERE run = ANY($1)', keys);
  const freedBytes = await sweepChunks(queries, keys);
  await queries.run('DELETE FROM codewright.turns WHERE run_id = ANY($1)', ids);
  await queries.run('DELETE FROM codewright.runs WHERE key = ANY($1)', keys);
  return freedBytes;
}

/** A conversation's runs, and its turns. */
export async function eraseConversation(queries: Queries, conversation: string): Promise<void> {
  const sql = 'SELECT id FROM codewright.runs WHERE conversation = $1';
  const rows = await queries.all(idRow, sql, conversation);
  await eraseRuns(
    queries,
    rows.map(({ id }) => id),
  );
  await queries.run('DELETE FROM codewright.turns WHERE conversation = $1', conversation);
}

/** Some of the runs that are old and over, and that no conversation still in use has. */
export async function idsBefore(queries: Queries, time: Date, limit: number): Promise<string[]> {
  const sql = `WITH live AS (
                 SELECT id, conversation FROM codewright.runs
                 WHERE updated_at >= $1 OR status = 'paused' OR driver IS NOT NULL)
               SELECT id FROM codewright.runs EXCEPT SELECT id FROM live
               EXCEPT SELECT id FROM codewright.runs WHERE conversation IN (SELECT conversation FROM live)
               EXCEPT SELECT run_id FROM codewright.turns WHERE conversation IN (SELECT conversation FROM live)
               LIMIT $2`;
  return (await queries.all(idRow, sql, time.getTime(), limit)).map(({ id }) => id);
}
