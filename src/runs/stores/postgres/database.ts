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
// A server that vanishes closes no connection, and a process that stalls keeps its locks.
const STATEMENT_MS = 60_000;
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
    return this.#withClient((client) => this.#queriesOn(client).run(sql, ...parameters));
  }

  all<Row>(shape: z.ZodType<Row>, sql: string, ...parameters: unknown[]): Promise<Row[]> {
    return this.#withClient((client) => this.#queriesOn(client).all(shape, sql, ...parameters));
  }

  /** All of `work` or none of it. */
  transaction<Result>(work: (queries: Queries) => Promise<Result>): Promise<Result> {
    return this.#withClient(async (client) => {
      await client.query(
        `BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL idle_in_transaction_session_timeout = ${IDLE_TRANSACTION_MS}`,
      );
      const result = await work(this.#queriesOn(client));
      await client.query('COMMIT');
      return result;
    });
  }

  /** A connection outside the pool, for the caller to open and to end. */
  newClient(): pg.Client {
    return new pg.Client(this.#settings);
  }

  close(): Promise<void> {
    return this.#pool.end();
  }

  async #withClient<Result>(work: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
    const deadline = performance.now() + this.outageMs;
    for (let tries = 1, races = 0; ; tries += 1) {
      if (!this.isOpen) throw storeClosed();
      let client: pg.PoolClient | undefined;
      try {
        client = await this.#pool.connect();
        const result = await work(client);
        client.release();
        return result;
      } catch (cause) {
        const isRefusal = cause instanceof CodewrightError;
        // Closing a connection undoes its transaction too.
        const isSound = isRefusal && (await client?.query('ROLLBACK').catch(() => undefined));
        client?.release(!isSound);
        if (isRefusal) throw cause;
        const code = sqlStateOf(cause);
        if (code === FOREIGN_KEY_VIOLATION && ++races < MAX_RACES) continue;
        const isPassing = code === undefined || PASSING.test(code);
        if (!isPassing || performance.now() >= deadline) throw this.#failure(cause);
        await sleep(Math.min(5 * 2 ** tries, MAX_PAUSE_MS));
      }
    }
  }

  #queriesOn(client: pg.PoolClient): Queries {
    const send = (text: string, parameters: unknown[]) => {
      if (parameters.length === 0) return client.query(text);
      // With a name, a statement is planned once for each connection.
      const name =
        this.#statements.get(text) ?? `codewright_${hashOf(Buffer.from(text)).slice(0, 16)}`;
      this.#statements.set(text, name);
      // PostgreSQL's text cannot hold a NUL. No id has one, and free text goes in as JSON.
      const values = parameters.map((each) =>
        typeof each === 'string' ? each.replaceAll('\0', '\uFFFD') : each,
      );
      return client.query({ name, text, values });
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
    const message = `The store ${this.name} cannot be used: ${reason}. ${advice}`;
    return new CodewrightError('store-failed', message, { cause });
  }
}

/** The server's code for an error. One of the connection has none. */
export function sqlStateOf(error: unknown): string | undefined {
  return error instanceof pg.DatabaseError ? error.code : undefined;
}
