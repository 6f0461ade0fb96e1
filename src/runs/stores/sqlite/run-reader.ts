import * as z from 'zod';
import type { Decision } from '../../../kernel/call-handler.js';
import type { RunEvent } from '../../events.js';
import type { Watchers } from '../../follow.js';
import type { Secrets } from '../../secrets.js';
import type {
  EncodedEvent,
  FileSlot,
  RunPoint,
  RunReader,
  StoredFile,
  StoredState,
} from '../../storage.js';
import { decodeEvent } from '../../stored-events.js';
import { decisionRow, eventRow, PAGE } from '../rows.js';
import type { ChunkTable } from './chunk-table.js';
import type { Database } from './database.js';
import type { StateTable } from './state-table.js';

/** One open store's parts. */
export interface Tables {
  database: Database;
  secrets: Secrets;
  chunks: ChunkTable;
  states: StateTable;
  watchers: Watchers;
}

/** A run's row. A new run is inserted by its first commit, so none is there without its beginning. */
export interface RunKey {
  key: number | (() => number);
}

const text = z.string();
const fileRow = z.object({ root: text });

/** A {@link RunReader} for SQLite. */
export class SqliteReader implements RunReader {
  readonly #tables: Tables;
  readonly #run: RunKey;
  readonly #reveal: (json: string) => string;

  constructor(tables: Tables, run: RunKey, { revealKeys = false } = {}) {
    this.#tables = tables;
    this.#run = run;
    this.#reveal = revealKeys ? (json) => tables.secrets.reveal(json) : String;
  }

  async events(after = 0): Promise<RunEvent[]> {
    const sql = 'SELECT body FROM events WHERE run = ? AND seq > ? ORDER BY seq';
    return this.#bodies(decodeEvent, sql, after);
  }

  /** The next few events. */
  page(after: number): EncodedEvent[] {
    const sql = `SELECT seq, body FROM events WHERE run = ?1 AND seq IN (
                   SELECT seq FROM (
                     SELECT seq, sum(size) OVER (ORDER BY seq) - size AS start FROM (
                       SELECT seq, octet_length(body) AS size FROM events
                       WHERE run = ?1 AND seq > ?2 ORDER BY seq LIMIT ${PAGE.events}))
                   WHERE start < ${PAGE.bytes})
                 ORDER BY seq`;
    return this.#tables.database.all(eventRow, sql, this.#key, after);
  }

  shownSeq(): number {
    const sql = 'SELECT shown_seq AS seq FROM runs WHERE key = ?';
    return this.#tables.database.get(z.object({ seq: z.int() }), sql, this.#key)?.seq ?? 0;
  }

  async lastEvent(): Promise<RunEvent | undefined> {
    const sql = 'SELECT body FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1';
    return this.#bodies(decodeEvent, sql)[0];
  }

  follows(): RunPoint | undefined {
    const row = z.object({ runId: text, step: z.int().nullable() });
    const sql = `SELECT follows AS runId, follows_step AS step FROM runs
                 WHERE key = ? AND follows IS NOT NULL`;
    const found = this.#tables.database.get(row, sql, this.#key);
    return found && { runId: found.runId, step: found.step ?? undefined };
  }

  records(part: string, name: string): unknown[] {
    const sql = 'SELECT body FROM records WHERE run = ? AND part = ? AND name = ? ORDER BY rowid';
    return this.#bodies(JSON.parse, sql, part, name);
  }

  leftDecisions(): Record<string, Decision> {
    const sql = 'SELECT id, body FROM decisions WHERE run = ?';
    const rows = this.#tables.database.all(decisionRow, sql, this.#key);
    return Object.fromEntries(rows.map(({ id, body }) => [id, body]));
  }

  fileNames(part: string): { name: string; slot: string }[] {
    const sql = 'SELECT name, slot FROM files WHERE run = ? AND part = ? ORDER BY rowid';
    return this.#tables.database.all(z.object({ name: text, slot: text }), sql, this.#key, part);
  }

  async file(
    name: string,
    within: { part?: string; slot?: FileSlot },
  ): Promise<StoredFile | undefined> {
    const sql = `SELECT root FROM files WHERE run = ?1 AND name = ?2
                 AND ?3 IN ('', part) AND ?4 IN ('', slot) ORDER BY rowid DESC LIMIT 1`;
    const { part = '', slot = '' } = within;
    const row = this.#tables.database.get(fileRow, sql, this.#key, name, part, String(slot));
    return row && { name, data: this.#tables.chunks.readFile(row.root) };
  }

  states(part: string): StoredState[] {
    return this.#tables.states.of(this.#key, part);
  }

  /** No run has the key 0, so a new one reads as empty until its first commit. */
  get #key(): number {
    return typeof this.#run.key === 'number' ? this.#run.key : 0;
  }

  #bodies<Value>(parse: (body: string) => Value, sql: string, ...values: (string | number)[]) {
    const row = z.object({ body: text }).transform(({ body }) => parse(this.#reveal(body)));
    return this.#tables.database.all(row, sql, this.#key, ...values);
  }
}
