/** Where a removed file has gone, judged by its contents. */
import { posix } from 'node:path';
import type { Edit } from './edits.js';
import { idOf, Mode, type Version } from './version.js';

// Each is read from the kernel, and a build or an install can leave thousands.
const MAX_COMPARED = 50;
const PIECE_BYTES = 64;
const [LINE_FEED, RETURN] = [10, 13];

/** How many of a file's bytes lie in pieces with each hash. Git finds renames in much this way. */
type Pieces = Map<number, number>;

/** Looks among some edits, and reads only those that may be the file. */
export class MoveFinder {
  readonly #read: (edit: Edit) => Promise<Version | undefined>;
  /** These lists are sorted by size. */
  readonly #edits: Edit[];
  readonly #byStem = new Map<string, Edit[]>();
  readonly #sizesRead = new Set<number>();
  /** By contents, or by size where those cannot be read. */
  readonly #names = new Map<string | number, string>();
  readonly #pieces = new Map<Edit, Pieces>();

  constructor(edits: Edit[], read: (edit: Edit) => Promise<Version | undefined>) {
    this.#read = read;
    this.#edits = edits.filter(({ size }) => size > 0).sort((a, b) => a.size - b.size);
    for (const edit of this.#edits) {
      const namesakes = this.#byStem.get(stemOf(edit.name)) ?? [];
      this.#byStem.set(stemOf(edit.name), namesakes);
      namesakes.push(edit);
    }
  }

  /** The name that now has what `name` held, or at least half of it. */
  async find(name: string, data: Buffer): Promise<string | undefined> {
    if (data.length === 0 || this.#edits.length === 0) return undefined;
    return (await this.#findSame(data)) ?? (await this.#findEdited(name, data));
  }

  async #findSame(data: Buffer): Promise<string | undefined> {
    const keyOf = (bytes: Buffer) => idOf({ mode: Mode.file, data: bytes });
    if (!this.#sizesRead.has(data.length)) {
      this.#sizesRead.add(data.length);
      for (const edit of this.#edits.filter(({ size }) => size === data.length)) {
        const version = await this.#read(edit);
        this.#names.set(version ? keyOf(version.data) : edit.size, edit.name);
      }
    }
    return this.#names.get(keyOf(data)) ?? this.#names.get(data.length);
  }

  /** One with a like name may have grown or shrunk by any amount, and another by half. */
  async #findEdited(name: string, data: Buffer): Promise<string | undefined> {
    const { length } = data;
    const namesakes = around(this.#byStem.get(stemOf(name)) ?? [], length);
    const others = around(this.#edits, length).filter(
      ({ size }) => size <= 2 * length && length <= 2 * size,
    );
    const old = piecesOf(data);
    for (const edit of [...namesakes, ...others]) {
      const pieces = this.#pieces.get(edit) ?? piecesOf((await this.#read(edit))?.data);
      this.#pieces.set(edit, pieces);
      if (2 * sharedBytes(old, pieces) >= Math.min(length, edit.size)) return edit.name;
    }
    return undefined;
  }
}

/** `notes` for `notes.md` and for `old/notes.md.bak`. */
function stemOf(name: string): string {
  return posix.basename(name).replace(/(?<=.)[.~].*/s, '');
}

/** Those of a sorted list that lie next to a size. */
function around(edits: Edit[], size: number): Edit[] {
  const above = edits.findIndex((edit) => edit.size >= size);
  const start = Math.max(0, (above < 0 ? edits.length : above) - MAX_COMPARED / 2);
  return edits.slice(start, start + MAX_COMPARED);
}

/** A piece is a line, or a part of a long one. Line ends do not tell pieces apart. */
function piecesOf(data: Uint8Array = new Uint8Array()): Pieces {
  const pieces: Pieces = new Map();
  let hash = 0;
  let start = 0;
  for (let end = 1; end <= data.length; end += 1) {
    const byte = data[end - 1] ?? 0;
    if (byte !== LINE_FEED && byte !== RETURN) hash = Math.imul(hash ^ (byte + 1), 0x01000193);
    if (byte === LINE_FEED || end - start === PIECE_BYTES || end === data.length) {
      pieces.set(hash, (pieces.get(hash) ?? 0) + end - start);
      [hash, start] = [0, end];
    }
  }
  return pieces;
}

function sharedBytes(old: Pieces, now: Pieces): number {
  let bytes = 0;
  for (const [hash, length] of old) bytes += Math.min(length, now.get(hash) ?? 0);
  return bytes;
}
