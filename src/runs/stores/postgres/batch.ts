/** What a run has committed and the database has yet to get, and the writing of it. */
import type { EncodedEvent, RunPoint, RunStatus } from '../../storage.js';
import { minuteOf } from '../rows.js';
import { type Chunk, putChunks, useChunks } from './chunks.js';
import type { Queries } from './database.js';
import { addState, type NewState } from './states.js';

/** One change to a run. */
export type Write =
  | { type: 'event'; event: EncodedEvent }
  | { type: 'tokens'; count: number }
  | { type: 'record'; name: string; body: string }
  | { type: 'follows'; point: RunPoint }
  | { type: 'chunk'; hash: string; chunk: Chunk }
  | { type: 'file'; part: string; slot: string; name: string; chunks: string[] }
  /** `fresh` are those of its chunks that the run may not be using yet. */
  | { type: 'state'; state: NewState; fresh: readonly string[] }
  | { type: 'drop-states'; part: string }
  | { type: 'other'; perform(queries: Queries, run: number): Promise<unknown> }
  | { type: 'release'; status: RunStatus; error: string };

const LOG = `WITH events AS (
               INSERT INTO codewright.events SELECT $1, * FROM unnest($2::bigint[], $3::text[]))
             INSERT INTO codewright.records (run, name, body) SELECT $1, * FROM unnest($4::text[], $5::text[])`;
const FILES = `INSERT INTO codewright.files (run, part, slot, name, chunks)
               SELECT $1, part, slot, name, string_to_array(chunks, ' ')
               FROM unnest($2::text[], $3::text[], $4::text[], $5::text[]) AS given (part, slot, name, chunks)`;
const SPEND = `INSERT INTO codewright.spending SELECT owner, $2, $3 FROM codewright.runs WHERE key = $1
               ON CONFLICT (owner, minute) DO UPDATE SET tokens = spending.tokens + excluded.tokens`;
const RELEASE = `WITH place AS (
                   DELETE FROM codewright.line USING codewright.runs
                   WHERE key = $1 AND run_id = id AND $2::text <> 'queued'),
                 queued AS (
                   INSERT INTO codewright.line (run_id, driver)
                   SELECT id, driver FROM codewright.runs WHERE key = $1 AND $2 = 'queued'
                   ON CONFLICT DO NOTHING)
                 UPDATE codewright.runs
                 SET status = $2, error = $3, updated_at = $4, shown_seq = 0,
                     is_stopping = is_stopping AND $2 = 'queued',
                     driver = CASE WHEN $2 = 'queued' THEN driver END
                 WHERE key = $1`;

/** Writes them to a run, in a transaction that holds it. */
export async function writeBatch(
  queries: Queries,
  run: number,
  writes: readonly Write[],
): Promise<void> {
  const events = writes.filter((write) => write.type === 'event').map(({ event }) => event);
  const records = writes.filter((write) => write.type === 'record');
  const files = writes.filter((write) => write.type === 'file');
  const chunks = writes.filter((write) => write.type === 'chunk');
  const used = new Set([
    ...chunks.map(({ hash }) => hash),
    ...writes.flatMap((write) => (write.type === 'state' ? write.fresh : [])),
  ]);

  if (events.length + records.length > 0) {
    const columns = [...columnsOf(events, 'seq', 'body'), ...columnsOf(records, 'name', 'body')];
    await queries.run(LOG, run, ...columns);
  }
  await putChunks(queries, new Map(chunks.map(({ hash, chunk }) => [hash, chunk])));
  if (used.size > 0) await useChunks(queries, run, used);
  if (files.length > 0) {
    const lists = files.map((file) => file.chunks.join(' '));
    await queries.run(FILES, run, ...columnsOf(files, 'part', 'slot', 'name'), lists);
  }
  const tokens = writes.reduce(
    (sum, write) => sum + (write.type === 'tokens' ? write.count : 0),
    0,
  );
  if (tokens > 0) await queries.run(SPEND, run, minuteOf(Date.now()), tokens);

  for (const write of writes) {
    if (write.type === 'state') await addState(queries, run, write.state);
    else if (write.type === 'other') await write.perform(queries, run);
    else if (write.type === 'drop-states') {
      await queries.run(
        'DELETE FROM codewright.states WHERE run = $1 AND part = $2',
        run,
        write.part,
      );
    } else if (write.type === 'follows') {
      const sql = 'UPDATE codewright.runs SET follows = $2, follows_step = $3 WHERE key = $1';
      await queries.run(sql, run, write.point.runId, write.point.step ?? null);
    } else if (write.type === 'release') {
      await queries.run(RELEASE, run, write.status, write.error, Date.now());
    }
  }
}

function columnsOf<Row>(rows: readonly Row[], ...names: (keyof Row)[]): unknown[][] {
  return names.map((name) => rows.map((row) => row[name]));
}
