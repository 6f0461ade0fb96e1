import { CodewrightError } from '../core/errors.js';
import { Database } from './database.js';
import { Drivers } from './drivers.js';
import { prepareFormat } from './format.js';
import type { Memory } from './memory.js';
import {
  type EncodedEvent,
  type Heading,
  type RunRow,
  type RunSummary,
  runRow,
} from './records.js';
import { RunReader } from './run-reader.js';
import { RunWriter } from './run-writer.js';
import { Secrets } from './secrets.js';
import { sqliteMemory } from './sqlite-memory.js';

const COLUMNS = 'key, id, status, heading, error, launch, driver, started_at, updated_at';

const keyRow = runRow.pick({ key: true });

/** Which runs to list. */
export interface RunFilter {
  limit: number;
  before?: string | undefined;
  conversation?: string | undefined;
  isPaused?: boolean;
}

/** The runs in one database, and who drives each. */
export class Archive {
  readonly secrets = new Secrets();
  readonly memory: Memory;
  /** Kept with each new run. The command line puts its flags here, to resume with the same. */
  launch: unknown = null;
  readonly #database: Database;
  readonly #drivers: Drivers;
  /** Those of the runs that are driven from here. */
  readonly #writers = new Map<string, RunWriter>();

  constructor(path: string) {
    const database = new Database(path);
    try {
      prepareFormat(database);
    } catch (error) {
      database.close();
      throw error;
    }
    this.#database = database;
    this.#drivers = new Drivers(database.path);
    this.secrets.learn();
    this.memory = sqliteMemory(database, this.secrets);
  }

  list({ limit, before, conversation = '', isPaused }: RunFilter): RunSummary[] {
    const below = before === undefined ? Number.MAX_SAFE_INTEGER : this.#require(before).key;
    const sql = `SELECT ${COLUMNS} FROM runs WHERE key < ?1 AND ?2 IN ('', status)
                 AND (?3 = '' OR ?3 = heading ->> 'conversation') ORDER BY key DESC LIMIT ?4`;
    return this.#database
      .all(runRow, sql, below, isPaused ? 'paused' : '', conversation, limit)
      .map((row) => this.#summarise(row));
  }

  find(id: string): RunSummary | undefined {
    const row = this.#find(id);
    return row && this.#summarise(row);
  }

  /** The id that is or begins with `start`. Throws unless there is just one. */
  complete(start: string): string {
    const sql = `SELECT ${COLUMNS} FROM runs WHERE id >= ? ORDER BY id LIMIT 2`;
    const [first, second] = this.#database
      .all(runRow, sql, start)
      .filter(({ id }) => start !== '' && id.startsWith(start));
    if (!second || first?.id === start) return (first ?? this.#require(start)).id;
    const message = `Several runs begin with ${JSON.stringify(start)}. Give more of the id.`;
    throw new CodewrightError('run-not-found', message);
  }

  launchOf(id: string): unknown {
    return this.#require(id).launch;
  }

  /** `forReplay` puts back the API keys that this process knows. */
  read(id: string, { forReplay = false } = {}): RunReader {
    const reveal = forReplay ? (json: string) => this.secrets.reveal(json) : undefined;
    return new RunReader(this.#database, this.#require(id).key, reveal);
  }

  /** A run's next few events, with those that this store has yet to commit. */
  eventsAfter(id: string, after: number): EncodedEvent[] {
    // This is asked at every token, and a run's whole row holds its task, which may be large.
    const [row = this.#require(id)] = this.#database.all(
      keyRow,
      'SELECT key FROM runs WHERE id = ?',
      id,
    );
    const page = new RunReader(this.#database, row.key).page(after);
    if (page.length > 0) return page;
    return this.#writers.get(id)?.preview(after) ?? [];
  }

  /** Drives a new run. */
  begin(id: string, heading: Heading): RunWriter {
    const checkIsNew = () => {
      if (!this.#find(id)) return;
      const message = `The store has a run ${JSON.stringify(id)} already. Resume it, or give another runId.`;
      throw new CodewrightError('invalid-option', message);
    };
    checkIsNew();
    const driver = this.#drivers.self();
    const asJson = (value: unknown) => this.secrets.hide(JSON.stringify(value));

    return this.#writerFor(id, () => {
      checkIsNew();
      return this.#database.run(
        `INSERT INTO runs (id, status, heading, launch, driver, started_at, updated_at)
         VALUES (?1, 'running', ?2, ?3, ?4, ?5, ?5)`,
        id,
        asJson(heading),
        asJson(this.launch),
        driver,
        Date.now(),
      );
    });
  }

  /** Drives a run that is there, unless somebody else does. */
  takeOver(id: string): { writer: RunWriter; before: RunSummary } {
    const driver = this.#drivers.self();
    return this.#database.transaction(() => {
      const row = this.#requireIdle(id);
      const sql = "UPDATE runs SET driver = ?, status = 'running' WHERE key = ?";
      this.#database.run(sql, driver, row.key);
      return { writer: this.#writerFor(id, row.key), before: this.#summarise(row) };
    });
  }

  delete(id: string): void {
    this.#database.transaction(() => {
      this.#database.run('DELETE FROM runs WHERE key = ?', this.#requireIdle(id).key);
      this.#database.run('DELETE FROM turns WHERE run_id = ?', id);
    });
  }

  close(): void {
    if (!this.#database.isOpen) return;
    try {
      // So that the one file is whole, for whoever copies it. This waits for no other process.
      this.#database.exec('PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)');
    } catch {
      // Then the log beside it holds the rest, as after a kill.
    }
    this.#database.close();
    this.#drivers.close();
  }

  #writerFor(id: string, key: number | (() => number)): RunWriter {
    const writer = new RunWriter(this.#database, this.secrets, key, () => this.#writers.delete(id));
    this.#writers.set(id, writer);
    return writer;
  }

  #find(id: string): RunRow | undefined {
    return this.#database.all(runRow, `SELECT ${COLUMNS} FROM runs WHERE id = ?`, id)[0];
  }

  #require(id: string): RunRow {
    const row = this.#find(id);
    if (row) return row;
    const message = `There is no run ${JSON.stringify(id)} in the store. \`codewright runs\` and store.listRuns() list those that are.`;
    throw new CodewrightError('run-not-found', message);
  }

  #requireIdle(id: string): RunRow {
    const row = this.#require(id);
    if (!this.#drivers.isAlive(row.driver)) return row;
    const message = `The run ${JSON.stringify(id)} is under way, in this process or another. Wait for it, or stop it first.`;
    throw new CodewrightError('run-busy', message);
  }

  #summarise({ id, status, heading, error, driver, started_at, updated_at }: RunRow): RunSummary {
    const wasKilled = status === 'running' && !this.#drivers.isAlive(driver);
    return {
      runId: id,
      status: wasKilled ? 'interrupted' : status,
      ...heading,
      ...(error !== null && { error }),
      startedAt: new Date(started_at),
      updatedAt: new Date(updated_at),
    };
  }
}
