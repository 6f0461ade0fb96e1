import type { Database } from './database.js';
import {
  type EncodedEvent,
  type EventHead,
  encodeEvent,
  type FileSlot,
  type RunStatus,
  type StoredFile,
} from './records.js';
import { hashOf, RESERVED_SEQ, type RunCopy } from './run-reader.js';
import type { Secrets } from './secrets.js';

const SET_CHECKPOINT = 'INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?)';
const SEQ_RESERVE = 1000;

type Piece = EventHead & { text?: string };

/**
 * The hold on a run that its one driver has. What is added waits in memory, and `commit` writes it
 * all at once, so a store holds a run as it stood at some commit, whenever the process dies.
 */
export class RunWriter {
  readonly #database: Database;
  readonly #secrets: Secrets;
  /**
   * A new run is inserted by its first commit, so that none is ever there without its beginning.
   */
  #key: number | (() => number);
  readonly #onRelease: () => void;
  #events: (EncodedEvent & { piece: Piece | undefined })[] = [];
  #reservedSeq = 0;
  #writes: ((key: number) => void)[] = [];

  constructor(
    database: Database,
    secrets: Secrets,
    key: number | (() => number),
    onRelease: () => void,
  ) {
    this.#database = database;
    this.#secrets = secrets;
    this.#key = key;
    this.#onRelease = onRelease;
  }

  /** How many events wait. */
  get backlog(): number {
    return this.#events.length;
  }

  /**
   * The events that wait, to be shown early. A kill would lose them, so their numbers are kept from
   * reuse.
   */
  preview(after: number): EncodedEvent[] {
    const events = this.#events.filter(({ seq }) => seq > after);
    const last = events.at(-1)?.seq ?? 0;
    if (last > this.#reservedSeq && typeof this.#key === 'number') {
      this.#database.run(SET_CHECKPOINT, this.#key, RESERVED_SEQ, String(last + SEQ_RESERVE));
      this.#reservedSeq = last + SEQ_RESERVE;
    }
    return events;
  }

  addEvent<Event extends Piece>(event: Event): void {
    const body = this.#secrets.hide(encodeEvent(event));
    const isPiece = event.type === 'text-delta' || event.type === 'output';
    this.#events.push({ seq: event.seq, body, piece: isPiece ? event : undefined });
  }

  setCheckpoint(part: string, checkpoint: object): void {
    const body = this.#secrets.hide(JSON.stringify(checkpoint));
    this.#writes.push((key) => this.#database.run(SET_CHECKPOINT, key, part, body));
  }

  addFiles(part: string, slot: FileSlot | string, files: readonly StoredFile[]): void {
    for (const { name, data } of files) {
      const hash = hashOf(data);
      this.#writes.push((key) => {
        this.#database.run('INSERT OR IGNORE INTO contents VALUES (?, ?, ?)', key, hash, data);
        const sql = 'INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)';
        this.#database.run(sql, key, part, String(slot), name, hash);
      });
    }
  }

  /** Takes in all that another store held of this run. */
  addCopy({ events, checkpoints, files }: RunCopy): void {
    for (const { seq, body } of events) this.#events.push({ seq, body, piece: undefined });
    for (const { part, body } of checkpoints) this.setCheckpoint(part, JSON.parse(body));
    for (const { part, slot, name, data } of files) {
      this.addFiles(part, slot, [{ name, data: Buffer.from(data, 'base64') }]);
    }
  }

  /** With `sync`, it is on the disk before this returns. */
  commit(options?: { sync: boolean }): void {
    this.#hideKeysInPieces();
    this.#key = this.#database.transaction(() => {
      const key = typeof this.#key === 'number' ? this.#key : this.#key();
      for (const write of this.#writes) write(key);
      for (const { seq, body } of this.#events) {
        this.#database.run('INSERT INTO events VALUES (?, ?, ?)', key, seq, body);
      }
      return key;
    }, options);
    this.#events = [];
    this.#writes = [];
  }

  /** Commits, and lets another drive the run. One that never began leaves nothing. */
  release(status: RunStatus, error?: string): void {
    this.#onRelease();
    if (typeof this.#key !== 'number') return;
    const why = this.#secrets.hide(JSON.stringify(error ?? null));
    const sql =
      'UPDATE runs SET status = ?, error = ?, driver = NULL, updated_at = ? WHERE key = ?';
    this.#writes.push((key) => this.#database.run(sql, status, why, Date.now(), key));
    if (this.#reservedSeq > 0) {
      this.#writes.push((key) => this.#database.run(SET_CHECKPOINT, key, RESERVED_SEQ, '0'));
    }
    this.commit();
  }

  /** Lets go of a run that has failed with `error`, or else was stopped. It never throws. */
  abandon(error: string | undefined): void {
    try {
      this.release(error === undefined ? 'interrupted' : 'failed', error);
    } catch {
      // The store has failed too, and the first error is the one to report.
    }
  }

  /** A key may be spread over several pieces of text. A later event holds that text whole. */
  #hideKeysInPieces(): void {
    const pieces = this.#events.filter(({ piece }) => piece);
    const joined = JSON.stringify(pieces.map(({ piece }) => piece?.text).join(''));
    if (this.#secrets.hide(joined) === joined) return;
    for (const event of pieces) event.body = encodeEvent({ ...event.piece, text: '' });
  }
}
