/** Connections to PostgreSQL, whose rows are checked and whose work outlasts a restart. */
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type * as z from 'zod';
import { CodewrightError, messageOf } from '../../../core/errors.js';
import { hashOf } from '../../../kernel/state/chunks.js';
import { storeClosed } from '../rows.js';

/** Runs statements, alone or in a transaction. */
export interface Queries {
  /** Gives how many rows it changed. */
  run(sql: string, ...parameters: unknown[]): Promise<number>;
  all<Row>(shape: z.ZodType<Row>, sql: string, ...parameters: unknown[]): Promise<Row[]>;
}

const CONNECT_MS = 10_000;
// A server that vanishes closes no connection. Each new try of a statement has twice as long.
const STATEMENT_MS = 5000;
const LONG_STATEMENT_MS = 600_000;
// A process that stalls would keep its locks.
const IDLE_TRANSACTION_MS = 10_000;
const MAX_PAUSE_MS = 500;

// A lost connection, a server that is full, stopping or starting, a deadlock, or a standby.
const PASSING = /^(08|40|57P0|53300|25P03|25006)/;
/** A chunk was collected just as somebody began to use it, or the reverse. */
export const FOREIGN_KEY_VIOLATION = '23503';
const MAX_RACES = 3;

/** A pool of connections. Work that meets a passing failure is done again, so it must allow that. */
export class Database implements Queries {
  /** The URL, with no password. */
  readonly name: string;
  readonly #settings: pg.ClientConfig;
  readonly #pool: pg.Pool;
  readonly #statements = new Map<string, string>();
  /** How long to go on trying. */
  outageMs = 0;
  /** Called when work has been given up, of which nobody can now tell whether it was done. */
  onGivenUp: (() => void) | undefined;
  /** Since when nothing has succeeded. All work shares the one wait. */
  #awaySince: number | undefined;

  constructor(url: string) {
    const { protocol = 'postgres:', host = '', pathname = '' } = URL.parse(url) ?? {};
    this.name = `${protocol}//${host}${pathname}`;
    const types = new pg.TypeOverrides();
    types.setTypeParser(pg.types.builtins.INT8, Number);
    this.#settings = {
      connectionString: url,
      fallback_application_name: 'codewright',
      connectionTimeoutMillis: CONNECT_MS,
      query_timeout: STATEMENT_MS,
      keepAlive: true,
      types,
    };
    this.#pool = new pg.Pool({ ...this.#settings, allowExitOnIdle: true });
    // Whoever next uses a connection that has broken hears of it.
    this.#pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  }

  get isOpen(): boolean {
    return !this.#pool.ending;
  }

  run(sql: string, ...parameters: unknown[]): Promise<number> {
    return this.#withClient((queries) => queries.run(sql, ...parameters));
  }

  all<Row>(shape: z.ZodType<Row>, sql: string, ...parameters: unknown[]): Promise<Row[]> {
    return this.#withClient((queries) => queries.all(shape, sql, ...parameters));
  }

  /** All of `work` or none of it. */
  transaction<Result>(
    work: (queries: Queries) => Promise<Result>,
    timeoutMs = STATEMENT_MS,
  ): Promise<Result> {
    const whole = async (queries: Queries) => {
      await queries.run(
        `BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL idle_in_transaction_session_timeout = ${IDLE_TRANSACTION_MS}`,
      );
      const result = await work(queries);
      await queries.run('COMMIT');
      return result;
    };
    return this.#withClient(whole, timeoutMs);
  }

  /** A {@link transaction} whose statements may take minutes. */
  longTransaction<Result>(work: (queries: Queries) => Promise<Result>): Promise<Result> {
    return this.transaction(work, LONG_STATEMENT_MS);
  }

  /** A connection outside the pool, for the caller to open and to end. */
  newClient(): pg.Client {
    return new pg.Client(this.#settings);
  }

  close(): Promise<void> {
    return this.#pool.end();
  }

  async #withClient<Result>(
    work: (queries: Queries) => Promise<Result>,
    firstMs = STATEMENT_MS,
  ): Promise<Result> {
    let failedAt: number | undefined;
    for (let tries = 1, races = 0; ; tries += 1) {
      if (!this.isOpen) throw storeClosed();
      let client: pg.PoolClient | undefined;
      try {
        client = await this.#pool.connect();
        const result = await work(this.#queriesOn(client, firstMs * 2 ** Math.min(tries - 1, 3)));
        client.release();
        this.#awaySince = undefined;
        return result;
      } catch (cause) {
        const isRefusal = cause instanceof CodewrightError;
        // Closing a connection undoes its transaction too.
        const isSound = isRefusal && (await client?.query('ROLLBACK').catch(() => undefined));
        client?.release(!isSound);
        if (isRefusal) throw cause;
        const code = sqlStateOf(cause);
        if (code === FOREIGN_KEY_VIOLATION && ++races < MAX_RACES) continue;
        if (code !== undefined && !PASSING.test(code)) throw this.#failure(cause);

        failedAt ??= performance.now();
        this.#awaySince ??= failedAt;
        const waitedMs = performance.now() - Math.min(failedAt, this.#awaySince);
        // The first try may have had a connection that broke while it was idle.
        if (tries > 1 && waitedMs >= this.outageMs) {
          this.onGivenUp?.();
          throw this.#failure(cause);
        }
        await sleep(Math.min(5 * 2 ** tries, MAX_PAUSE_MS));
      }
    }
  }

  #queriesOn(client: pg.PoolClient, timeoutMs: number): Queries {
    const send = (text: string, parameters: unknown[]) => {
      const statement = { text, query_timeout: timeoutMs };
      if (parameters.length === 0) return client.query(statement);
      // With a name, a statement is planned once for each connection.
      const name =
        this.#statements.get(text) ?? `codewright_${hashOf(Buffer.from(text)).slice(0, 16)}`;
      this.#statements.set(text, name);
      // PostgreSQL's text cannot hold a NUL. No id has one, and free text goes in as JSON.
      const values = parameters.map((each) =>
        typeof each === 'string' ? each.replaceAll('\0', '\uFFFD') : each,
      );
      return client.query({ ...statement, name, values });
    };
    return {
      run: async (sql, ...parameters) => (await send(sql, parameters)).rowCount ?? 0,
      all: async (shape, sql, ...parameters) =>
        (await send(sql, parameters)).rows.map((row) => this.check(() => shape.parse(row))),
    };
  }

  /** What `parse` makes of something that was stored. */
  check<Value>(parse: () => Value): Value {
    try {
      return parse();
    } catch (cause) {
      const message = `The store ${this.name} is damaged: a record in it is malformed. Restore it from a backup, or delete that run.`;
      throw new CodewrightError('store-failed', message, { cause });
    }
  }

  #failure(cause: unknown): CodewrightError {
    const reason = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause);
    const advice =
      'The server must be up, with room on its disk, and the URL must name a database in which its user may make a schema.';
    const hint = /password/.test(reason)
      ? 'Put the right one in the URL, or in PGPASSWORD.'
      : advice;
    const message = `The store ${this.name} cannot be used: ${reason}. ${hint}`;
    return new CodewrightError('store-failed', message, { cause });
  }
}

/** The server's code for an error. One of the connection has none. */
export function sqlStateOf(error: unknown): string | undefined {
  return error instanceof pg.DatabaseError ? error.code : undefined;
}
