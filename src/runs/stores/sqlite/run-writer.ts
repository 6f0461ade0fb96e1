import { free } from '../../../core/buffers.js';
import type { ChunkStore } from '../../../kernel/state/chunks.js';
import type { KernelState } from '../../../kernel/state/kernel-state.js';
import type { RunEvent } from '../../events.js';
import type {
  EncodedEvent,
  FileSlot,
  RunPoint,
  RunReader,
  RunStatus,
  RunWriter,
  StateMark,
  StoredFile,
} from '../../storage.js';
import { hideKeysInPieces, minuteOf, toWaiting, type WaitingEvent } from '../rows.js';
import { type RunKey, SqliteReader, type Tables } from './run-reader.js';

const SET_SHOWN_SEQ = 'UPDATE runs SET shown_seq = ? WHERE key = ?';
const SPEND = `INSERT INTO spending SELECT owner, ?2, ?3 FROM runs WHERE key = ?1
               ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens`;
const ENTER_LINE = 'INSERT OR IGNORE INTO line (run_id, driver) VALUES (?, ?)';
const SEQ_RESERVE = 1000;
// A save that sends more than this has its chunks written as they come.
const MAX_HELD_CHUNK_BYTES = 4 * 2 ** 20;
const RETRY_MS = 1000;

type Chunks = Map<string, { data: Uint8Array; isText: boolean }>;

/** Which run a writer has, and on whose behalf. */
export interface Hold extends RunKey {
  runId: string;
  driver: string;
  onReleased(): void;
}

/** A {@link RunWriter} for SQLite. */
export class SqliteWriter implements RunWriter {
  readonly reader: RunReader;
  readonly filesAreChunks = true;
  readonly stop = new AbortController();
  readonly signal = this.stop.signal;
  onDecision: (() => void) | undefined;
  /** Set once its driver has let go. A full disk may keep the store from recording that. */
  abandonedAs: { status: RunStatus; error: string | undefined } | undefined;
  readonly #tables: Tables;
  readonly #hold: Hold;
  /** By part, those that are in no state yet, and not in the database. */
  readonly #chunks = new Map<string, Chunks>();
  #heldBytes = 0;
  #hasLooseChunks = false;
  #isReleased = false;
  #events: WaitingEvent[] = [];
  #reservedSeq = 0;
  #writes: ((key: number) => void)[] = [];

  constructor(tables: Tables, hold: Hold) {
    this.#tables = tables;
    this.#hold = hold;
    this.reader = new SqliteReader(tables, hold, { revealKeys: true });
  }

  hideKeys(keys: readonly (string | undefined)[]): void {
    this.#tables.secrets.learn(...keys);
  }

  /**
   * The events that wait, to be shown early. A kill would lose them, so their numbers are kept from
   * reuse.
   */
  preview(after: number): EncodedEvent[] {
    const { key } = this.#hold;
    const events = this.abandonedAs ? [] : this.#events.filter(({ seq }) => seq > after);
    const last = events.at(-1)?.seq ?? 0;
    if (last > this.#reservedSeq && typeof key === 'number') {
      this.#tables.database.run(SET_SHOWN_SEQ, last + SEQ_RESERVE, key);
      this.#reservedSeq = last + SEQ_RESERVE;
    }
    return events;
  }

  chunksFor(part: string): ChunkStore {
    return {
      get: (hash) => {
        const held = this.#chunks.get(part)?.get(hash);
        return held ? new Uint8Array(held.data) : this.#tables.chunks.get(hash);
      },
      release: free,
      put: (hash, data, isText) => {
        const held: Chunks = this.#chunks.get(part) ?? new Map();
        this.#chunks.set(part, held.set(hash, { data, isText }));
        this.#heldBytes += data.length;
        if (this.#heldBytes > MAX_HELD_CHUNK_BYTES) this.#writeLooseChunks();
      },
    };
  }

  addEvent(event: RunEvent): void {
    this.#events.push(toWaiting(event, this.#tables.secrets));
    this.#tables.watchers.tell(this.#hold.runId);
  }

  addTokens(count: number): void {
    this.#writes.push((key) => this.#tables.database.run(SPEND, key, minuteOf(Date.now()), count));
  }

  setFollows({ runId, step }: RunPoint): void {
    const sql = 'UPDATE runs SET follows = ?, follows_step = ? WHERE key = ?';
    this.#writes.push((key) => this.#tables.database.run(sql, runId, step ?? null, key));
  }

  addRecord(part: string, name: string, value: unknown): void {
    const body = this.#tables.secrets.hide(JSON.stringify(value));
    const sql = 'INSERT INTO records VALUES (?, ?, ?, ?)';
    this.#writes.push((key) => this.#tables.database.run(sql, key, part, name, body));
  }

  addFiles(part: string, slot: FileSlot, files: readonly StoredFile[]): void {
    const { database, chunks } = this.#tables;
    const sql = `INSERT INTO files VALUES (?, ?, ?, ?, ?)
                 ON CONFLICT DO UPDATE SET root = excluded.root`;
    for (const { name, data } of files) {
      this.#writes.push((key) =>
        database.run(sql, key, part, String(slot), name, chunks.putFile(data)),
      );
    }
  }

  addState(part: string, mark: StateMark, state: KernelState | undefined): void {
    const { chunks, states } = this.#tables;
    const held = this.#chunks.get(part);
    this.#chunks.delete(part);
    this.#heldBytes = 0;

    this.#writes.push((key) => {
      for (const hash of state ?? []) {
        const chunk = held?.get(hash);
        if (chunk) chunks.put(hash, chunk.data, chunk.isText);
      }
      states.add(key, part, mark, state);
      this.#dropLooseChunks(part);
    });
  }

  dropStates(part: string): void {
    this.#writes.push((key) => this.#tables.states.drop(key, part));
  }

  commit(options?: { sync: boolean }): void {
    const { database } = this.#tables;
    const given = this.#hold.key;
    hideKeysInPieces(this.#events, this.#tables.secrets);
    this.#hold.key = database.transaction(() => {
      const key = typeof given === 'number' ? given : given();
      for (const write of this.#writes) write(key);
      for (const { seq, body } of this.#events) {
        database.run('INSERT INTO events VALUES (?, ?, ?)', key, seq, body);
      }
      return key;
    }, options);
    this.#events = [];
    this.#writes = [];
  }

  async release(status: RunStatus, error?: string): Promise<void> {
    this.#release(status, error);
  }

  #release(status: RunStatus, error?: string): void {
    const { database, secrets, states, watchers } = this.#tables;
    const { runId, driver } = this.#hold;
    const leaveLine = () =>
      database.run('DELETE FROM line WHERE run_id = ? AND driver = ?', runId, driver);
    if (typeof this.#hold.key === 'number') {
      const why = secrets.hide(JSON.stringify(error ?? null));
      const isQueued = status === 'queued';
      const sql = `UPDATE runs SET status = ?1, error = ?2, driver = ?3, updated_at = ?4,
                   is_stopping = is_stopping AND ?3 NOT NULL WHERE key = ?5`;
      this.#writes.push((key) => {
        database.run(sql, status, why, isQueued ? driver : null, Date.now(), key);
        if (this.#reservedSeq > 0) database.run(SET_SHOWN_SEQ, 0, key);
        if (isQueued) database.run(ENTER_LINE, runId, driver);
        else leaveLine();
        states.noteEnded(key);
      });
      try {
        this.commit();
      } catch (failure) {
        this.#writes.pop();
        throw failure;
      }
    } else leaveLine();
    this.#isReleased = true;
    this.#hold.onReleased();
    this.#dropLooseChunks();
    for (const changed of [runId, undefined]) watchers.tell(changed);
  }

  async abandon(status: RunStatus, error?: string): Promise<void> {
    this.abandonedAs = { status, error };
    this.onDecision = undefined;
    this.#keepTrying();
    this.#tables.watchers.tell(this.#hold.runId);
  }

  /** For a run that has been abandoned. Says whether the store has now recorded that. */
  #tryToRelease(): boolean {
    try {
      this.#release(this.abandonedAs?.status ?? 'interrupted', this.abandonedAs?.error);
      return true;
    } catch {
      return false;
    }
  }

  /** Tries to record that it was abandoned, and leaves out what waits if only that stands in the way. */
  forceRelease(): void {
    if (this.#tryToRelease()) return;
    const waiting = [this.#events, this.#writes] as const;
    [this.#events, this.#writes] = [[], []];
    if (!this.#tryToRelease()) [this.#events, this.#writes] = waiting;
  }

  /** Until this succeeds, other processes take the run to be under way. */
  #keepTrying(): void {
    if (this.#isReleased || !this.#tables.database.isOpen || this.#tryToRelease()) return;
    setTimeout(() => this.#keepTrying(), RETRY_MS).unref();
  }

  #writeLooseChunks(): void {
    // A state that waits to be written would take these for its own leftovers, and drop them.
    if (this.#writes.length > 0) this.commit();
    const { database, chunks } = this.#tables;
    const { driver, runId } = this.#hold;
    database.transaction(() => {
      for (const [part, held] of this.#chunks) {
        for (const [hash, { data, isText }] of held) {
          chunks.put(hash, data, isText);
          database.run('INSERT INTO loose VALUES (?, ?, ?, ?)', driver, runId, part, hash);
        }
      }
    });
    this.#chunks.clear();
    this.#heldBytes = 0;
    this.#hasLooseChunks = true;
  }

  #dropLooseChunks(part = ''): void {
    if (!this.#hasLooseChunks) return;
    const sql = "DELETE FROM loose WHERE run_id = ?1 AND ?2 IN ('', part)";
    this.#tables.database.run(sql, this.#hold.runId, part);
  }
}
