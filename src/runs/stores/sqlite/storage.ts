import { resolve } from 'node:path';
import * as z from 'zod';
import { CodewrightError } from '../../../core/errors.js';
import { storePaths } from '../../../core/paths.js';
import type { Decision } from '../../../kernel/call-handler.js';
import { POLL_MS, Watchers } from '../../follow.js';
import type { Memory, Turn } from '../../memory.js';
import { Secrets } from '../../secrets.js';
import {
  type BuiltInStorage,
  DEFAULT_REWIND_MB,
  type Heading,
  isUnderWay,
  type Place,
  type PruneOptions,
  RunCancelled,
  type RunFilter,
  type RunReader,
  type RunStorage,
  type RunSummary,
  type RunWriter,
  runBusy,
  runExists,
  runNotFound,
  SPENDING_MS,
  type ThreadFilter,
} from '../../storage.js';
import type { ValueStorage } from '../../value-storage.js';
import { minuteOf, placeRow, type RunRow, runRow, summaryOf, turnRow } from '../rows.js';
import { threadRow, threadsOf, threadsQuery } from '../threads.js';
import { ChunkTable } from './chunk-table.js';
import { Database, type Parameter } from './database.js';
import { Drivers } from './drivers.js';
import { prepareFormat } from './format.js';
import { SqliteReader, type Tables } from './run-reader.js';
import { SqliteWriter } from './run-writer.js';
import { StateTable } from './state-table.js';
import { pruneValues, sqliteValues } from './values.js';

const driverRow = runRow.pick({ driver: true });
const idRow = runRow.pick({ id: true });
const holdRow = runRow.pick({ key: true, id: true, status: true, driver: true });
const mailRow = idRow.extend({ is_stopping: z.int() });
const heldPlaceRow = z.intersection(placeRow, driverRow);

/** Runs in one SQLite database. */
export class SqliteStorage implements BuiltInStorage {
  readonly memory: Memory;
  readonly values: ValueStorage;
  readonly tables: Tables;
  readonly watch: RunStorage['watch'];
  launch: unknown = null;
  readonly #secrets = new Secrets();
  readonly #database: Database;
  readonly #drivers: Drivers;
  /** Those of the runs that are driven from here. */
  readonly #writers = new Map<string, SqliteWriter>();
  #mailTimer: NodeJS.Timeout | undefined;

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
    const watchers = new Watchers();
    this.watch = watchers.watch;
    this.tables = { database, secrets: this.#secrets, chunks, states, watchers };
    this.#drivers = new Drivers(database);
    this.values = sqliteValues(database, this.#secrets, (work) => this.#erase(work));
    this.memory = {
      ...sqliteTurns(database, this.#secrets),
      clear: async (conversation) => this.#deleteConversation(conversation),
    };
  }

  hideKeys(keys: readonly (string | undefined)[]): void {
    this.#secrets.learn(...keys);
  }

  withoutKeys(json: string): string {
    return this.#secrets.hide(json);
  }

  async list({ limit, before, conversation, user, isPaused }: RunFilter): Promise<RunSummary[]> {
    const below = before === undefined ? Number.MAX_SAFE_INTEGER : this.#require(before).key;
    const wanted = Object.entries({
      conversation,
      owner: user,
      status: isPaused && 'paused',
    }).filter((pair): pair is [string, string] => typeof pair[1] === 'string');
    const where = `${wanted.map(([column]) => `${column} = ? AND `).join('')}key < ?`;
    const values = [...wanted.map(([, value]) => value), below, limit];
    return this.#rows(`${where} ORDER BY key DESC LIMIT ?`, ...values).map((row) =>
      this.#summarise(row),
    );
  }

  async threads(filter: ThreadFilter): ReturnType<RunStorage['threads']> {
    const held = filter.statuses ? this.#rows("status IN ('queued', 'running')") : [];
    const lapsed = held.filter((row) => !this.#isDriven(row)).map(({ key }) => key);
    const { sql, values } = threadsQuery(
      filter,
      {
        table: 'runs',
        mark: '?',
        status: `iif(key IN (SELECT value FROM json_each(?1)), 'interrupted', status)`,
        mentions: (text, bind) =>
          `instr(to_lower(concat(turn.title, turn.heading -> 'task')), ${bind(text.toLowerCase())})`,
      },
      [JSON.stringify(lapsed)],
    );
    const found = this.#database.all(threadRow, sql, ...values);
    const keys = JSON.stringify(found.flatMap(Object.values));
    const rows = this.#rows('key IN (SELECT value FROM json_each(?))', keys);
    return threadsOf(found, new Map(rows.map((row) => [row.key, this.#summarise(row)])));
  }

  async setTitle(id: string, title: string): Promise<void> {
    const { key, heading } = this.#require(id);
    const sql = 'UPDATE runs SET title = ? WHERE key = ? OR conversation = ?';
    const stored = this.#secrets.hide(JSON.stringify(title));
    this.#database.run(sql, stored, key, heading.conversation ?? null);
  }

  async find(id: string): Promise<RunSummary | undefined> {
    const row = this.#find(id);
    return row && this.#summarise(row);
  }

  async idsFrom(start: string): Promise<string[]> {
    const rows = this.#database.all(
      idRow,
      'SELECT id FROM runs WHERE id >= ? ORDER BY id LIMIT 2',
      start,
    );
    return rows.map(({ id }) => id).filter((id) => id.startsWith(start));
  }

  async launchOf(id: string): Promise<unknown> {
    return this.#require(id).launch;
  }

  async read(id: string, options?: { revealKeys?: boolean }): Promise<RunReader> {
    return new SqliteReader(this.tables, this.#require(id), options);
  }

  /** It gives those that wait to be committed in this process too. */
  async eventsAfter(id: string, after: number): ReturnType<RunStorage['eventsAfter']> {
    // This is asked at every token, and a run's whole row holds its task, which may be large.
    const sql = 'SELECT key, id, status, driver FROM runs WHERE id = ?';
    const row = this.#database.get(holdRow, sql, id) ?? this.#require(id);
    // Asked first, or the last events could be written between the two.
    const isUnderWay = this.#isDriven(row);
    const page = new SqliteReader(this.tables, row).page(after);
    const events = page.length > 0 ? page : (this.#writers.get(id)?.preview(after) ?? []);
    return { events, isUnderWay };
  }

  async line(conversation = ''): Promise<Place[]> {
    const sql = `SELECT line.*, is_stopping FROM line LEFT JOIN runs ON id = run_id
                 WHERE ? IN ('', line.conversation) ORDER BY ticket`;
    return this.#database
      .all(heldPlaceRow, sql, conversation)
      .filter(({ runId, driver }) => this.#isDriven({ id: runId, driver }))
      .map(({ driver: _, ...place }) => place);
  }

  async tokensUsed(user: string, since: Date): Promise<number> {
    const sql = 'SELECT total(tokens) AS tokens FROM spending WHERE owner = ? AND minute >= ?';
    const row = z.object({ tokens: z.number() });
    return this.#database.get(row, sql, user, minuteOf(since.getTime()))?.tokens ?? 0;
  }

  async begin(id: string, heading: Heading): Promise<RunWriter> {
    const checkIsNew = () => {
      if (this.#find(id)) throw runExists(id);
    };
    checkIsNew();
    if (this.#writers.has(id)) throw runExists(id);
    const driver = this.#drivers.self();
    const asJson = (value: unknown) => this.#secrets.hide(JSON.stringify(value));
    this.#joinLine(id, heading);

    return this.#writerFor(id, () => {
      checkIsNew();
      return this.#database.run(
        `INSERT INTO runs (id, status, heading, launch, driver, started_at, updated_at, conversation, owner)
         VALUES (?1, 'running', ?2, ?3, ?4, ?5, ?5, ?6, ?7)`,
        id,
        asJson(heading),
        asJson(this.launch),
        driver,
        Date.now(),
        heading.conversation ?? null,
        heading.user ?? null,
      );
    });
  }

  async takeOver(id: string): Promise<{ writer: RunWriter; before: RunSummary }> {
    const driver = this.#drivers.self();
    this.#releaseAbandoned(id);
    const { key, before } = this.#database.transaction(() => {
      const row = this.#require(id);
      const before = this.#summarise(row);
      if (row.status !== 'queued' || row.driver !== driver) {
        if (isUnderWay(before)) throw runBusy(id);
        this.#database.run('UPDATE runs SET is_stopping = 0 WHERE key = ?', row.key);
        this.#database.run('DELETE FROM line WHERE run_id = ?', id);
        this.#joinLine(id, row.heading);
      }
      const sql = "UPDATE runs SET driver = ?, status = 'running' WHERE key = ?";
      this.#database.run(sql, driver, row.key);
      this.#database.run('DELETE FROM loose WHERE run_id = ?', id);
      return { key: row.key, before };
    });
    const writer = this.#writerFor(id, key);
    this.#deliverMail();
    return { writer, before };
  }

  async leaveDecisions(id: string, decisions: Record<string, Decision>): Promise<void> {
    const { key } = this.#require(id);
    this.#database.transaction(() => {
      for (const [call, decision] of Object.entries(decisions)) {
        const body = this.#secrets.hide(JSON.stringify(decision));
        this.#database.run('INSERT OR IGNORE INTO decisions VALUES (?, ?, ?)', key, call, body);
      }
    });
    this.#writers.get(id)?.onDecision?.();
  }

  async askToStop(id: string): Promise<void> {
    const sql = 'UPDATE runs SET is_stopping = 1 WHERE key = ? AND driver NOT NULL';
    this.#database.run(sql, this.#require(id).key);
    this.#deliverMail();
    this.tables.watchers.tell(undefined);
  }

  async delete(ids: readonly string[]): Promise<void> {
    for (const id of ids) this.#releaseAbandoned(id);
    this.#erase(() => {
      for (const id of ids) this.#deleteRun(id);
    });
  }

  async prune({ before, rewindMb }: PruneOptions): ReturnType<RunStorage['prune']> {
    const sizeBefore = this.#size;
    const runs = this.#erase(() => {
      const ids = before ? this.#idsBefore(before) : [];
      for (const id of ids) this.#deleteRun(id);
      this.tables.states.prune(rewindMb === undefined ? undefined : rewindMb * 2 ** 20);
      const oldest = minuteOf(Date.now() - SPENDING_MS);
      this.#database.run('DELETE FROM spending WHERE minute < ?', oldest);
      return ids.length + (before ? pruneValues(this.#database, before) : 0);
    });
    this.#database.exec('VACUUM; PRAGMA wal_checkpoint(TRUNCATE)');
    return { runs, freedBytes: Math.max(0, sizeBefore - this.#size) };
  }

  async close(): Promise<void> {
    if (!this.#database.isOpen) return;
    clearInterval(this.#mailTimer);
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

  #joinLine(id: string, { conversation, user }: Heading): void {
    if (conversation === undefined && user === undefined) return;
    const sql = 'INSERT OR REPLACE INTO line VALUES (NULL, ?, ?, ?, ?)';
    this.#database.run(sql, id, this.#drivers.self(), conversation ?? null, user ?? null);
  }

  /** Tells the runs that are driven from here of the stops and decisions that were left for them. */
  #deliverMail(): void {
    const sql = `SELECT id, is_stopping FROM runs WHERE driver = ?
                 AND (is_stopping OR EXISTS (SELECT 1 FROM decisions WHERE run = key))`;
    for (const { id, is_stopping } of this.#database.all(mailRow, sql, this.#drivers.self())) {
      const writer = this.#writers.get(id);
      if (is_stopping) writer?.stop.abort(new RunCancelled());
      else writer?.onDecision?.();
    }
  }

  get #size(): number {
    const sql = 'SELECT page_count * page_size AS size FROM pragma_page_count, pragma_page_size';
    return this.#database.get(z.object({ size: z.int() }), sql)?.size ?? 0;
  }

  /** Those of the runs that are old and over, and that no conversation still in use has. */
  #idsBefore(time: Date): string[] {
    const running = this.#rows('driver NOT NULL');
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
    const row = this.#require(id);
    if (this.#isDriven(row)) throw runBusy(id);
    const { key } = row;
    this.#database.run('DELETE FROM line WHERE run_id = ?', id);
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
    const onReleased = () => {
      if (this.#writers.get(runId) === writer) this.#writers.delete(runId);
      if (this.#writers.size > 0) return;
      clearInterval(this.#mailTimer);
      this.#mailTimer = undefined;
    };
    const hold = { key, runId, driver, onReleased };
    const writer: SqliteWriter = new SqliteWriter(this.tables, hold);
    this.#writers.set(runId, writer);
    this.#mailTimer ??= setInterval(() => {
      try {
        this.#deliverMail();
      } catch {
        // The runs meet a failing store at their next commits.
      }
    }, POLL_MS).unref();
    return writer;
  }

  #isDriven({ id, driver }: Pick<RunRow, 'id' | 'driver'>): boolean {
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
    throw runNotFound(id);
  }

  #summarise(row: RunRow): RunSummary {
    const wasKilled = isUnderWay(row) && !this.#isDriven(row);
    const stored = wasKilled ? { ...row, status: 'interrupted' as const } : row;
    return summaryOf(row, this.#writers.get(row.id)?.abandonedAs ?? stored);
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
      const sql = `SELECT run_id, entries, step FROM turns WHERE conversation = ? ORDER BY key`;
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
