import { randomUUID } from 'node:crypto';
import { closeSync, ftruncateSync, mkdirSync, openSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import {
  DatabaseSync,
  type DatabaseSyncInstance,
  type StatementSyncInstance,
} from '@photostructure/sqlite';
import * as z from 'zod';
import { CodewrightError, messageOf, systemCodeOf } from '../../../core/errors.js';
import { storeClosed } from '../rows.js';

/** What can be bound. The driver cuts text at a NUL, so free text goes in as JSON. */
export type Parameter = string | number | Uint8Array | null;

/** SQLite's name for a database that is in no file. */
export const IN_MEMORY = ':memory:';

const BUSY_TIMEOUT_MS = 10_000;

/** SQLite's primary result codes, as far as they are told apart here. */
const RESULT_CODES = { busy: 5, corrupt: 11, notADatabase: 26 };

/** One connection, whose rows are checked and whose failures say what to do. */
export class Database {
  /** With links resolved, so that all processes agree on it. */
  readonly path: string;
  /** It is in a file with no name, which is gone when this process is. */
  readonly isScratch: boolean;
  readonly #scratchFile: number | undefined;
  #connection: DatabaseSyncInstance | undefined;
  readonly #statements = new Map<string, StatementSyncInstance>();

  /** With no path, it is a scratch one. */
  constructor(path: string | undefined) {
    this.isScratch = path === undefined;
    this.path = path ?? join(tmpdir(), `codewright-${randomUUID()}.db`);
    if (path !== IN_MEMORY) this.path = this.#guard(() => createPrivately(this.path));
    this.#connection = this.#guard(() => new DatabaseSync(this.path, { timeout: BUSY_TIMEOUT_MS }));
    // SQLite's own knows only ASCII.
    this.#connection.function('to_lower', (text: string) => text.toLowerCase());
    if (!this.isScratch) return;

    this.exec(
      'PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF',
    );
    this.#scratchFile = openSync(this.path, 'r+');
    this.#unlink();
  }

  exec(sql: string): void {
    this.#guard(() => this.#open.exec(sql));
  }

  /** Gives the key of the row that it inserted, if it did. */
  run(sql: string, ...parameters: Parameter[]): number {
    return this.#guard(() => Number(this.#statement(sql).run(...parameters).lastInsertRowid));
  }

  all<Row>(shape: z.ZodType<Row>, sql: string, ...parameters: Parameter[]): Row[] {
    const rows = this.#guard(() => this.#statement(sql).all(...parameters));
    return rows.map((row) => this.#check(shape, row));
  }

  /** The first row. This is quicker than `all`. */
  get<Row>(shape: z.ZodType<Row>, sql: string, ...parameters: Parameter[]): Row | undefined {
    const row = this.#guard(() => this.#statement(sql).get(...parameters));
    return row === undefined ? undefined : this.#check(shape, row);
  }

  /**
   * All of `work` or none of it. A commit survives a killed process. With `sync` it survives a power
   * cut too, and so does all that was committed before it.
   */
  transaction<Result>(work: () => Result, { sync = false } = {}): Result {
    const syncs = sync && !this.isScratch;
    if (syncs) this.exec('PRAGMA synchronous = FULL');
    try {
      this.run('BEGIN IMMEDIATE');
      const result = work();
      this.run('COMMIT');
      return result;
    } finally {
      if (this.#connection?.isTransaction) this.exec('ROLLBACK');
      if (syncs) this.exec('PRAGMA synchronous = NORMAL');
    }
  }

  damaged(reason: string, cause?: unknown): CodewrightError {
    const advice = 'It was left as it is. Restore it from a backup, or move it away to start anew.';
    const message = `The store ${this.path} is damaged: ${reason}. ${advice}`;
    return new CodewrightError('store-failed', message, { cause });
  }

  get isOpen(): boolean {
    return this.#connection !== undefined;
  }

  close(): void {
    this.#statements.clear();
    this.#connection?.close();
    this.#connection = undefined;
    if (this.#scratchFile === undefined) return;
    // The driver keeps the file open until its statements have been collected.
    ftruncateSync(this.#scratchFile);
    closeSync(this.#scratchFile);
    this.#unlink();
  }

  /** Windows cannot do this to a file that is open, so it is tried again on closing. */
  #unlink(): void {
    try {
      rmSync(this.path, { force: true });
    } catch {}
  }

  get #open(): DatabaseSyncInstance {
    if (this.#connection) return this.#connection;
    throw storeClosed();
  }

  #check<Row>(shape: z.ZodType<Row>, row: unknown): Row {
    try {
      return shape.parse(row);
    } catch (cause) {
      throw this.damaged('a record in it is malformed', cause);
    }
  }

  #statement(sql: string): StatementSyncInstance {
    const statement = this.#statements.get(sql) ?? this.#open.prepare(sql);
    this.#statements.set(sql, statement);
    return statement;
  }

  #guard<Result>(work: () => Result): Result {
    try {
      return work();
    } catch (cause) {
      if (cause instanceof CodewrightError) throw cause;
      if (failedAs('corrupt', cause) || failedAs('notADatabase', cause)) {
        throw this.damaged(messageOf(cause), cause);
      }

      const advice = failedAs('busy', cause)
        ? 'Another program is holding it. Close that, and try again.'
        : 'It must be a file, in a folder that you can write to, on a disk with room.';
      const message = `The store ${this.path} cannot be used: ${messageOf(cause)}. ${advice}`;
      throw new CodewrightError('store-failed', message, { cause });
    }
  }
}

/** Whether SQLite threw this error for this reason. An extended code ends in its primary one. */
export function failedAs(reason: keyof typeof RESULT_CODES, error: unknown): boolean {
  const errcode = z.object({ errcode: z.int() }).safeParse(error).data?.errcode ?? 0;
  return errcode % 256 === RESULT_CODES[reason];
}

/**
 * Runs hold users' data. A file that exists is not opened: closing it would drop SQLite's locks.
 */
function createPrivately(path: string): string {
  mkdirSync(dirname(path), { recursive: true });
  try {
    closeSync(openSync(path, 'wx', 0o600));
  } catch (error) {
    if (systemCodeOf(error) !== 'EEXIST') throw error;
  }
  return realpathSync(path);
}
