import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import * as z from 'zod';
import { CodewrightError } from '../../../core/errors.js';
import { type ChunkStore, chunksOf, hashOf } from '../../../kernel/state/chunks.js';
import type { KernelState } from '../../../kernel/state/kernel-state.js';
import type { RunEvent } from '../../events.js';
import {
  type FileSlot,
  type RunPoint,
  type RunStatus,
  type RunWriter,
  runExists,
  type StateMark,
  type StoredFile,
} from '../../storage.js';
import {
  hideKeysInPieces,
  STATE_OVERHEAD_BYTES,
  stateGone,
  textOf,
  toWaiting,
  type WaitingEvent,
} from '../rows.js';
import { type Write, writeBatch } from './batch.js';
import { sweepChunks } from './chunks.js';
import { FOREIGN_KEY_VIOLATION, type Queries, sqlStateOf } from './database.js';
import type { Lease } from './lease.js';
import { type PostgresReader, recordName, type Tables } from './run-reader.js';

// Streamed text goes to the store this soon, since that is where other replicas read it.
const STREAM_MS = 40;
// A save that sends more than this has its chunks written as they come.
const MAX_HELD_CHUNK_BYTES = 4 * 2 ** 20;
const RETRY_MS = 1000;

const claimRow = z.object({ key: z.int() });
const CLAIM = `UPDATE codewright.runs SET last_commit = $3
               WHERE id = $1 AND driver = $2 AND last_commit IS DISTINCT FROM $3 RETURNING key`;

/** Which run a writer has, and on whose behalf. */
export interface Hold {
  runId: string;
  driver: string;
  user: string | undefined;
  /** For a new run: makes its row with this commit's id, unless there is one. It needs no claim. */
  insert?: ((queries: Queries, commit: string) => Promise<{ key: number }[]>) | undefined;
  lease: Pick<Lease, 'current' | 'fetchMail'>;
  onCommitted(): void;
  /** `bytes` is about what it has added to the saved states. */
  onReleased(bytes: number): void;
}

/**
 * A {@link RunWriter} for PostgreSQL. The run does not wait for its commits: they go in order, and
 * those that pile up go together. Each is made only if this driver still has the run.
 */
export class PostgresWriter implements RunWriter {
  readonly reader: PostgresReader;
  readonly filesAreChunks = true;
  readonly stop = new AbortController();
  readonly signal = this.stop.signal;
  readonly hold: Hold;
  onDecision: (() => void) | undefined;
  readonly #tables: Tables;
  /** By part, the chunks that are in no state yet, and not on their way. */
  readonly #chunks = new Map<string, Map<string, { data: Uint8Array; isText: boolean }>>();
  /** By part, its last state between cells, if that was added here. */
  readonly #bases = new Map<string, { state: KernelState | undefined }>();
  #heldBytes = 0;
  #stateBytes = 0;
  #hasBegun: boolean;
  #hasLeftovers = false;
  #events: WaitingEvent[] = [];
  #writes: Write[] = [];
  /** The commits that wait for the one that is on its way. */
  #next: Write[][] | undefined;
  #sent: Promise<void> = Promise.resolve();
  #failure: { error: unknown } | undefined;
  #streaming: NodeJS.Timeout | undefined;

  constructor(tables: Tables, hold: Hold, reader: PostgresReader) {
    this.#tables = tables;
    this.hold = hold;
    this.#hasBegun = !hold.insert;
    this.reader = reader;
    reader.flush = () => this.settle();
  }

  hideKeys(keys: readonly (string | undefined)[]): void {
    this.#tables.secrets.learn(...keys);
  }

  chunksFor(part: string): ChunkStore {
    return {
      get: async (hash) => {
        const held = this.#chunks.get(part)?.get(hash);
        if (held) return new Uint8Array(held.data);
        if (this.#writes.some(({ type }) => type === 'chunk')) this.commit();
        await this.settle();
        return this.#tables.chunks.get(hash);
      },
      put: (hash, data, isText) => {
        const held = this.#chunks.get(part) ?? new Map();
        this.#chunks.set(part, held.set(hash, { data, isText }));
        this.#heldBytes += data.length;
        if (this.#heldBytes <= MAX_HELD_CHUNK_BYTES || !this.#hasBegun) return;
        this.#hasLeftovers = true;
        this.send(this.#takeChunks(part, held.keys()));
      },
    };
  }

  addTokens(count: number): void {
    this.#writes.push({ type: 'tokens', count });
  }

  addEvent(event: RunEvent): void {
    this.#events.push(toWaiting(event, this.#tables.secrets));
    this.#streaming ??= setTimeout(() => {
      this.#streaming = undefined;
      // A key that is cut in two by a commit could not be found in either.
      const mustWait = this.#tables.secrets.mayGoOn(textOf(this.#events));
      if (!this.#failure && !mustWait) this.commit();
    }, STREAM_MS).unref();
  }

  setFollows(point: RunPoint): void {
    this.#writes.push({ type: 'follows', point });
  }

  addRecord(part: string, name: string, value: unknown): void {
    const body = this.#tables.secrets.hide(JSON.stringify(value));
    this.#writes.push({ type: 'record', name: recordName(part, name), body });
  }

  addFiles(part: string, slot: FileSlot, files: readonly StoredFile[]): void {
    for (const { name, data } of files) {
      const chunks = chunksOf(data).map((piece) => {
        const hash = hashOf(piece);
        this.#writes.push({ type: 'chunk', hash, chunk: { data: piece } });
        return hash;
      });
      this.#writes.push({ type: 'file', part, slot: String(slot), name, chunks });
    }
  }

  addState(part: string, mark: StateMark, state: KernelState | undefined): void {
    const before = this.#bases.get(part);
    const used = new Set(before?.state);
    const isBetweenCells = mark.kind !== 'pause' && mark.kind !== 'stop';
    // A part's first state is the last of the turn before it.
    const base = isBetweenCells ? (before ? before.state : state) : undefined;
    if (isBetweenCells) this.#bases.set(part, { state });
    else this.#hasLeftovers = true;

    for (const write of this.#takeChunks(part, state ?? [])) this.#writes.push(write);
    const fresh = state?.filter((hash) => !used.has(hash)) ?? [];
    this.#writes.push({ type: 'state', state: { ...mark, part, state, base }, fresh });
  }

  dropStates(part: string): void {
    this.#bases.delete(part);
    this.#hasLeftovers = true;
    this.#writes.push({ type: 'drop-states', part });
  }

  commit(): void {
    if (this.#failure) throw this.#failure.error;
    this.#hasBegun = true;
    this.send(this.#takeWaiting());
  }

  /** Like a commit of just these, which leaves what waits for the next. */
  send(writes: Write[]): void {
    if (writes.length === 0) return;
    for (const write of writes) this.#note(write);
    if (this.#next) return void this.#next.push(writes);

    const batch = [writes];
    this.#next = batch;
    // What else is committed in this turn of the event loop goes with it.
    this.#sent = this.#sent
      .then(() => setImmediate())
      .then(() => {
        this.#next = undefined;
        return this.#write(batch.flat());
      });
    this.#sent.catch((error: unknown) => this.fail(error));
  }

  /** A commit's reply may come so late that the run is another's by then, so the lease is checked too. */
  async flush(): Promise<void> {
    await this.settle();
    const { lease, driver, runId } = this.hold;
    if ((await lease.current()) !== driver) throw runLost(runId);
  }

  /** Settles once all its commits are in the database. */
  async settle(): Promise<void> {
    await this.#sent;
    if (this.#failure) throw this.#failure.error;
  }

  fetchDecisions(): Promise<void> {
    return this.hold.lease.fetchMail();
  }

  async release(status: RunStatus, error?: string): Promise<void> {
    if (this.#hasBegun) {
      this.#writes.push(...this.#releaseWrites(status, error));
      this.commit();
      await this.settle();
    } else await this.#leaveLine();
    this.hold.onReleased(this.#stateBytes);
  }

  /** What could not be written is left out. Until this succeeds, others take the run to be under way. */
  async abandon(status: RunStatus, error?: string): Promise<void> {
    this.onDecision = undefined;
    try {
      return await this.release(status, error);
    } catch {
      await this.#sent.catch(() => {});
    }

    try {
      // A first commit that got no reply may have made the row all the same.
      const wasNew = this.hold.insert !== undefined;
      this.hold.insert = undefined;
      await this.#write(this.#releaseWrites(status, error), { mayBeLost: true });
      if (wasNew) await this.#leaveLine();
      this.hold.onReleased(this.#stateBytes);
    } catch {
      if (!this.#tables.database.isOpen) return;
      setTimeout(() => this.abandon(status, error), RETRY_MS).unref();
    }
  }

  /** Nothing more is written, and the run stops if it has lost its claim. */
  fail(error: unknown): void {
    this.#failure ??= { error };
    if (error instanceof CodewrightError && error.code === 'run-lost') this.stop.abort(error);
  }

  async #write(writes: Write[], { mayBeLost = false } = {}): Promise<void> {
    const { runId, driver, insert } = this.hold;
    const commit = randomUUID();
    await this.#tables.database
      .transaction(async (queries) => {
        const [row] = await (insert?.(queries, commit) ??
          queries.all(claimRow, CLAIM, runId, driver, commit));
        if (row) return writeBatch(queries, row.key, writes);

        const sql = 'SELECT FROM codewright.runs WHERE id = $1 AND last_commit = $2';
        if (mayBeLost || (await queries.run(sql, runId, commit))) return;
        throw insert ? runExists(runId) : runLost(runId);
      })
      .catch((error: unknown) => {
        // Such as the closing of the store, which gives up the lease under a commit.
        if (this.#failure) throw this.#failure.error;
        const { cause } = Object(error);
        if (sqlStateOf(cause) !== FOREIGN_KEY_VIOLATION) throw error;
        throw cause.table === 'uses' ? stateGone() : runLost(runId);
      });
    this.hold.insert = undefined;
    this.hold.onCommitted();
  }

  #releaseWrites(status: RunStatus, error: string | undefined): Write[] {
    const why = this.#tables.secrets.hide(JSON.stringify(error ?? null));
    const sweep: Write = { type: 'other', perform: (queries, run) => sweepChunks(queries, [run]) };
    return [...(this.#hasLeftovers ? [sweep] : []), { type: 'release', status, error: why }];
  }

  async #leaveLine(): Promise<void> {
    const sql = 'DELETE FROM codewright.line WHERE run_id = $1 AND driver = $2';
    await this.#tables.database.run(sql, this.hold.runId, this.hold.driver);
  }

  #takeWaiting(): Write[] {
    clearTimeout(this.#streaming);
    this.#streaming = undefined;
    hideKeysInPieces(this.#events, this.#tables.secrets);
    const events = this.#events.map((event): Write => ({ type: 'event', event }));
    const waiting = [...events, ...this.#writes];
    [this.#events, this.#writes] = [[], []];
    return waiting;
  }

  /** Those of the part's that are wanted. The rest are let go. */
  #takeChunks(part: string, wanted: Iterable<string>): Write[] {
    const held = this.#chunks.get(part);
    this.#chunks.delete(part);
    this.#heldBytes = 0;
    return [...wanted].flatMap((hash): Write[] => {
      const { data, isText } = held?.get(hash) ?? {};
      if (!data) return [];
      this.#stateBytes += data.length;
      const masked = isText ? this.#tables.secrets.mask(data) : undefined;
      return [{ type: 'chunk', hash, chunk: masked ?? { data } }];
    });
  }

  #note(write: Write): void {
    const { reader } = this;
    if (write.type === 'record') reader.noteRecord(write.name, write.body);
    else if (write.type === 'follows') reader.noteFollows(write.point);
    else if (write.type === 'file')
      reader.noteFile(write.part, { name: write.name, slot: write.slot });
    else if (write.type === 'drop-states') reader.noteState(write.part);
    else if (write.type === 'state') {
      const { part, kind, cell, state } = write.state;
      this.#stateBytes += STATE_OVERHEAD_BYTES;
      reader.noteState(part, { kind, cell }, state);
    }
  }
}

/** The error of a process that was out of touch for longer than its lease. */
export function runLost(id: string): CodewrightError {
  const message = `This process was out of touch with the store for too long, and no longer has the run ${JSON.stringify(id)}. Resume it, unless another process has.`;
  return new CodewrightError('run-lost', message);
}
