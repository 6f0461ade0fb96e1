/** Files and saved states as lists of chunks, each of which is stored once for all runs. */
import { crc32 } from 'node:zlib';
import * as z from 'zod';
import { CodewrightError } from '../../../core/errors.js';
import type { Mask, Secrets } from '../../secrets.js';
import { masksColumn } from '../rows.js';
import type { Database, Queries } from './database.js';

/** A chunk as it is stored. */
export interface Chunk {
  data: Uint8Array;
  masks?: readonly Mask[] | null | undefined;
}

// About 8 MB go in one statement.
const CHUNKS_AT_ONCE = 64;

const hashRow = z.object({ hash: z.string() });
const chunkRow = hashRow.extend({
  checksum: z.int().nullable(),
  masks: masksColumn,
  data: z.instanceof(Uint8Array),
});

const INSERT = `INSERT INTO codewright.chunks
                SELECT hash, checksum, masks, substring($6::bytea FROM start FOR size)
                FROM unnest($1::text[], $2::bigint[], $3::text[], $4::int[], $5::int[])
                     AS given (hash, checksum, masks, start, size)
                ON CONFLICT (hash) DO UPDATE
                SET (checksum, masks, data) = (excluded.checksum, excluded.masks, excluded.data)
                WHERE chunks.checksum IS NULL`;

/** Stores those that are missing or damaged. They go in order, so that two writers cannot deadlock. */
export async function putChunks(queries: Queries, chunks: Map<string, Chunk>): Promise<void> {
  const sql = 'SELECT hash FROM codewright.chunks WHERE hash = ANY($1) AND checksum IS NOT NULL';
  const isMany = chunks.size > CHUNKS_AT_ONCE / 4;
  const known = isMany ? await queries.all(hashRow, sql, [...chunks.keys()]) : [];
  const had = new Set(known.map(({ hash }) => hash));
  const lacked = [...chunks]
    .filter(([hash]) => !had.has(hash))
    .sort(([a], [b]) => (a < b ? -1 : 1));

  for (const group of inGroups(lacked)) {
    // An array of bytes would go as hexadecimal text, and one value goes as it is.
    let end = 1;
    const starts = group.map(([, { data }]) => {
      end += data.length;
      return end - data.length;
    });
    await queries.run(
      INSERT,
      group.map(([hash]) => hash),
      group.map(([, { data }]) => crc32(data)),
      group.map(([, { masks }]) => JSON.stringify(masks ?? null)),
      starts,
      group.map(([, { data }]) => data.length),
      Buffer.concat(group.map(([, { data }]) => data)),
    );
  }
}

/** Keeps these for as long as the run has them. Each must be there. */
export async function useChunks(queries: Queries, run: number, hashes: Iterable<string>) {
  const sql = 'INSERT INTO codewright.uses SELECT $1, unnest($2::text[]) ON CONFLICT DO NOTHING';
  await queries.run(sql, run, [...hashes]);
}

/** Frees the chunks that these runs no longer name, unless other runs use them. Gives their size. */
export async function sweepChunks(queries: Queries, runs: readonly number[]): Promise<number> {
  const left = await queries.all(
    hashRow,
    `DELETE FROM codewright.uses WHERE (run, hash) IN (
       SELECT run, hash FROM codewright.uses WHERE run = ANY($1)
       EXCEPT SELECT run, unnest(chunks) FROM codewright.files WHERE run = ANY($1)
       EXCEPT SELECT run, unnest(chunks) FROM codewright.states WHERE run = ANY($1))
     RETURNING hash`,
    runs,
  );
  // Two runs that are erased at once would each leave a chunk for the other.
  await queries.run("SELECT pg_advisory_xact_lock(hashtext('codewright.chunks'))");
  const freed = await queries.all(
    z.object({ size: z.int() }),
    `DELETE FROM codewright.chunks
     WHERE hash = ANY($1) AND NOT EXISTS (SELECT FROM codewright.uses WHERE hash = chunks.hash)
     RETURNING length(data) AS size`,
    left.map(({ hash }) => hash),
  );
  return freed.reduce((sum, { size }) => sum + size, 0);
}

/** Reads chunks. Those that are asked for in one turn of the event loop are fetched together. */
export class ChunkReader {
  readonly #database: Database;
  readonly #secrets: Secrets;
  #next: { hashes: Set<string>; rows: Promise<Map<string, z.infer<typeof chunkRow>>> } | undefined;

  constructor(database: Database, secrets: Secrets) {
    this.#database = database;
    this.#secrets = secrets;
  }

  /** Throws `state-damaged`. A damaged chunk then counts as missing, until a sound copy is put. */
  async get(hash: string): Promise<Uint8Array> {
    if (!this.#next) {
      const hashes = new Set<string>();
      this.#next = { hashes, rows: Promise.resolve().then(() => this.#fetch(hashes)) };
    }
    this.#next.hashes.add(hash);
    const row = (await this.#next.rows).get(hash);
    if (row && crc32(row.data) === row.checksum) {
      const data = new Uint8Array(row.data);
      this.#secrets.unmask(data, row.masks ?? []);
      return data;
    }

    await this.#database.run('UPDATE codewright.chunks SET checksum = NULL WHERE hash = $1', hash);
    const message = `The store ${this.#database.name} is damaged: a part of a saved state or file has changed.`;
    throw new CodewrightError('state-damaged', message);
  }

  async #fetch(hashes: Set<string>) {
    this.#next = undefined;
    const sql = 'SELECT * FROM codewright.chunks WHERE hash = ANY($1)';
    const rows = [];
    for (const group of inGroups([...hashes])) {
      rows.push(...(await this.#database.all(chunkRow, sql, group)));
    }
    return new Map(rows.map((row) => [row.hash, row]));
  }
}

function* inGroups<Item>(items: Item[]): Iterable<Item[]> {
  for (let at = 0; at < items.length; at += CHUNKS_AT_ONCE) {
    yield items.slice(at, at + CHUNKS_AT_ONCE);
  }
}
