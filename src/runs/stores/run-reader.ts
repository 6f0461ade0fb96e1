import * as z from 'zod';
import type { Decision } from '../../kernel/mediator.js';
import { type RunCopy, type RunReader, STATE_KINDS, type StoredState } from '../archive.js';
import type { RunEvent } from '../events.js';
import {
  decodeEvent,
  type EncodedEvent,
  type FileSlot,
  jsonOf,
  type RunPoint,
  type StoredFile,
} from '../records.js';
import type { Secrets } from '../secrets.js';
import type { ChunkTable } from './chunk-table.js';
import type { Database } from './database.js';
import { IS_NEEDED, type StateTable } from './state-table.js';

/** One open store's parts. */
export interface Tables {
  database: Database;
  secrets: Secrets;
  chunks: ChunkTable;
  states: StateTable;
}

const text = z.string();
const eventRow = z.object({ seq: z.int(), body: z.string() });
const fileRow = z.object({ name: text, root: text });
const decisionRow = z.object({
  id: text,
  body: jsonOf(z.object({ approved: z.boolean(), reason: text.optional() })),
});

/** The checkpoint that holds the highest `seq` that may have been shown without being stored. */
export const RESERVED_SEQ = '#reserved-seq';

const PAGE_EVENTS = 256;
const PAGE_BYTES = 256 * 1024;

/** A {@link RunReader} for SQLite. */
export class SqliteReader implements RunReader {
  readonly #tables: Tables;
  readonly #database: Database;
  readonly #key: number;
  readonly #reveal: (json: string) => string;

  constructor(tables: Tables, key: number, { revealKeys = false } = {}) {
    this.#tables = tables;
    this.#database = tables.database;
    this.#key = key;
    this.#reveal = revealKeys ? (json) => tables.secrets.reveal(json) : String;
  }

  events(after = 0): RunEvent[] {
    const sql = 'SELECT body FROM events WHERE run = ? AND seq > ? ORDER BY seq';
    return this.#bodies(decodeEvent, sql, after);
  }

  /** The next few events: a page ends with the one that fills it. */
  page(after: number): EncodedEvent[] {
    const sql = `SELECT seq, body FROM events WHERE run = ?1 AND seq IN (
                   SELECT seq FROM (
                     SELECT seq, sum(size) OVER (ORDER BY seq) - size AS start FROM (
                       SELECT seq, octet_length(body) AS size FROM events
                       WHERE run = ?1 AND seq > ?2 ORDER BY seq LIMIT ${PAGE_EVENTS}))
                   WHERE start < ${PAGE_BYTES})
                 ORDER BY seq`;
    return this.#database.all(eventRow, sql, this.#key, after);
  }

  reservedSeq(): number {
    return this.checkpoint(RESERVED_SEQ, z.int()) ?? 0;
  }

  lastEvent(): RunEvent | undefined {
    const sql = 'SELECT body FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1';
    return this.#bodies(decodeEvent, sql)[0];
  }

  follows(): RunPoint | undefined {
    const row = z.object({ runId: text, step: z.int().nullable() });
    const sql = `SELECT follows AS runId, follows_step AS step FROM runs
                 WHERE key = ? AND follows IS NOT NULL`;
    const found = this.#database.get(row, sql, this.#key);
    return found && { runId: found.runId, step: found.step ?? undefined };
  }

  checkpoint<Shape>(name: string, shape: z.ZodType<Shape>): Shape | undefined {
    const sql = 'SELECT body FROM checkpoints WHERE run = ? AND part = ?';
    return this.#bodies((body) => shape.parse(JSON.parse(body)), sql, name)[0];
  }

  list<Shape>(name: string, shape: z.ZodType<Shape>): Shape[] {
    const sql = 'SELECT body FROM lists WHERE run = ? AND list = ? ORDER BY rowid';
    return this.#bodies((body) => shape.parse(JSON.parse(body)), sql, name);
  }

  leftDecisions(): Record<string, Decision> {
    const sql = 'SELECT id, body FROM decisions WHERE run = ?';
    const rows = this.#database.all(decisionRow, sql, this.#key);
    return Object.fromEntries(rows.map(({ id, body }) => [id, body]));
  }

  fileNames(part: string): { name: string; slot: string }[] {
    const sql = 'SELECT name, slot FROM files WHERE run = ? AND part = ? ORDER BY rowid';
    return this.#database.all(z.object({ name: text, slot: text }), sql, this.#key, part);
  }

  files(part: string, slot: FileSlot): StoredFile[] {
    const sql =
      'SELECT name, root FROM files WHERE run = ? AND part = ? AND slot = ? ORDER BY rowid';
    return this.#files(sql, part, String(slot));
  }

  file(name: string, within: { part?: string; slot?: FileSlot }): StoredFile | undefined {
    const sql = `SELECT name, root FROM files WHERE run = ?1 AND name = ?2
                 AND ?3 IN ('', part) AND ?4 IN ('', slot) ORDER BY rowid DESC LIMIT 1`;
    return this.#files(sql, name, within.part ?? '', String(within.slot ?? ''))[0];
  }

  states(part: string): StoredState[] {
    return this.#tables.states.of(this.#key, part);
  }

  copy(maxStateBytes: number): RunCopy {
    const { chunks } = this.#tables;
    const all = <Row>(row: z.ZodType<Row>, sql: string) => this.#database.all(row, sql, this.#key);
    const base64 = (data: Uint8Array) => Buffer.from(data).toString('base64');

    const states = all(
      z.object({ part: text, kind: z.enum(STATE_KINDS), cell: z.int(), root: text.nullable() }),
      `SELECT part, kind, cell, root FROM states WHERE run = ? AND ${IS_NEEDED} ORDER BY key`,
    );
    const { size } = chunks.totalOf(states.flatMap(({ root }) => root ?? []));
    return {
      events: all(eventRow, 'SELECT seq, body FROM events WHERE run = ? ORDER BY seq'),
      checkpoints: all(
        z.object({ part: text, body: text }),
        'SELECT part, body FROM checkpoints WHERE run = ?',
      ),
      lists: all(
        z.object({ list: text, body: text }),
        'SELECT list, body FROM lists WHERE run = ? ORDER BY rowid',
      ),
      files: all(
        fileRow.extend({ part: text, slot: text }),
        'SELECT part, slot, name, root FROM files WHERE run = ? ORDER BY rowid',
      ).map(({ root, ...file }) => ({ ...file, data: base64(chunks.readFile(root)) })),
      states: (size > maxStateBytes ? [] : states).map(({ root, ...state }) => ({
        ...state,
        chunks: root === null ? null : chunks.leavesOf(root).map((hash) => chunks.export(hash)),
      })),
    };
  }

  #bodies<Value>(parse: (body: string) => Value, sql: string, ...values: (string | number)[]) {
    const row = z.object({ body: text }).transform(({ body }) => parse(this.#reveal(body)));
    return this.#database.all(row, sql, this.#key, ...values);
  }

  #files(sql: string, ...values: string[]): StoredFile[] {
    return this.#database
      .all(fileRow, sql, this.#key, ...values)
      .map(({ name, root }) => ({ name, data: this.#tables.chunks.readFile(root) }));
  }
}
