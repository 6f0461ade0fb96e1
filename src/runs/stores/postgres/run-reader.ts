import * as z from 'zod';
import { unless } from '../../../core/errors.js';
import type { Decision } from '../../../kernel/call-handler.js';
import type { KernelState } from '../../../kernel/state/kernel-state.js';
import type { RunEvent } from '../../events.js';
import type { Secrets } from '../../secrets.js';
import {
  type FileSlot,
  type RunPoint,
  type RunReader,
  runNotFound,
  STATE_KINDS,
  type StateMark,
  type StoredFile,
  type StoredState,
} from '../../storage.js';
import { decodeEvent } from '../../stored-events.js';
import { decisionRow, stateGone } from '../rows.js';
import type { ChunkReader } from './chunks.js';
import type { Database } from './database.js';

/** One open store's parts. */
export interface Tables {
  database: Database;
  secrets: Secrets;
  chunks: ChunkReader;
}

const text = z.string();
const listOf = <Row>(row: z.ZodType<Row>) => z.preprocess((rows) => rows ?? [], z.array(row));
const chunksRow = z.object({ chunks: z.array(text).nullable() });
const stateRow = z.object({
  key: z.int().optional(),
  part: text,
  kind: z.enum(STATE_KINDS),
  cell: z.int(),
  bytes: z.int(),
});
const outlineRow = z.object({
  follows: text.nullable(),
  follows_step: z.int().nullable(),
  shown_seq: z.int(),
  is_stopping: z.boolean(),
  records: listOf(z.object({ name: text, body: text })),
  decisions: listOf(decisionRow),
  files: listOf(z.object({ part: text, slot: text, name: text })),
  states: listOf(stateRow),
});

type KnownState = z.infer<typeof stateRow> & { state?: KernelState | undefined };

const all = (table: string, columns: string, order = 'key') =>
  `(SELECT json_agg(found ORDER BY ${order})
    FROM (SELECT ${order}, ${columns} FROM codewright.${table} WHERE run = runs.key) AS found) AS ${table}`;
const OUTLINE = `SELECT follows, follows_step, shown_seq, is_stopping,
                        ${all('records', 'name, body')},
                        ${all('decisions', 'body', 'id')}, ${all('files', 'part, slot, name')},
                        ${all('states', 'part, kind, cell, bytes')}
                 FROM codewright.runs WHERE id = $1`;
const OWN = 'run = (SELECT key FROM codewright.runs WHERE id = $1)';

/** A {@link RunReader} for PostgreSQL. It keeps all that is small in memory, where a writer adds to it. */
export class PostgresReader implements RunReader {
  /** Settles once all that it has been told of is in the database. */
  flush: () => Promise<void> = async () => {};
  /** The run had been asked to stop when it was read. */
  isStopping = false;
  readonly #tables: Tables;
  readonly #id: string;
  readonly #reveal: (json: string) => string;
  readonly #records = new Map<string, string[]>();
  readonly #decisions = new Map<string, Decision>();
  /** By part, and then by slot and name. */
  readonly #files = new Map<string, Map<string, { name: string; slot: string }>>();
  readonly #states = new Map<string, KnownState[]>();
  #follows: RunPoint | undefined;
  #shownSeq = 0;

  /** It is empty, as a new run is, until `load`. */
  constructor(tables: Tables, id: string, { revealKeys = false } = {}) {
    this.#tables = tables;
    this.#id = id;
    this.#reveal = revealKeys ? (json) => tables.secrets.reveal(json) : String;
  }

  async load(): Promise<this> {
    const [row] = await this.#tables.database.all(outlineRow, OUTLINE, this.#id);
    if (!row) throw runNotFound(this.#id);
    if (row.follows) this.noteFollows({ runId: row.follows, step: row.follows_step ?? undefined });
    this.#shownSeq = row.shown_seq;
    this.isStopping = row.is_stopping;
    for (const { name, body } of row.records) this.noteRecord(name, body);
    for (const { id, body } of row.decisions) this.noteDecision(id, body);
    for (const { part, ...file } of row.files) this.noteFile(part, file);
    for (const state of row.states) listIn(this.#states, state.part).push(state);
    return this;
  }

  noteFollows(point: RunPoint): void {
    this.#follows = point;
  }

  noteRecord(name: string, body: string): void {
    listIn(this.#records, name).push(body);
  }

  noteDecision(id: string, decision: Decision): void {
    this.#decisions.set(id, decision);
  }

  noteFile(part: string, file: { name: string; slot: string }): void {
    const files = this.#files.get(part) ?? new Map();
    this.#files.set(part, files.set(`${file.slot} ${file.name}`, file));
  }

  /** With no mark, the part's states are dropped. */
  noteState(part: string, mark?: StateMark, state?: KernelState): void {
    const kept = listIn(this.#states, part).filter(
      ({ kind, cell }) => mark && (cell !== mark.cell || !['cell', kind].includes(mark.kind)),
    );
    this.#states.set(part, mark ? [...kept, { ...mark, part, bytes: 0, state }] : []);
  }

  events(after = 0): Promise<RunEvent[]> {
    return this.#events('AND seq > $2 ORDER BY seq', after);
  }

  async lastEvent(): Promise<RunEvent | undefined> {
    return (await this.#events('ORDER BY seq DESC LIMIT $2', 1))[0];
  }

  shownSeq(): number {
    return this.#shownSeq;
  }

  follows(): RunPoint | undefined {
    return this.#follows;
  }

  records(part: string, name: string): unknown[] {
    const bodies = this.#records.get(recordName(part, name)) ?? [];
    return this.#tables.database.check(() => bodies.map((body) => JSON.parse(this.#reveal(body))));
  }

  leftDecisions(): Record<string, Decision> {
    return Object.fromEntries(this.#decisions);
  }

  fileNames(part: string): { name: string; slot: string }[] {
    return [...(this.#files.get(part)?.values() ?? [])];
  }

  async file(
    name: string,
    within: { part?: string; slot?: FileSlot },
  ): Promise<StoredFile | undefined> {
    const { part = '', slot = '' } = within;
    const { database, chunks } = this.#tables;
    const sql = `SELECT chunks FROM codewright.files WHERE ${OWN} AND name = $2
                 AND $3 IN ('', part) AND $4 IN ('', slot) ORDER BY key DESC LIMIT 1`;
    await this.flush();
    const [row] = await database.all(chunksRow, sql, this.#id, name, part, String(slot));
    if (!row?.chunks) return undefined;
    const parts = await Promise.all(row.chunks.map((hash) => chunks.get(hash)));
    return { name, data: new Uint8Array(Buffer.concat(parts)) };
  }

  states(part: string): StoredState[] {
    return listIn(this.#states, part).map((known) => ({
      kind: known.kind,
      cell: known.cell,
      bytes: known.bytes,
      open: () => this.#open(known),
      discard: async () => {
        const [head] = (await this.#open(known).catch(unless('state-gone'))) ?? [];
        known.kind = 'lost';
        await this.flush();
        const sql = "UPDATE codewright.states SET kind = 'lost' WHERE head = $1";
        await this.#tables.database.run(sql, head ?? null);
      },
    }));
  }

  async #open({ key, state }: KnownState): Promise<KernelState | undefined> {
    if (key === undefined) return state;
    const sql = 'SELECT chunks FROM codewright.states WHERE key = $1';
    const [row] = await this.#tables.database.all(chunksRow, sql, key);
    if (row) return row.chunks ?? undefined;
    throw stateGone();
  }

  async #events(rest: string, parameter: number): Promise<RunEvent[]> {
    const row = z.object({ body: text }).transform(({ body }) => decodeEvent(this.#reveal(body)));
    const sql = `SELECT body FROM codewright.events WHERE ${OWN} ${rest}`;
    await this.flush();
    return this.#tables.database.all(row, sql, this.#id, parameter);
  }
}

/** A record's name may be any text, so it is kept as JSON. */
export function recordName(part: string, name: string): string {
  return JSON.stringify([part, name]);
}

function listIn<Item>(lists: Map<string, Item[]>, key: string): Item[] {
  const list = lists.get(key) ?? [];
  lists.set(key, list);
  return list;
}
