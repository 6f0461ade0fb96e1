import pLimit from 'p-limit';
import * as z from 'zod';
import type { Decision } from '../../../kernel/call-handler.js';
import { Watchers } from '../../follow.js';
import type { Memory, Turn } from '../../memory.js';
import { Secrets } from '../../secrets.js';
import {
  type BuiltInStorage,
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
import {
  eventRow,
  minuteOf,
  PAGE,
  placeRow,
  type RunRow,
  runRow,
  STATE_SLACK,
  storeClosed,
  summaryOf,
  turnRow,
} from '../rows.js';
import { threadRow, threadsOf, threadsQuery } from '../threads.js';
import { ChunkReader } from './chunks.js';
import { Database, FOREIGN_KEY_VIOLATION, type Queries, sqlStateOf } from './database.js';
import { eraseConversation, eraseRuns, idsBefore } from './erase.js';
import { Lease, type Mail } from './lease.js';
import { Notices } from './notices.js';
import { PostgresReader, type Tables } from './run-reader.js';
import { type Hold, PostgresWriter, runLost } from './run-writer.js';
import { prepareSchema } from './schema.js';
import { pruneStates } from './states.js';
import { postgresValues, pruneValues } from './values.js';

interface Settings {
  rewindMb: number;
  leaseMs: number;
  outageMs: number;
}

// The topics of notices. Any other is `run ` and an id.
const [LINE, MAIL] = ['line', 'mail'];
const RUNS_ERASED_AT_ONCE = 500;

const keyRow = runRow.pick({ key: true });
const pageRow = z.object({ is_driven: z.boolean(), events: z.array(eventRow).nullable() });
const PAGE_AFTER = `
  SELECT driver IS NOT NULL AS is_driven, (
    SELECT json_agg(json_build_object('seq', seq, 'body', body) ORDER BY seq) FROM (
      SELECT seq, body, sum(octet_length(body)) OVER (ORDER BY seq) - octet_length(body) AS start
      FROM codewright.events WHERE run = runs.key AND seq > $2 ORDER BY seq LIMIT ${PAGE.events}) AS next
    WHERE start < ${PAGE.bytes}) AS events
  FROM codewright.runs WHERE id = $1`;
// PostgreSQL's own reading of JSON refuses a NUL.
const TASK_OF_TURN = String.raw`substring(turn.heading FROM '"task":"((?:[^"\\]|\\.)*)"')`;
const INSERT_RUN = `
  INSERT INTO codewright.runs
    (id, status, heading, launch, driver, last_commit, started_at, updated_at, conversation, owner)
  VALUES ($1, 'running', $2, $3, $4, $5, $6, $6, $7, $8) ON CONFLICT DO NOTHING RETURNING key`;
// The lock has a conversation's places appear in the order of their tickets.
const JOIN_LINE = `
  INSERT INTO codewright.line (run_id, driver, conversation, owner)
  SELECT $1, $2, $3, $4 FROM (SELECT pg_advisory_xact_lock(hashtext('codewright.line'), hashtext($3))) AS lock
  ON CONFLICT (run_id) DO UPDATE SET driver = $2 WHERE line.driver = $2`;

/** Runs in a PostgreSQL database, which processes on many machines may share. */
export class PostgresStorage implements BuiltInStorage {
  readonly memory: Memory;
  readonly values: ValueStorage;
  readonly watch: RunStorage['watch'];
  readonly tables: Tables;
  launch: unknown = null;
  readonly #database: Database;
  readonly #secrets = new Secrets();
  readonly #watchers = new Watchers();
  readonly #notices: Notices;
  readonly #lease: Lease;
  readonly #budgetBytes: number;
  /** The runs that are driven from here. One that is being taken has no writer yet. */
  readonly #writers = new Map<string, PostgresWriter | undefined>();
  /** So that turns which are begun at once keep their order. */
  readonly #inOrder = pLimit(1);
  #pruning: Promise<unknown> = Promise.resolve();
  #closed: Promise<void> | undefined;

  /** Makes or upgrades the tables as needed. A database that is away is not waited for. */
  static async open(url: string, settings: Settings): Promise<PostgresStorage> {
    const database = new Database(url);
    let storage: PostgresStorage | undefined;
    try {
      await prepareSchema(database);
      storage = new PostgresStorage(database, settings);
      await storage.#lease.begin();
    } catch (error) {
      await (storage ?? database).close();
      throw error;
    }
    database.outageMs = settings.outageMs;
    const lease = storage.#lease;
    database.onGivenUp = () => lease.forfeit();
    return storage;
  }

  private constructor(database: Database, { rewindMb, leaseMs }: Settings) {
    this.#database = database;
    this.#budgetBytes = rewindMb * 2 ** 20;
    this.watch = this.#watchers.watch;
    this.values = postgresValues(database, this.#secrets);
    this.tables = {
      database,
      secrets: this.#secrets,
      chunks: new ChunkReader(database, this.#secrets),
    };
    this.#notices = new Notices(database, (topic) => {
      if (topic !== MAIL)
        this.#watchers.tell(topic === LINE ? undefined : topic.slice('run '.length));
      else if (this.#writers.size > 0) this.#lease.fetchMail().catch(() => {});
    });
    this.#lease = new Lease(database, leaseMs, {
      onMail: (mail) => this.#deliver(mail),
      onLost: (driver) => {
        for (const [id, writer] of this.#writers) {
          if (writer?.hold.driver === driver) writer.fail(runLost(id));
        }
      },
    });

    const turns =
      'SELECT run_id, entries, step FROM codewright.turns WHERE conversation = $1 ORDER BY key';
    this.memory = {
      load: (conversation) => database.all(turnRow, turns, conversation),
      save: (conversation, turn) => this.#saveTurns(conversation, [turn], false),
      replace: (conversation, kept) => this.#saveTurns(conversation, kept, true),
      clear: (conversation) =>
        database.longTransaction((queries) => eraseConversation(queries, conversation)),
    };
  }

  hideKeys(keys: readonly (string | undefined)[]): void {
    this.#secrets.learn(...keys);
  }

  withoutKeys(json: string): string {
    return this.#secrets.hide(json);
  }

  async list({ limit, before, conversation, user, isPaused }: RunFilter): Promise<RunSummary[]> {
    const last = before === undefined ? undefined : await this.#require(before);
    const wanted = Object.entries({
      conversation,
      owner: user,
      status: isPaused && 'paused',
    }).filter(([, value]) => typeof value === 'string');
    const where = wanted.map(([column], index) => ` AND ${column} = $${index + 3}`).join('');
    const sql = `SELECT * FROM codewright.runs WHERE key < $1${where} ORDER BY key DESC LIMIT $2`;
    const values = [
      last?.key ?? Number.MAX_SAFE_INTEGER,
      limit,
      ...wanted.map(([, value]) => value),
    ];
    return (await this.#database.all(runRow, sql, ...values)).map(summarise);
  }

  async threads(filter: ThreadFilter): ReturnType<RunStorage['threads']> {
    const { sql, values } = threadsQuery(filter, {
      table: 'codewright.runs',
      mark: '$',
      status: `CASE WHEN driver IS NULL AND status IN ('queued', 'running')
               THEN 'interrupted' ELSE status END`,
      mentions: (text, bind) => `concat(turn.title, ${TASK_OF_TURN}) ~ ${bind(inAnyCase(text))}`,
    });
    const found = await this.#database.all(threadRow, sql, ...values);
    const byKey = 'SELECT * FROM codewright.runs WHERE key = ANY($1)';
    const rows = await this.#database.all(runRow, byKey, found.flatMap(Object.values));
    return threadsOf(found, new Map(rows.map((row) => [row.key, summarise(row)])));
  }

  async setTitle(id: string, title: string): Promise<void> {
    const { key, heading } = await this.#require(id);
    const sql = 'UPDATE codewright.runs SET title = $1 WHERE key = $2 OR conversation = $3';
    await this.#database.run(sql, this.#asJson(title), key, heading.conversation ?? null);
  }

  async find(id: string): Promise<RunSummary | undefined> {
    const row = await this.#find(id);
    return row && summarise(row);
  }

  async idsFrom(start: string): Promise<string[]> {
    const sql = 'SELECT id FROM codewright.runs WHERE id >= $1 ORDER BY id LIMIT 2';
    const rows = await this.#database.all(runRow.pick({ id: true }), sql, start);
    return rows.map(({ id }) => id).filter((id) => id.startsWith(start));
  }

  async launchOf(id: string): Promise<unknown> {
    return (await this.#require(id)).launch;
  }

  async read(id: string, options?: { revealKeys?: boolean }): Promise<RunReader> {
    await this.#catchUp(id);
    return new PostgresReader(this.tables, id, options).load();
  }

  async eventsAfter(id: string, after: number): ReturnType<RunStorage['eventsAfter']> {
    await this.#catchUp(id);
    const [row] = await this.#database.all(pageRow, PAGE_AFTER, id, after);
    if (!row) throw runNotFound(id);
    return { events: row.events ?? [], isUnderWay: row.is_driven };
  }

  line(conversation = ''): Promise<Place[]> {
    const sql = `SELECT line.*, is_stopping FROM codewright.line LEFT JOIN codewright.runs ON id = run_id
                 WHERE $1 IN ('', line.conversation) ORDER BY ticket`;
    return this.#database.all(placeRow, sql, conversation);
  }

  async tokensUsed(user: string, since: Date): Promise<number> {
    await Promise.all(
      [...this.#writers].map(([id, own]) => own?.hold.user === user && this.#catchUp(id)),
    );
    const sql = `SELECT coalesce(sum(tokens), 0)::bigint AS tokens FROM codewright.spending
                 WHERE owner = $1 AND minute >= $2`;
    const shape = z.object({ tokens: z.int() });
    return (await this.#database.all(shape, sql, user, minuteOf(since.getTime())))[0]?.tokens ?? 0;
  }

  begin(id: string, heading: Heading): Promise<RunWriter> {
    if (this.#writers.has(id)) return Promise.reject(runExists(id));
    const { conversation = null, user = null } = heading;
    const [about, launch] = [heading, this.launch].map((each) => this.#asJson(each));

    return this.#take(id, async (driver) => {
      const enter = async () => {
        const isTaken = await this.#database.run('SELECT FROM codewright.runs WHERE id = $1', id);
        if (isTaken || !(await joinLine(this.#database, id, driver, heading))) throw runExists(id);
      };
      await (conversation === null ? enter() : this.#inOrder(enter));
      const insert: Hold['insert'] = (queries, commit) =>
        queries.all(
          keyRow,
          INSERT_RUN,
          id,
          about,
          launch,
          driver,
          commit,
          Date.now(),
          conversation,
          user,
        );
      const reader = new PostgresReader(this.tables, id, { revealKeys: true });
      return this.#writerFor({ runId: id, driver, user: heading.user, insert }, reader);
    });
  }

  async takeOver(id: string): Promise<{ writer: RunWriter; before: RunSummary }> {
    if (this.#writers.has(id)) throw runBusy(id);
    let first: RunRow | undefined;

    const writer = await this.#take(id, async (driver) => {
      await this.#database.transaction(async (queries) => {
        const [row] = await queries.all(
          runRow,
          'SELECT * FROM codewright.runs WHERE id = $1 FOR UPDATE',
          id,
        );
        if (!row) throw runNotFound(id);
        // It is ours already if it was queued here, or if a try that got no reply has taken it.
        if (row.driver !== null && row.driver !== driver) throw runBusy(id);
        if (row.driver === null || !first) first = row;
        const sql = `UPDATE codewright.runs SET is_stopping = is_stopping AND driver IS NOT NULL,
                     driver = $2, status = 'running' WHERE key = $1`;
        await queries.run(sql, row.key, driver);
        if (row.driver === null) await joinLine(queries, id, driver, row.heading);
      });
      const reader = new PostgresReader(this.tables, id, { revealKeys: true });
      const taken = this.#writerFor({ runId: id, driver, user: first?.heading.user }, reader);
      await reader.load().catch(async (error: unknown) => {
        await taken.abandon('interrupted');
        throw error;
      });
      if (reader.isStopping) taken.stop.abort(new RunCancelled());
      return taken;
    });
    return { writer, before: summarise(first ?? (await this.#require(id))) };
  }

  async leaveDecisions(id: string, decisions: Record<string, Decision>): Promise<void> {
    const sql = `INSERT INTO codewright.decisions SELECT $1, * FROM unnest($2::text[], $3::text[])
                 ON CONFLICT DO NOTHING`;
    const bodies = Object.values(decisions).map((decision) => this.#asJson(decision));
    await this.#database.run(sql, (await this.#require(id)).key, Object.keys(decisions), bodies);
    await this.#post(id);
  }

  async askToStop(id: string): Promise<void> {
    const sql = `UPDATE codewright.runs SET is_stopping = true
                 WHERE key = $1 AND driver IS NOT NULL AND NOT is_stopping`;
    if (!(await this.#database.run(sql, (await this.#require(id)).key))) return;
    this.#notices.announce(LINE);
    await this.#post(id);
  }

  async delete(ids: readonly string[]): Promise<void> {
    await this.#database.longTransaction((queries) => eraseRuns(queries, ids));
  }

  /** The bytes are those of files and states. PostgreSQL uses their room again once it has vacuumed. */
  async prune({ before, rewindMb }: PruneOptions): ReturnType<RunStorage['prune']> {
    const database = this.#database;
    const pruned = before ? await pruneValues(database, before) : { runs: 0, freedBytes: 0 };
    for (let ids: string[] | undefined; before && ids?.length !== 0; ) {
      pruned.freedBytes += await database.longTransaction(async (queries) => {
        ids = await idsBefore(queries, before, RUNS_ERASED_AT_ONCE);
        return eraseRuns(queries, ids);
      });
      pruned.runs += ids?.length ?? 0;
    }
    const budgetBytes = rewindMb === undefined ? this.#budgetBytes : rewindMb * 2 ** 20;
    pruned.freedBytes += await database.longTransaction((queries) =>
      pruneStates(queries, budgetBytes),
    );
    const oldest = minuteOf(Date.now() - SPENDING_MS);
    await database.run('DELETE FROM codewright.spending WHERE minute < $1', oldest);
    return pruned;
  }

  close(): Promise<void> {
    this.#closed ??= (async () => {
      await Promise.all([
        this.#pruning,
        ...[...this.#writers.keys()].map((id) => this.#catchUp(id)),
      ]);
      for (const writer of this.#writers.values()) writer?.fail(storeClosed());
      this.#database.outageMs = 0;
      await Promise.all([this.#lease.end(), this.#notices.close()]);
      await this.#database.close();
    })();
    return this.#closed;
  }

  /** Has `claim` take a run for this process's driver, which may turn out to have been given up. */
  async #take(
    id: string,
    claim: (driver: string) => Promise<PostgresWriter>,
  ): Promise<PostgresWriter> {
    this.#writers.set(id, undefined);
    try {
      return await claim(await this.#lease.current()).catch(async (error: unknown) => {
        if (sqlStateOf(Object(error).cause) !== FOREIGN_KEY_VIOLATION) throw error;
        await this.#lease.renew();
        return claim(this.#lease.id);
      });
    } catch (error) {
      if (!this.#writers.get(id)) this.#writers.delete(id);
      throw error;
    }
  }

  #writerFor(
    hold: Pick<Hold, 'runId' | 'driver' | 'user' | 'insert'>,
    reader: PostgresReader,
  ): PostgresWriter {
    const { runId } = hold;
    const onCommitted = () => this.#notices.announce(`run ${runId}`);
    const onReleased = (bytes: number) => {
      if (this.#writers.get(runId) === writer) this.#writers.delete(runId);
      this.#notices.announce(LINE);
      // By chance, so that processes share the work and need no count.
      if (Math.random() * this.#budgetBytes * STATE_SLACK >= bytes) return;
      const prune = (queries: Queries) =>
        pruneStates(queries, this.#budgetBytes * (1 - STATE_SLACK));
      this.#pruning = this.#pruning
        .then(() => this.#database.longTransaction(prune))
        .catch(() => {});
    };
    const writer: PostgresWriter = new PostgresWriter(
      this.tables,
      { ...hold, onCommitted, onReleased, lease: this.#lease },
      reader,
    );
    this.#writers.set(runId, writer);
    return writer;
  }

  /** A turn of a run that is driven from here goes with its commits, and so needs its claim. */
  async #saveTurns(conversation: string, turns: Turn[], replaces: boolean): Promise<void> {
    const sql = `INSERT INTO codewright.turns (conversation, run_id, entries, step) VALUES ($1, $2, $3, $4)
                 ON CONFLICT (conversation, run_id) DO UPDATE SET entries = $3, step = $4`;
    const rows = turns.map(({ runId, entries, step }) => [
      runId,
      this.#asJson(entries),
      step ?? null,
    ]);
    const perform = async (queries: Queries) => {
      if (replaces)
        await queries.run('DELETE FROM codewright.turns WHERE conversation = $1', conversation);
      for (const row of rows) await queries.run(sql, conversation, ...row);
    };
    const writer = this.#writers.get(turns.at(-1)?.runId ?? '');
    if (!writer) return this.#database.transaction(perform);
    writer.send([{ type: 'other', perform }]);
    return writer.settle();
  }

  async #post(id: string): Promise<void> {
    if (this.#writers.has(id)) await this.#lease.fetchMail();
    else this.#notices.announce(MAIL);
  }

  #deliver({ id, is_stopping, decisions }: Mail): void {
    const writer = this.#writers.get(id);
    for (const { id, body } of decisions ?? []) writer?.reader.noteDecision(id, body);
    if (is_stopping) writer?.stop.abort(new RunCancelled());
    else writer?.onDecision?.();
  }

  /** So that this process reads what it has committed itself. */
  async #catchUp(id: string): Promise<void> {
    await this.#writers
      .get(id)
      ?.settle()
      .catch(() => {});
  }

  async #find(id: string): Promise<RunRow | undefined> {
    await this.#catchUp(id);
    return (await this.#database.all(runRow, 'SELECT * FROM codewright.runs WHERE id = $1', id))[0];
  }

  async #require(id: string): Promise<RunRow> {
    const row = await this.#find(id);
    if (row) return row;
    throw runNotFound(id);
  }

  #asJson(value: unknown): string {
    return this.#secrets.hide(JSON.stringify(value));
  }
}

/** False if another process is beginning a run of that id. */
async function joinLine(
  queries: Queries,
  id: string,
  driver: string,
  heading: Heading,
): Promise<boolean> {
  const { conversation = null, user = null } = heading;
  if (conversation === null && user === null) return true;
  return (await queries.run(JOIN_LINE, id, driver, conversation, user)) > 0;
}

/** A pattern for a text. PostgreSQL's own folding knows only ASCII in a database with no locale. */
function inAnyCase(text: string): string {
  return text.replace(/./gsu, (letter) => {
    if (/[!-/:-@[-`{-~]/.test(letter)) return `\\${letter}`;
    return `(?:${letter}|${letter.toLowerCase()}|${letter.toUpperCase()})`;
  });
}

function summarise(row: RunRow): RunSummary {
  const wasKilled = isUnderWay(row) && row.driver === null;
  return summaryOf(row, wasKilled ? { ...row, status: 'interrupted' } : row);
}
