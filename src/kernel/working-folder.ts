/** Files travel through the protocol, so the host never opens a path that a guest chose. */
import { CodewrightError } from '../core/errors.js';
import type { Dropped, FileInfo } from './cell-result.js';
import type { Connection, Reply } from './connection.js';
import { mediaTypeOf, plainFileName, tooLarge } from './files.js';
import { changesIn, type FileChanges, type RunnerRequest } from './protocol.js';

/** What takes a request to a runner, and gives its one reply. */
export interface Requester {
  request(message: RunnerRequest, ...payload: Uint8Array[]): Promise<Reply>;
  requestAhead?: Connection['requestAhead'];
}

type FileRequest = Extract<RunnerRequest, { name: string }>;

// Small enough that a large file does not have to fit in Python's memory.
const WRITE_BYTES = 1024 * 1024;
// A supervisor gathers each of these whole, which is quicker while it fits the processor's cache.
const READ_BYTES = 256 * 1024;
// With several on their way, the host, the supervisor and the runner all work at once.
const WRITES_AHEAD = 4;
const READS_AHEAD = 8;
const TOO_MANY = 'the working folder has too many files to list them all';

/** What the host knows of a working folder, with copies of its files if the backend needs them. */
export class WorkingFolder {
  readonly #keepsCopies: boolean;
  readonly #files = new Map<string, { size: number; stamp: string; copy?: Uint8Array }>();
  readonly #maxBytes: number;
  /** A folder of the user's may hold any amount. */
  readonly #isUsers: boolean;

  constructor(options: { keepsCopies: boolean; maxBytes: number; isUsers: boolean }) {
    this.#isUsers = options.isUsers;
    this.#keepsCopies = options.keepsCopies;
    this.#maxBytes = options.maxBytes;
  }

  get names(): string[] {
    return [...this.#files.keys()];
  }

  get wouldSurvive(): boolean {
    return [...this.#files.values()].every(({ copy }) => copy);
  }

  /** Takes in the files that a kernel has from the start, which are those of a `workDir`. */
  noteFound({ changed }: FileChanges): void {
    for (const file of changed) this.#files.set(file.name, file);
  }

  /** Throws if no file of this size can fit. */
  checkSize(name: string, bytes: number): void {
    if (bytes > this.#maxBytes) throw tooLarge(name, this.#maxBytes);
  }

  /** Writes a file, making its folders. It appears whole or not at all. */
  async write(connection: Connection, name: string, data: Uint8Array): Promise<void> {
    this.checkSize(name, data.length);
    for await (const { reply } of transferAll(connection, writesOf(name, data), WRITES_AHEAD)) {
      const [written] = changesIn(reply).changed;
      if (written)
        this.#files.set(name, { ...written, copy: this.#keepsCopies ? data : undefined });
    }
  }

  read(connection: Requester, name: string, maxBytes = this.#maxBytes): Promise<Uint8Array> {
    return readFrom(connection, name, maxBytes, this.#files.get(name)?.size);
  }

  /** Takes in what a cell did, and gives the files that it made or changed. */
  async noteChanges(
    changes: FileChanges,
    connection: Connection,
  ): Promise<{ files: FileInfo[]; leftOut: Dropped[] }> {
    for (const name of changes.removed) this.#files.delete(name);
    const changed = changes.changed.filter(({ name }) => plainFileName(name) === name);
    for (const file of changed) this.#files.set(file.name, file);

    const leftOut = changed.length > 0 && !this.#isUsers ? this.#forgetOversized(changed) : [];
    if (changes.isPartial) leftOut.push({ name: '.', reason: TOO_MANY });

    const kept = changed.filter(({ name }) => this.#files.has(name));
    if (this.#keepsCopies && kept.length > 0) await this.#copy(kept, connection);
    return { files: filesIn(kept), leftOut };
  }

  /** A new runner reports every file as new. This keeps those that differ from what is known. */
  changesWithin(listing: FileChanges): FileChanges {
    const present = new Set(listing.changed.map(({ name }) => name));
    return {
      changed: listing.changed.filter(({ name, size, stamp }) => {
        const known = this.#files.get(name);
        return known?.size !== size || known.stamp !== stamp;
      }),
      removed: [...this.#files.keys()].filter((name) => !present.has(name)),
    };
  }

  /** Fills a new kernel's folder from the copies. */
  async putBack(connection: Connection): Promise<void> {
    for (const [name, { copy }] of this.#files) {
      const isBack = copy && (await this.write(connection, name, copy).then(() => true, skipFile));
      if (!isBack) this.#files.delete(name);
    }
  }

  clear(): void {
    this.#files.clear();
  }

  /** Sparse files and hard links take no room in a kernel, but would on the host. */
  #forgetOversized(changed: FileChanges['changed']): Dropped[] {
    let excess = -this.#maxBytes;
    for (const { size } of this.#files.values()) excess += size;
    const reason = `with it, the files come to over ${this.#maxBytes / 2 ** 20} MB, which is limits.diskMb`;
    const leftOut: Dropped[] = [];
    for (const { name, size } of excess > 0 ? changed.toSorted((a, b) => b.size - a.size) : []) {
      if (excess <= 0) break;
      excess -= size;
      this.#files.delete(name);
      leftOut.push({ name, reason });
    }
    return leftOut;
  }

  async #copy(changed: FileChanges['changed'], connection: Connection): Promise<void> {
    let room = this.#maxBytes;
    for (const { copy } of this.#files.values()) room -= copy?.length ?? 0;

    for (const { name, size, stamp } of changed) {
      const copy = await this.read(connection, name, room).catch(skipFile);
      room -= copy?.length ?? 0;
      this.#files.set(name, { size, stamp, copy });
    }
  }
}

/** Reads a file. A sparse or endless one is refused past `maxBytes`. */
export async function readFrom(
  connection: Requester,
  name: string,
  maxBytes: number,
  likelyBytes = 0,
): Promise<Uint8Array> {
  const read = async (offset: number, size: number) => {
    const message = { type: 'read-file', name, offset, size } as const;
    return checked(message, await connection.request(message)).payload;
  };
  const first = await read(0, READ_BYTES);
  if (first.length > maxBytes) throw tooLarge(name, maxBytes);
  if (first.length !== READ_BYTES) return new Uint8Array(first);
  // One byte from past the limit saves reading all that comes before it.
  if ((await read(maxBytes, 1)).length > 0) throw tooLarge(name, maxBytes);

  let whole = resized(first, Math.max(first.length, Math.min(likelyBytes, maxBytes)));
  let size = first.length;
  for await (const { payload } of transferAll(connection, readsOf(name, size), READS_AHEAD)) {
    const end = size + payload.length;
    if (end > maxBytes) throw tooLarge(name, maxBytes);
    if (end > whole.length) whole = resized(whole, Math.min(2 * end, maxBytes));
    whole.set(payload, size);
    size = end;
    if (payload.length !== READ_BYTES) break;
  }
  return size === whole.length ? whole : whole.slice(0, size);
}

function resized(bytes: Uint8Array, size: number): Uint8Array {
  const larger = new Uint8Array(size);
  larger.set(bytes);
  return larger;
}

function* readsOf(name: string, start: number): Iterable<[FileRequest]> {
  for (let offset = start; ; offset += READ_BYTES) {
    yield [{ type: 'read-file', name, offset, size: READ_BYTES }];
  }
}

function* writesOf(name: string, data: Uint8Array): Iterable<[FileRequest, Uint8Array]> {
  for (let offset = 0, last = false; !last; offset += WRITE_BYTES) {
    last = offset + WRITE_BYTES >= data.length;
    const chunk = data.subarray(offset, offset + WRITE_BYTES);
    yield [{ type: 'write-file', name, first: offset === 0, last }, chunk];
  }
}

/** Those of a kernel's files whose names the host accepts. */
export function filesIn(listed: FileChanges['changed']): FileInfo[] {
  return listed
    .filter(({ name }) => plainFileName(name) === name)
    .map(({ name, size }) => ({ name, size, mediaType: mediaTypeOf(name) }));
}

/** Copies are a safety net, so a file that cannot be copied does not fail the cell. */
function skipFile(error: unknown): undefined {
  if (error instanceof CodewrightError) return undefined;
  throw error;
}

/** The reply to each request in turn. However it ends, none is left on its way. */
async function* transferAll(
  connection: Requester,
  requests: Iterable<[FileRequest, ...Uint8Array[]]>,
  ahead: number,
): AsyncIterable<Reply> {
  const waiting: { message: FileRequest; take: () => Promise<Reply> }[] = [];
  try {
    for (const [message, ...data] of requests) {
      const take = connection.requestAhead?.(message, ...data);
      if (take) waiting.push({ message, take });
      else yield checked(message, await connection.request(message, ...data));
      const oldest = waiting.length === ahead && waiting.shift();
      if (oldest) yield checked(oldest.message, await oldest.take());
    }
    for (let oldest = waiting.shift(); oldest; oldest = waiting.shift()) {
      yield checked(oldest.message, await oldest.take());
    }
  } finally {
    for (const { take } of waiting) await take();
  }
}

function checked(message: FileRequest, { reply, payload }: Reply): Reply {
  if (reply.type !== 'failed') return { reply, payload };

  const action = `${message.type === 'read-file' ? 'read' : 'write'} ${JSON.stringify(message.name)}`;
  const advice = /No space/.test(reply.reason) ? ' Raise limits.diskMb.' : '';
  throw new CodewrightError(
    'file-error',
    `Could not ${action} in the kernel: ${reply.reason}.${advice}`,
  );
}
