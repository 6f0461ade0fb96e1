import { createHash } from 'node:crypto';
import * as z from 'zod';
import type { Database } from './database.js';
import {
  decodeEvent,
  type EncodedEvent,
  type FileSlot,
  type StoredEvent,
  type StoredFile,
} from './records.js';

const eventRow = z.object({ seq: z.int(), body: z.string() });
const fileRow = z.object({ name: z.string(), hash: z.string(), data: z.instanceof(ArrayBuffer) });

/** The checkpoint that holds the highest `seq` that may have been shown without being stored. */
export const RESERVED_SEQ = '#reserved-seq';

const PAGE_EVENTS = 256;
const PAGE_BYTES = 256 * 1024;

/** All that a store holds of a run, as JSON, for another store to take in. */
export interface RunCopy {
  events: EncodedEvent[];
  checkpoints: { part: string; body: string }[];
  files: { part: string; slot: string; name: string; data: string }[];
}

/** What a store holds of one run and of those nested in it, each of which is a `part`. */
export class RunReader {
  readonly #database: Database;
  readonly #key: number;
  readonly #reveal: (json: string) => string;

  constructor(database: Database, key: number, reveal: (json: string) => string = String) {
    this.#database = database;
    this.#key = key;
    this.#reveal = reveal;
  }

  events(after = 0): StoredEvent[] {
    const row = z
      .object({ body: z.string() })
      .transform(({ body }) => decodeEvent(this.#reveal(body)));
    const sql = 'SELECT body FROM events WHERE run = ? AND seq > ? ORDER BY seq';
    return this.#database.all(row, sql, this.#key, after);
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

  lastEvent(): StoredEvent | undefined {
    const sql = 'SELECT seq, body FROM events WHERE run = ? ORDER BY seq DESC LIMIT 1';
    const [last] = this.#database.all(eventRow, sql, this.#key);
    return last && decodeEvent(this.#reveal(last.body));
  }

  checkpoint<Shape>(part: string, shape: z.ZodType<Shape>): Shape | undefined {
    const row = z
      .object({ body: z.string() })
      .transform(({ body }) => shape.parse(JSON.parse(this.#reveal(body))));
    const sql = 'SELECT body FROM checkpoints WHERE run = ? AND part = ?';
    return this.#database.all(row, sql, this.#key, part)[0];
  }

  copy(): RunCopy {
    const all = <Row>(row: z.ZodType<Row>, sql: string) => this.#database.all(row, sql, this.#key);
    const text = z.string();
    const base64 = z
      .instanceof(ArrayBuffer)
      .transform((data) => Buffer.from(data).toString('base64'));
    return {
      events: all(eventRow, 'SELECT seq, body FROM events WHERE run = ? ORDER BY seq'),
      checkpoints: all(
        z.object({ part: text, body: text }),
        'SELECT part, body FROM checkpoints WHERE run = ?',
      ),
      files: all(
        z.object({ part: text, slot: text, name: text, data: base64 }),
        'SELECT part, slot, name, data FROM files JOIN contents USING (run, hash) WHERE run = ? ORDER BY files.rowid',
      ),
    };
  }

  files(part: string, slot: FileSlot): StoredFile[] {
    const sql = `SELECT name, hash, data FROM files JOIN contents USING (run, hash)
                 WHERE run = ? AND part = ? AND slot = ? ORDER BY files.rowid`;
    return this.#files(sql, part, String(slot));
  }

  /** The latest file of that name, in the part and the slot if they are given. */
  file(name: string, within: { part?: string; slot?: FileSlot }): StoredFile | undefined {
    const sql = `SELECT name, hash, data FROM contents JOIN (
                   SELECT run, name, hash FROM files WHERE run = ?1 AND name = ?2
                   AND ?3 IN ('', part) AND ?4 IN ('', slot) ORDER BY rowid DESC LIMIT 1
                 ) USING (run, hash)`;
    return this.#files(sql, name, within.part ?? '', String(within.slot ?? ''))[0];
  }

  #files(sql: string, ...values: string[]): StoredFile[] {
    return this.#database.all(fileRow, sql, this.#key, ...values).map((row) => {
      const data = new Uint8Array(row.data);
      if (hashOf(data) === row.hash) return { name: row.name, data };
      throw this.#database.damaged(`its copy of ${JSON.stringify(row.name)} has changed`);
    });
  }
}

/** The name under which a file's bytes are kept. */
export function hashOf(data: Uint8Array): string {
  return createHash('sha256').update(data).digest('hex');
}
