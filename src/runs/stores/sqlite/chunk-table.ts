/**
 * Files and saved states as trees of chunks, each of which is stored once. A leaf holds bytes, and a
 * list holds its children's names. Triggers in migrations.ts delete a chunk when nothing holds it.
 */
import { crc32 } from 'node:zlib';
import * as z from 'zod';
import { free } from '../../../core/buffers.js';
import { CodewrightError } from '../../../core/errors.js';
import { chunksOf, hashOf } from '../../../kernel/state/chunks.js';
import type { Secrets } from '../../secrets.js';
import { masksColumn, stateGone } from '../rows.js';
import type { Database } from './database.js';

// It begins the name of a list, which no leaf can then be made to pass for.
const LIST = 'L';
// A list ends after a name that ends so, one in 32. A change to one child thus leaves the rest alone.
const LAST_IN_LIST = /[08]0$|[19]1$|[2a]2$|[3b]3$/;
const MAX_CHILDREN = 256;

const sizeRow = z.object({ size: z.int() });
const totalRow = z.object({ size: z.int(), count: z.int() });
const chunkRow = z.object({
  checksum: z.int().nullable(),
  masks: masksColumn,
  data: z.instanceof(Uint8Array),
});

/** The `chunks` and `links` of one database. Call what writes inside a transaction. */
export class ChunkTable {
  readonly #database: Database;
  readonly #secrets: Secrets | undefined;

  constructor(database: Database, secrets?: Secrets) {
    this.#database = database;
    this.#secrets = secrets;
  }

  put(hash: string, data: Uint8Array, isText: boolean): void {
    if (this.sizeOf(hash) !== undefined) return;
    const masked = isText ? this.#secrets?.mask(data) : undefined;
    this.#insert(hash, data.length, masked?.data ?? data, masked?.masks);
  }

  /** Throws `state-damaged`. A damaged chunk then counts as missing, until a sound copy is put. */
  get(hash: string): Uint8Array {
    const { data, masks } = this.read(hash);
    this.#secrets?.unmask(data, masks ?? []);
    return data;
  }

  /** For a list, that of all its leaves. */
  sizeOf(hash: string): number | undefined {
    const sql = 'SELECT size FROM chunks WHERE hash = ? AND checksum NOT NULL';
    return this.#database.get(sizeRow, sql, hash)?.size;
  }

  /** Of those that are there. */
  totalOf(hashes: readonly string[]): { size: number; count: number } {
    const sql = `SELECT coalesce(sum(size), 0) AS size, count(*) AS count
                 FROM json_each(?) JOIN chunks ON hash = value AND checksum NOT NULL`;
    return this.#database.get(totalRow, sql, JSON.stringify(hashes)) ?? { size: 0, count: 0 };
  }

  /** Makes a tree over chunks that are there, and gives the name of its root. */
  tie(leaves: readonly string[]): string {
    const lists: string[][] = [[]];
    for (const hash of leaves) {
      const list = lists.at(-1) ?? [];
      const isFull = list.length > 1 && LAST_IN_LIST.test(list.at(-1) ?? '');
      if (isFull || list.length === MAX_CHILDREN) lists.push([hash]);
      else list.push(hash);
    }
    const names = lists.map((children) => this.#putList(children));
    return names.length > 1 ? this.tie(names) : (names[0] ?? '');
  }

  /** The reverse of {@link tie}. */
  leavesOf(root: string): string[] {
    const children = Buffer.from(this.get(root)).toString().split(' ').filter(Boolean);
    return children.flatMap((hash) => (hash.startsWith(LIST) ? this.leavesOf(hash) : hash));
  }

  /** Gives the name of its root. */
  putFile(data: Uint8Array): string {
    const leaves = chunksOf(data).map((chunk) => {
      const hash = hashOf(chunk);
      this.put(hash, chunk, false);
      return hash;
    });
    return this.tie(leaves);
  }

  readFile(root: string): Uint8Array {
    const leaves = this.leavesOf(root);
    const data = new Uint8Array(this.sizeOf(root) ?? 0);
    let offset = 0;
    for (const hash of leaves) {
      const chunk = this.get(hash);
      data.set(chunk, offset);
      offset += chunk.length;
      free(chunk);
    }
    return data;
  }

  /** A chunk as it is stored, with any keys masked. */
  read(hash: string): z.infer<typeof chunkRow> {
    const sql = 'SELECT checksum, masks, data FROM chunks WHERE hash = ?';
    const row = this.#database.get(chunkRow, sql, hash);
    if (row && crc32(row.data) === row.checksum) return row;

    this.#database.run('UPDATE chunks SET checksum = NULL WHERE hash = ?', hash);
    const message = `The store ${this.#database.path} is damaged: a part of a saved state or file has changed.`;
    throw new CodewrightError('state-damaged', message);
  }

  #putList(children: string[]): string {
    const data = Buffer.from(children.join(' '));
    const hash = LIST + hashOf(data);
    if (this.sizeOf(hash) !== undefined) return hash;

    const { size, count } = this.totalOf(children);
    if (count < children.length) throw stateGone();
    this.#insert(hash, size, data);
    const sql = `INSERT OR IGNORE INTO links SELECT (SELECT key FROM chunks WHERE hash = ?), chunks.key
                 FROM json_each(?) JOIN chunks ON hash = value`;
    this.#database.run(sql, hash, JSON.stringify(children));
    return hash;
  }

  #insert(hash: string, size: number, data: Uint8Array, masks?: unknown): void {
    const sql = `INSERT INTO chunks VALUES (NULL, ?1, ?2, ?3, ?4, ?5)
                 ON CONFLICT DO UPDATE SET size = ?2, checksum = ?3, masks = ?4, data = ?5`;
    this.#database.run(sql, hash, size, crc32(data), masks ? JSON.stringify(masks) : null, data);
  }
}
