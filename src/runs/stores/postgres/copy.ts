/** Copying a SQLite store into PostgreSQL, row by row, so that hidden API keys stay hidden. */
import * as z from 'zod';
import { CodewrightError, unless } from '../../../core/errors.js';
import { STATE_KINDS } from '../../storage.js';
import { eventRow } from '../rows.js';
import type { Parameter } from '../sqlite/database.js';
import type { SqliteStorage } from '../sqlite/storage.js';
import { type Write, writeBatch } from './batch.js';
import type { Queries } from './database.js';
import { recordName } from './run-reader.js';
import type { PostgresStorage } from './storage.js';
import { copyValues } from './values.js';

/** What came of a copy. */
export interface Copied {
  runs: number;
  conversations: number;
  /** The runs that the target had already, and which were left as they are there. */
  skipped: number;
  /** The runs of which a file or a saved state was damaged, and so was left out. */
  damaged: string[];
  /** The conversations whose turns were left out, as the target has another of that name. */
  clashes: string[];
}

const text = z.string();
const anyRow = z.record(text, z.union([text, z.number(), z.null()]));
const recordRow = z.object({ part: text, name: text, body: text });
const fileRow = z.object({ part: text, slot: text, name: text, root: text });
const stateRow = z.object({
  part: text,
  kind: z.enum(STATE_KINDS),
  cell: z.int(),
  root: text.nullable(),
});

const RUN_COLUMNS =
  'id status heading title error launch started_at updated_at conversation owner follows follows_step shown_seq'.split(
    ' ',
  );
const TURN_COLUMNS = ['conversation', 'run_id', 'entries', 'step'];
const ROWS_AT_ONCE = 200;

/** Each run and each conversation goes whole or not at all, so a copy that is cut off can be run again. */
export async function copyStore(source: SqliteStorage, target: PostgresStorage): Promise<Copied> {
  const { database } = source.tables;
  const rows = (sql: string, ...values: Parameter[]) => database.all(anyRow, sql, ...values);
  for (const { id } of rows('SELECT id FROM runs WHERE driver NOT NULL')) {
    if ((await source.find(String(id)))?.status === 'interrupted') continue;
    const message = `The run ${JSON.stringify(id)} is under way. Stop whatever uses ${database.path}, and copy it then.`;
    throw new CodewrightError('run-busy', message);
  }

  const copied: Copied = { runs: 0, conversations: 0, skipped: 0, damaged: [], clashes: [] };
  for (const { key } of database.all(
    z.object({ key: z.int() }),
    'SELECT key FROM runs ORDER BY key',
  )) {
    const [run = {}] = rows('SELECT * FROM runs WHERE key = ?', key);
    const outcome = await target.tables.database.longTransaction(async (queries) => {
      const given = { ...run, error: run.error ?? 'null', launch: run.launch ?? 'null' };
      const [own] = await insert(queries, 'runs', RUN_COLUMNS, given);
      if (!own) return 'skipped';
      for (const decision of rows('SELECT * FROM decisions WHERE run = ?', key)) {
        await queries.run(
          'INSERT INTO codewright.decisions VALUES ($1, $2, $3)',
          own.key,
          decision.id,
          decision.body,
        );
      }
      return (await copyContents(source, key, queries, own.key)) ? 'whole' : 'damaged';
    });
    copied[outcome === 'skipped' ? 'skipped' : 'runs'] += 1;
    if (outcome === 'damaged') copied.damaged.push(String(run.id));
  }

  for (const { conversation = null } of rows('SELECT DISTINCT conversation FROM turns')) {
    const turns = rows('SELECT * FROM turns WHERE conversation = ? ORDER BY key', conversation);
    const ids = turns.map((turn) => turn.run_id);
    const added = await target.tables.database.longTransaction(async (queries) => {
      const sql = 'SELECT run_id = ANY($2) AS is_own FROM codewright.turns WHERE conversation = $1';
      const there = await queries.all(z.object({ is_own: z.boolean() }), sql, conversation, ids);
      if (there.length > 0) return there.some(({ is_own }) => is_own) ? 0 : undefined;
      for (const turn of turns) await insert(queries, 'turns', TURN_COLUMNS, turn);
      return 1;
    });
    if (added === undefined) copied.clashes.push(String(conversation));
    else copied.conversations += added;
  }

  for (const { owner, minute, tokens } of rows('SELECT * FROM spending')) {
    const sql = 'INSERT INTO codewright.spending VALUES ($1, $2, $3) ON CONFLICT DO NOTHING';
    await target.tables.database.run(sql, owner, minute, tokens);
  }
  copied.runs += await copyValues(database, target.tables.database);
  return copied;
}

function insert(queries: Queries, table: string, columns: string[], row: z.infer<typeof anyRow>) {
  const places = columns.map((_, index) => `$${index + 1}`);
  const sql = `INSERT INTO codewright.${table} (${columns}) VALUES (${places}) ON CONFLICT DO NOTHING RETURNING key`;
  return queries.all(z.object({ key: z.int() }), sql, ...columns.map((name) => row[name]));
}

/** Says whether nothing was damaged. */
async function copyContents(source: SqliteStorage, key: number, queries: Queries, run: number) {
  const { database, chunks } = source.tables;
  const waiting: Write[] = [];
  const used = new Set<string>();
  let isWhole = true;

  async function write(next: Write) {
    if (waiting.push(next) >= ROWS_AT_ONCE) await writeBatch(queries, run, waiting.splice(0));
  }

  /** One at a time, as a run may be larger than memory. */
  function* rowsOf<Row>(table: string, shape: z.ZodType<Row>, order = 'rowid'): Iterable<Row> {
    const keys = `SELECT ${order} AS key FROM ${table} WHERE run = ? ORDER BY ${order}`;
    for (const row of database.all(z.object({ key: z.int() }), keys, key)) {
      yield* database.all(
        shape,
        `SELECT * FROM ${table} WHERE run = ? AND ${order} = ?`,
        key,
        row.key,
      );
    }
  }

  async function copyTree(root: string): Promise<string[]> {
    const leaves = chunks.leavesOf(root);
    for (const hash of leaves) {
      if (!used.has(hash)) await write({ type: 'chunk', hash, chunk: chunks.read(hash) });
      used.add(hash);
    }
    return leaves;
  }

  for (const event of rowsOf('events', eventRow, 'seq')) await write({ type: 'event', event });
  for (const { part, name, body } of rowsOf('records', recordRow)) {
    await write({ type: 'record', name: recordName(part, name), body });
  }
  for (const { root, ...file } of rowsOf('files', fileRow)) {
    const leaves = await copyTree(root).catch(unless('state-damaged'));
    if (leaves) await write({ type: 'file', ...file, chunks: leaves });
    else isWhole = false;
  }

  const bases = new Map<string, string[] | undefined>();
  for (const { root, part, cell, kind } of rowsOf('states', stateRow)) {
    const state = root === null ? undefined : await copyTree(root).catch(unless('state-damaged'));
    const isLost = root !== null && !state;
    const isBetweenCells = kind !== 'pause' && kind !== 'stop';
    const base = isBetweenCells ? (bases.get(part) ?? state) : undefined;
    if (isBetweenCells) bases.set(part, state);
    if (isLost && kind !== 'lost') isWhole = false;
    await write({
      type: 'state',
      state: { part, cell, kind: isLost ? 'lost' : kind, state, base },
      fresh: [],
    });
  }
  await writeBatch(queries, run, waiting);
  return isWhole;
}
