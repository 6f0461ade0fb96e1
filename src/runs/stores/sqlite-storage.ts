import { resolve } from 'node:path';
import * as z from 'zod';
import { CodewrightError } from '../../core/errors.js';
import { storePaths } from '../../core/paths.js';
import type { Decision } from '../../kernel/call-handler.js';
import { type Memory, type Turn, turnEntry } from '../memory.js';
import { Secrets } from '../secrets.js';
import {
  DEFAULT_REWIND_MB,
  type EncodedEvent,
  type Heading,
  type PruneOptions,
  RUN_STATUSES,
  type RunFilter,
  type RunReader,
  type RunStorage,
  type RunSummary,
  type RunWriter,
} from '../storage.js';
import { ChunkTable, jsonOf } from './chunk-table.js';
import { Database, type Parameter } from './database.js';
import { Drivers } from './drivers.js';
import { prepareFormat } from './format.js';
import { SqliteReader, type Tables } from './run-reader.js';
import { SqliteWriter } from './run-writer.js';
import { StateTable } from './state-table.js';

const runRow = z.object({
  key: z.int(),
  id: z.string(),
  status: z.enum(RUN_STATUSES),
  heading: jsonOf(
    z.object({
      task: z.string(),
      agent: z.string().optional(),
      workflow: z.string().optional(),
      conversation: z.string().optional(),
    }),
  ),
  error: jsonOf(z.string().nullable()),
  launch: jsonOf(z.unknown()),
  driver: z.string().nullable(),
  started_at: z.int(),
  updated_at: z.int(),
});
type RunRow = z.infer<typeof runRow>;

const turnRow = z
  .object({ runId: z.string(), entries: jsonOf(z.array(turnEntry)), step: z.int().nullable() })
  .transform(({ step, ...turn }): Turn => (step === null ? turn : { ...turn, step }));

const keyRow = runRow.pick({ key: true });
const driverRow = runRow.pick({ driver: true });
const idRow = runRow.pick({ id: true });

/** Runs in one SQLite database. */
export class SqliteStorage implements RunStorage {
  readonly memory: Memory;
  /** Kept with each new run. The command puts its flags here, to resume with the same. */
  launch: unknown = null;
  readonly #secrets = new Secrets();
  readonly #database: Database;
  readonly #tables: Tables;
  readonly #drivers: Drivers;
  /** Those of the runs that are driven from here. */
  readonly #writers = new Map<string, SqliteWriter>();

  /** With no path, it lasts until it is closed. */
  constructor(path: string | undefined, rewindMb = DEFAULT_REWIND_MB) {
    if (path !== undefined) storePaths.add(resolve(path));
    const database = new Database(path);
    try {
      prepareFormat(database);
    } catch (error) {
      database.close();
      throw error;
    }
    this.#database = database;
    const chunks = new ChunkTable(database, this.#secrets);
    const states = new StateTable(database, chunks, rewindMb);
    this.#tables = { database, secrets: this.#secrets, chunks, states };
    this.#drivers = new Drivers(database);
    this.memory = {
      ...sqliteTurns(database, this.#secrets),
      clear: async (conversation) => this.#deleteConversation(conversation),
    };
  }

  hideKeys(keys: readonly (string | undefined)[]): void {
    this.#secrets.learn(...keys);
  }

  list({ limit, before, conversation = '', isPaused }: RunFilter): RunSummary[] {
    const below = before === undefined ? Number.MAX_SAFE_INTEGER : this.#require(before).key;
    const where = `key < ?1 AND ?2 IN ('', status) AND (?3 = '' OR ?3 = conversation)
                   ORDER BY key DESC LIMIT ?4`;
    const rows = this.#rows(where, below, isPaused ? 'paused' : '', conversation, limit);
    return rows.map((row) => this.#summarise(row));
  }

  find(id: string): RunSummary | undefined {
    const row = this.#find(id);
    return row && this.#summarise(row);
  }

  /** The id that is or begins with `start`. Throws unless there is just one. */
  complete(start: string): string {
    const rows = this.#rows('id >= ? ORDER BY id LIMIT 2', start);
    const [first, second] = rows.filter(({ id }) => start !== '' && id.startsWith(start));
    if (!second || first?.id === start) return (first ?? this.#require(start)).id;
    const message = `Several runs begin with ${JSON.stringify(start)}. Give more of the id.`;
    throw new CodewrightError('run-not-found', message);
  }

  launchOf(id: string): unknown {
    return this.#require(id).launch;
  }

  read(id: string, options?: { revealKeys?: boolean }): RunReader {
    return new SqliteReader(this.#tables, this.#require(id), options);
  }

  eventsAfter(id: string, after: number): EncodedEvent[] {
    // This is asked at every token, and a run's whole row holds its task, which may be large.
    const row = this.#database.get(keyRow, 'SELECT key FROM runs WHERE id = ?', id);
    const page = new SqliteReader(this.#tables, row ?? this.#require(id)).page(after);
    if (page.length > 0) return page;
    return this.#writers.get(id)?.preview(after) ?? [];
  }

  begin(id: string, heading: Heading): RunWriter {
    const checkIsNew = () => {
      if (!this.#find(id)) return;
      const message = `The store has a run ${JSON.stringify(id)} already. Resume it, or give another runId.`;
      throw new CodewrightError('run-exists', message);
    };
    checkIsNew();
    const driver = this.#drivers.self();
    const asJson = (value: unknown) => this.#secrets.hide(JSON.stringify(value));

    return this.#writerFor(id, () => {
      checkIsNew();
      return this.#database.run(
        `INSERT INTO runs (id, status, heading, launch, driver, started_at, updated_at, conversation)
         VALUES (?1, 'running', ?2, ?3, ?4, ?5, ?5, ?6)`,
        id,
        asJson(heading),
        asJson(this.launch),
        driver,
        Date.now(),
        heading.conversation ?? null,
      );
    });
  }

  takeOver(id: string): { writer: RunWriter; before: RunSummary } {
    const driver = this.#drivers.self();
    this.#releaseAbandoned(id);
    const { key, before } = this.#database.transaction(() => {
      const row = this.#requireIdle(id);
      const sql = "UPDATE runs SET driver = ?, status = 'running' WHERE key = ?";
      this.#database.run(sql, driver, row.key);
      this.#database.run('DELETE FROM loose WHERE run_id = ?', id);
      return { key: row.key, before: this.#summarise(row) };
    });
    return { writer: this.#writerFor(id, key), before };
  }

  leaveDecisions(id: string, decisions: Record<string, Decision>): void {
    const { key } = this.#require(id);
    this.#database.transaction(() => {
      for (const [call, decision] of Object.entries(decisions)) {
        const body = this.#secrets.hide(JSON.stringify(decision));
        this.#database.run('INSERT OR IGNORE INTO decisions VALUES (?, ?, ?)', key, call, body);
      }
    });
    this.#writers.get(id)?.onDecision?.();
  }

  delete(ids: readonly string[]): void {
    for (const id of ids) this.#releaseAbandoned(id);
    this.#erase(() => {
      for (const id of ids) this.#deleteRun(id);
    });
  }

  prune({ before, rewindMb }: PruneOptions): { runs: number; freedBytes: number } {
    const sizeBefore = this.#size;
    const runs = this.#erase(() => {
      const ids = before ? this.#idsBefore(before) : [];
      for (const id of ids) this.#deleteRun(id);
      this.#tables.states.prune(rewindMb === undefined ? undefined : rewindMb * 2 ** 20);
      return ids.length;
    });
    this.#database.exec('VACUUM; PRAGMA wal_checkpoint(TRUNCATE)');
    return { runs, freedBytes: Math.max(0, sizeBefore - this.#size) };
  }

  close(): void {
    if (!this.#database.isOpen) return;
    for (const id of this.#writers.keys()) this.#releaseAbandoned(id);
    try {
      // So that the one file is whole, for whoever copies it. This waits for no other process.
      this.#database.exec('PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)');
    } catch {
      // Then the log beside it holds the rest, as after a kill.
    }
    this.#database.close();
    this.#drivers.close();
  }

  get #size(): number {
    const sql = 'SELECT page_count * page_size AS size FROM pragma_page_count, pragma_page_size';
    return this.#database.get(z.object({ size: z.int() }), sql)?.size ?? 0;
  }

  /** Those of the runs that are old and over, and that no conversation still in use has. */
  #idsBefore(time: Date): string[] {
    const running = this.#rows("status = 'running'");
    const driven = running.filter((row) => this.#isDriven(row)).map(({ key }) => key);
    const sql = `WITH live AS (
                   SELECT id, conversation FROM runs
                   WHERE updated_at >= ? OR status = 'paused' OR key IN (SELECT value FROM json_each(?)))
                 SELECT id FROM runs EXCEPT SELECT id FROM live
                 EXCEPT SELECT id FROM runs WHERE conversation IN (SELECT conversation FROM live)
                 EXCEPT SELECT run_id FROM turns WHERE conversation IN (SELECT conversation FROM live)`;
    return this.#database
      .all(idRow, sql, time.getTime(), JSON.stringify(driven))
      .map(({ id }) => id);
  }

  #deleteConversation(conversation: string): void {
    this.#erase(() => {
      const sql = 'SELECT id FROM runs WHERE conversation = ?';
      for (const { id } of this.#database.all(idRow, sql, conversation)) this.#deleteRun(id);
      this.#database.run('DELETE FROM turns WHERE conversation = ?', conversation);
    });
  }

  #deleteRun(id: string): void {
    const { key } = this.#requireIdle(id);
    this.#database.run(
      `UPDATE runs SET (follows, follows_step) = (SELECT follows, follows_step FROM runs WHERE key = ?)
       WHERE follows = ?`,
      key,
      id,
    );
    this.#database.run('DELETE FROM runs WHERE key = ?', key);
    this.#database.run('DELETE FROM turns WHERE run_id = ?', id);
  }

  /** Deleted rows are overwritten, and the log, which has their old pages, is emptied. */
  #erase<Result>(work: () => Result): Result {
    const database = this.#database;
    const result = database.transaction(() => {
      for (const { driver } of database.all(driverRow, 'SELECT DISTINCT driver FROM loose')) {
        if (this.#drivers.isAlive(driver)) continue;
        database.run('DELETE FROM loose WHERE driver = ?', driver);
      }
      return work();
    });
    const [log] = database.all(z.object({ busy: z.int() }), 'PRAGMA wal_checkpoint(TRUNCATE)');
    if (!log?.busy) return result;
    const problem = `It is deleted, but another program is reading ${database.path}, so its log still has the bytes.`;
    const advice = 'Close that, and run `codewright runs prune`.';
    throw new CodewrightError('store-failed', `${problem} ${advice}`);
  }

  #releaseAbandoned(id: string): void {
    const writer = this.#writers.get(id);
    if (writer?.abandonedAs) writer.forceRelease();
  }

  #writerFor(runId: string, key: number | (() => number)): RunWriter {
    const driver = this.#drivers.self();
    const onReleased = () => this.#writers.get(runId) === writer && this.#writers.delete(runId);
    const writer: SqliteWriter = new SqliteWriter(this.#tables, { key, runId, driver, onReleased });
    this.#writers.set(runId, writer);
    return writer;
  }

  #isDriven({ id, driver }: RunRow): boolean {
    return this.#drivers.isAlive(driver) && !this.#writers.get(id)?.abandonedAs;
  }

  #find(id: string): RunRow | undefined {
    return this.#rows('id = ?', id)[0];
  }

  #rows(where: string, ...values: Parameter[]): RunRow[] {
    return this.#database.all(runRow, `SELECT * FROM runs WHERE ${where}`, ...values);
  }

  #require(id: string): RunRow {
    const row = this.#find(id);
    if (row) return row;
    const message = `There is no run ${JSON.stringify(id)} in the store. \`codewright runs\` and store.listRuns() list those that are.`;
    throw new CodewrightError('run-not-found', message);
  }

  #requireIdle(id: string): RunRow {
    const row = this.#require(id);
    if (!this.#isDriven(row)) return row;
    const message = `The run ${JSON.stringify(id)} is under way, in this process or another. Wait for it, or stop it first.`;
    throw new CodewrightError('run-busy', message);
  }

  #summarise(row: RunRow): RunSummary {
    const { id, heading, started_at, updated_at } = row;
    const wasKilled = row.status === 'running' && !this.#isDriven(row);
    const { status, error } =
      this.#writers.get(id)?.abandonedAs ??
      (wasKilled ? { ...row, status: 'interrupted' as const } : row);
    return {
      runId: id,
      status,
      ...heading,
      ...(typeof error === 'string' && { error }),
      startedAt: new Date(started_at),
      updatedAt: new Date(updated_at),
    };
  }
}

/** The turns of conversations, in a store's database. */
function sqliteTurns(database: Database, secrets: Secrets): Omit<Memory, 'clear'> {
  const save = (conversation: string, { runId, entries, step }: Turn) =>
    database.run(
      `INSERT INTO turns (conversation, run_id, entries, step) VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET entries = excluded.entries, step = excluded.step`,
      conversation,
      runId,
      secrets.hide(JSON.stringify(entries)),
      step ?? null,
    );

  return {
    async load(conversation) {
      const sql = `SELECT run_id AS runId, entries, step FROM turns WHERE conversation = ?
                   ORDER BY key`;
      return database.all(turnRow, sql, conversation);
    },
    save: async (conversation, turn) => void save(conversation, turn),
    replace: async (conversation, turns) =>
      database.transaction(() => {
        database.run('DELETE FROM turns WHERE conversation = ?', conversation);
        for (const turn of turns) save(conversation, turn);
      }),
  };
}
