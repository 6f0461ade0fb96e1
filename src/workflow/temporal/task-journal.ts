/**
 * The journal of one task's agents. It lives in the worker's memory, and the workflow keeps a copy
 * as lines of JSON, so that another worker can go on from it and repeat no call.
 */
import { deflateRawSync, gunzipSync, inflateRawSync } from 'node:zlib';
import * as z from 'zod';
import {
  type ChunkStore,
  chunksOf,
  getChunks,
  hashOf,
  MemoryChunks,
} from '../../kernel/state/chunks.js';
import type { KernelState } from '../../kernel/state/kernel-state.js';
import type { RunEvent } from '../../runs/events.js';
import { type Mask, Secrets } from '../../runs/secrets.js';
import {
  type FileSlot,
  type RunReader,
  type RunWriter,
  STATE_KINDS,
  type StateMark,
  type StoredFile,
  type StoredState,
} from '../../runs/storage.js';
import { decodeEvent, encodeEvent } from '../../runs/stored-events.js';
import { readCheckpoint } from '../../runs/stores/sqlite/migrations.js';
import { BULK_LINE, MAX_PAYLOAD_BYTES } from './messages.js';

/** The workflow's copy, as a worker reaches it. */
export interface JournalCopy {
  /** Adds whole lines. Rejects unless this worker still has the task. */
  append(lines: string): Promise<void>;
  /** Has the run's store, if it has one, keep these out of the task's result too. */
  hideKeys: RunWriter['hideKeys'];
  /** Calls `send` with whether the workflow's history can take a payload more. */
  withRoom(send: (hasRoom: boolean) => Promise<void>): Promise<void>;
}

const text = z.string();
const mark = z.object({
  kind: z.enum(STATE_KINDS),
  cell: z.int(),
  chunks: z.array(text).optional(),
});

/** A line holds a list of these. A later one for the same thing takes the place of an earlier. */
const entry = z.union([
  z.object({ seq: z.int(), event: text }),
  z.object({ part: text, record: text, body: text }),
  z.object({ part: text, slot: text, name: text, chunks: z.array(text) }),
  z.object({ part: text, states: z.array(mark) }),
]);
type Entry = z.infer<typeof entry>;

/** A line of its own: a chunk's bytes, deflated and in base64. */
const bulk = z.object({
  hash: text,
  data: text,
  masks: z.array(z.tuple([z.int(), text])).optional(),
});

// What may be sent of files and variables while agents work. At a stop it is a payload's worth.
const RUNNING_BULK_CHARS = 100_000;
// Text seldom deflates to less than this share, so anything larger is not even tried.
const BEST_RATIO = 1 / 16;
const MAX_CALL_CHARS = 64_000;
const MAX_LARGE_CALLS_CHARS = 4 * MAX_PAYLOAD_BYTES;
const TOO_LARGE =
  'the call was made, but its result was too large to keep, and the worker that had it is gone';

/** Both ends of one task's journal. Its runs are all nested, so none is a turn or is ever released. */
export class TaskJournal implements RunWriter, RunReader {
  readonly reader: RunReader = this;
  readonly filesAreChunks = true;
  readonly #copy: JournalCopy;
  readonly #secrets = new Secrets();
  readonly #events = new Map<number, string>();
  readonly #records: Extract<Entry, { record: string }>[] = [];
  /** By part, slot and name. */
  readonly #files = new Map<string, Extract<Entry, { slot: string }>>();
  readonly #states = new Map<string, z.infer<typeof mark>[]>();
  /** The chunks of files, and those that came from the copy. */
  readonly #bytes = new Map<string, { data: Uint8Array; masks?: readonly Mask[] }>();
  /** By part, the chunks that its kernel has saved here. */
  readonly #chunks = new Map<string, MemoryChunks>();
  readonly #textChunks = new Set<string>();
  /** What the copy has: any line at all, its bulk, and each part's states as JSON. */
  readonly #sent = { hasLines: false, bulkChars: 0, hashes: new Set(), states: new Map() };
  #unsent: Entry[] = [];
  /** Events that the copy has only in short, until a stop. */
  readonly #shortened: { seq: number; event: string }[] = [];
  #sending: Promise<void> = Promise.resolve();

  /** `earlier` is the copy's text. A last line that a worker's death cut short is left out. */
  constructor(copy: JournalCopy, earlier: string, runId: string) {
    this.#copy = copy;
    if (earlier.startsWith(GZIP_START)) {
      this.#migrate(earlier, runId);
      return;
    }
    this.#sent.hasLines = earlier.includes('\n');
    for (const line of earlier.split('\n').slice(0, -1)) {
      if (line.startsWith(BULK_LINE)) this.#takeBulk(bulk.parse(JSON.parse(line.slice(1))));
      else for (const each of z.array(entry).parse(JSON.parse(line))) this.#take(each);
    }
  }

  /** Sends all that a later worker needs to repeat no call. */
  flush(): Promise<void> {
    return this.#inTurn(() => this.#send(false));
  }

  /** Sends all that it can, as the task pauses or is stopped. */
  flushAll(): Promise<void> {
    return this.#inTurn(() => this.#copy.withRoom((hasRoom) => this.#send(hasRoom)));
  }

  /** Settles once nothing is on its way. */
  get sent(): Promise<void> {
    return this.#sending;
  }

  hideKeys(keys: readonly (string | undefined)[]): void {
    this.#secrets.learn(...keys);
    this.#copy.hideKeys(keys);
  }

  addEvent(event: RunEvent): void {
    // A `reply` or a `cell-end` holds these again, whole.
    if (['text-delta', 'output', 'display'].includes(event.type)) return;
    const entryOf = (given: object) => ({
      seq: event.seq,
      event: this.#secrets.hide(encodeEvent(given)),
    });
    const whole = entryOf(event);
    const short = whole.event.length > MAX_CALL_CHARS && shortened(event);
    this.#unsent.push(short ? entryOf(short) : whole);
    if (short) this.#shortened.push(whole);
    // An agent that has made calls must not be asked again for want of its answer.
    if (event.type === 'run-end' && this.#sent.hasLines) queueMicrotask(() => this.flushAll());
  }

  addRecord(part: string, record: string, value: unknown): void {
    this.#add({ part, record, body: this.#secrets.hide(JSON.stringify(value)) });
  }

  addFiles(part: string, slot: FileSlot | string, files: readonly StoredFile[]): void {
    for (const { name, data } of files) {
      const chunks = chunksOf(data).map((chunk) => {
        const hash = hashOf(chunk);
        this.#bytes.set(hash, { data: chunk });
        return hash;
      });
      this.#add({ part, slot: String(slot), name, chunks });
    }
  }

  chunksFor(part: string): Pick<ChunkStore, 'put'> & Pick<MemoryChunks, 'get'> {
    const own = this.#chunks.get(part) ?? new MemoryChunks();
    this.#chunks.set(part, own);
    return {
      get: (hash) => this.#bytesOf(hash) ?? own.get(hash),
      put: (hash, data, isText) => {
        if (isText) this.#textChunks.add(hash);
        own.put(hash, data);
      },
    };
  }

  addState(part: string, { kind, cell }: StateMark, state: KernelState | undefined): void {
    // Only the last state between cells is ever gone back to, with any pause since.
    const before = kind === 'pause' ? (this.#states.get(part) ?? []) : [];
    const kept = before.filter((each) => each.kind !== 'pause');
    const states = [...kept, { kind, cell, ...(state && { chunks: [...state] }) }];
    this.#states.set(part, states);
    const own = this.#chunks.get(part);
    // A state from the copy may name chunks that were left out of it.
    own?.keepOnly(states.flatMap(({ chunks = [] }) => chunks).filter((hash) => own.has(hash)));
  }

  dropStates(part: string): void {
    this.#states.set(part, []);
    this.#chunks.delete(part);
  }

  setFollows(): void {}
  commit(): void {}
  async release(): Promise<void> {}
  async abandon(): Promise<void> {}

  /** Those that came from the copy. The journal's own state has all that were added since. */
  get earlier(): RunEvent[] {
    return [...this.#events.values()].map((body) => decodeEvent(this.#secrets.reveal(body)));
  }

  records(part: string, name: string): unknown[] {
    return this.#records
      .filter((each) => each.part === part && each.record === name)
      .map(({ body }) => JSON.parse(this.#secrets.reveal(body)));
  }

  fileNames(part: string): { name: string; slot: string }[] {
    const own = [...this.#files.values()].filter((file) => file.part === part);
    // If any input is missing, all are given again.
    const lacksInput = own.some(({ slot, chunks }) => slot === 'input' && !this.#has(part, chunks));
    return lacksInput ? own.filter(({ slot }) => slot !== 'input') : own;
  }

  async file(
    name: string,
    { part, slot }: { part?: string; slot?: FileSlot },
  ): Promise<StoredFile | undefined> {
    const found = [...this.#files.values()].findLast(
      (file) =>
        file.name === name &&
        file.part === (part ?? file.part) &&
        file.slot === String(slot ?? file.slot),
    );
    if (!found || !this.#has(found.part, found.chunks)) return undefined;
    const chunks = await getChunks(this.chunksFor(found.part), found.chunks);
    return { name, data: new Uint8Array(Buffer.concat(chunks)) };
  }

  states(part: string): StoredState[] {
    return (this.#states.get(part) ?? []).map((state) => ({
      kind: this.#has(part, state.chunks) ? state.kind : 'lost',
      cell: state.cell,
      bytes: 0,
      open: async () => state.chunks,
      discard: async () => void Object.assign(state, { kind: 'lost' }),
    }));
  }

  events = async () => this.earlier;
  lastEvent = async () => this.earlier.at(-1);
  shownSeq = () => 0;
  follows = () => undefined;
  leftDecisions = () => ({});

  #add(given: Entry): void {
    this.#take(given);
    this.#unsent.push(given);
  }

  #take(given: Entry): void {
    if ('event' in given) this.#events.set(given.seq, given.event);
    else if ('states' in given) this.#states.set(given.part, given.states);
    else if ('record' in given) this.#records.push(given);
    else this.#files.set(JSON.stringify([given.part, given.slot, given.name]), given);
  }

  #takeBulk({ hash, data, masks }: z.infer<typeof bulk>): void {
    this.#bytes.set(hash, { data: inflateRawSync(Buffer.from(data, 'base64')), masks });
    this.#sent.hashes.add(hash);
  }

  #has(part: string, chunks: string[] = []): boolean {
    return chunks.every((hash) => this.#bytes.has(hash) || this.#chunks.get(part)?.has(hash));
  }

  #bytesOf(hash: string): Uint8Array | undefined {
    const found = this.#bytes.get(hash);
    if (!found) return undefined;
    const data = new Uint8Array(found.data);
    this.#secrets.unmask(data, found.masks ?? []);
    return data;
  }

  /** One at a time. After a failure, every later one fails too. */
  #inTurn(send: () => Promise<void>): Promise<void> {
    this.#sending = this.#sending.then(send);
    this.#sending.catch(() => {});
    return this.#sending;
  }

  async #send(isRoomy: boolean): Promise<void> {
    const entries = this.#unsent.splice(0);
    let room = MAX_LARGE_CALLS_CHARS;
    for (const whole of isRoomy ? this.#shortened.splice(0) : []) {
      room -= whole.event.length;
      if (room >= 0) entries.push(whole);
    }
    const lines = this.#bulkLines(isRoomy ? MAX_PAYLOAD_BYTES : RUNNING_BULK_CHARS);
    entries.push(...this.#changedStates());
    if (entries.length > 0) lines.push(JSON.stringify(entries));
    if (lines.length === 0) return;

    await this.#copy.append(`${lines.join('\n')}\n`);
    this.#sent.hasLines = true;
  }

  /** The files, and then the states, that the copy lacks and that fit. Each goes whole or not at all. */
  #bulkLines(maxChars: number): string[] {
    const sent = this.#sent;
    const states = [...this.#states].flatMap(([part, own]) =>
      own.toReversed().map(({ chunks }) => ({ part, chunks })),
    );

    return [...[...this.#files.values()].reverse(), ...states].flatMap(({ part, chunks }) => {
      const lacked = [...new Set(chunks)].filter((hash) => !sent.hashes.has(hash));
      if (!this.#has(part, lacked)) return [];
      const { get } = this.chunksFor(part);
      const pieces = lacked.map((hash) => ({
        hash,
        data: this.#bytes.get(hash)?.data ?? get(hash),
      }));
      const room = maxChars - sent.bulkChars;
      const size = pieces.reduce((sum, { data }) => sum + data.length, 0);
      if (size * BEST_RATIO > room) return [];

      const lines = pieces.map(({ hash, data }) => {
        const masked = this.#textChunks.has(hash) ? this.#secrets.mask(data) : undefined;
        const packed = deflateRawSync(masked?.data ?? data).toString('base64');
        return BULK_LINE + JSON.stringify({ hash, data: packed, masks: masked?.masks });
      });
      const chars = lines.reduce((sum, line) => sum + line.length, 0);
      if (chars > room) return [];
      sent.bulkChars += chars;
      for (const hash of lacked) sent.hashes.add(hash);
      return lines;
    });
  }

  /** A state whose chunks the copy lacks goes as `lost`, so that no older one is taken for it. */
  #changedStates(): Entry[] {
    const sent = this.#sent;
    return [...this.#states].flatMap(([part, own]) => {
      const states = own.map((state) =>
        state.chunks?.some((hash) => !sent.hashes.has(hash))
          ? { kind: 'lost' as const, cell: state.cell }
          : state,
      );
      if (sent.states.get(part) === JSON.stringify(states)) return [];
      sent.states.set(part, JSON.stringify(states));
      return [{ part, states }];
    });
  }

  /** A run that paused under Codewright 0.1 has the rows of a store of format 1, gzipped. */
  #migrate(packed: string, runId: string): void {
    const rows = format1.parse(JSON.parse(gunzipSync(Buffer.from(packed, 'base64')).toString()));
    for (const { seq, body } of rows.events) this.#add({ seq, event: body });
    for (const { part, slot, name, data } of rows.files) {
      this.addFiles(part, slot, [{ name, data: Buffer.from(data, 'base64') }]);
    }

    const ends = this.earlier.filter(({ type }) => type === 'cell-end');
    for (const checkpoint of rows.checkpoints) {
      const { part, records, beganEmpty } = readCheckpoint(runId, checkpoint.part, checkpoint.body);
      for (const [record, body] of records) this.#add({ part, record, body });
      if (beganEmpty && !ends.some((end) => end.runId === part)) {
        this.addState(part, { kind: 'start', cell: 0 }, undefined);
      }
    }
  }
}

const GZIP_START = 'H4sI';
const format1 = z.object({
  events: z.array(z.object({ seq: z.int(), body: text })),
  checkpoints: z.array(z.object({ part: text, body: text })),
  files: z.array(z.object({ part: text, slot: text, name: text, data: text })),
});

/** A call's event without its large value. Undefined for any other event. */
function shortened(event: RunEvent): object | undefined {
  if (event.type === 'tool-call') return { ...event, input: '<too large to keep>' };
  if (event.type !== 'tool-result' || !('output' in event)) return undefined;
  const { output: _, ...rest } = event;
  return { ...rest, error: TOO_LARGE };
}
