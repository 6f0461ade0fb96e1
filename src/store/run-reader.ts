import { createHash } from 'node:crypto';
import * as z from 'zod';
import type { Database } from './database.js';
import { decodeEvent, type FileSlot, type StoredEvent, type StoredFile } from './records.js';

const fileRow = z.object({ name: z.string(), hash: z.string(), data: z.instanceof(ArrayBuffer) });

/** All that a store holds of a run, as JSON, for another store to take in. */
export interface RunCopy {
  events: { seq: number; body: string }[];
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
      events: all(
        z.object({ seq: z.int(), body: text }),
        'SELECT seq, body FROM events WHERE run = ? ORDER BY seq',
      ),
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
    return this.#database.all(fileRow, sql, this.#key, part, String(slot)).map((row) => {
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
