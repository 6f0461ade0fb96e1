import { StringDecoder } from 'node:string_decoder';

const MAX_BYTES = 1024 * 1024;
const HEAD_BYTES = MAX_BYTES / 2;
const MARKER_ROOM_BYTES = 64;
/** A state of a progress bar that a later one has been drawn over. */
const OVERDRAWN = /\r[^\r\n]*(?=\r[^\n])/g;

/**
 * One stream of a cell's output, kept whole up to 1 MiB and as its head and tail past that.
 * The head is passed on as it comes and the rest at the end, so a listener sees just what is kept.
 */
export class OutputCapture {
  readonly #onText: (text: string) => void;
  #decoder: StringDecoder | undefined;
  #head = '';
  #headBytes = 0;
  #tail: Buffer[] = [];
  #tailBytes = 0;
  #totalBytes = 0;
  #hasDropped = false;

  constructor(onText: (text: string) => void) {
    this.#onText = onText;
  }

  /** How much of the text is certain to be kept. */
  get keptChars(): number {
    return this.#head.length;
  }

  add(chunk: Buffer): void {
    this.#decoder ??= new StringDecoder('utf8');
    // Counted after decoding, since a stray byte grows to three as a replacement character.
    this.#addText(this.#decoder.write(chunk));
  }

  finish(): { text: string; truncated: boolean } {
    if (!this.#decoder) return { text: '', truncated: false };
    this.#addText(this.#decoder.end());
    const isCut = this.#totalBytes > MAX_BYTES && this.#dropOverdrawn() > MAX_BYTES;
    let tail = Buffer.concat(this.#tail);
    let marker = '';
    if (isCut) {
      tail = tail.subarray(characterStart(tail, tail.length - HEAD_BYTES + MARKER_ROOM_BYTES));
      marker = `\n[… ${this.#totalBytes - this.#headBytes - tail.length} bytes cut …]\n`;
    }

    const rest = marker + tail.toString();
    if (rest) this.#onText(rest);
    return { text: this.#head + rest, truncated: isCut || this.#hasDropped };
  }

  #addText(text: string): void {
    if (!text) return;
    const bytes = Buffer.from(text);
    const room = this.#tailBytes > 0 ? 0 : characterStart(bytes, HEAD_BYTES - this.#headBytes);
    this.#totalBytes += bytes.length;

    if (room > 0) {
      const head = bytes.toString('utf8', 0, room);
      this.#head += head;
      this.#headBytes += room;
      this.#onText(head);
    }
    if (room < bytes.length) this.#addToTail(bytes.subarray(room));
  }

  /** Makes room before anything that can be seen is cut. Gives the bytes that are left in all. */
  #dropOverdrawn(): number {
    if (!this.#tail.some((bytes) => bytes.includes('\r'))) return this.#totalBytes;
    const left = Buffer.from(
      Buffer.concat(this.#tail).toString('latin1').replace(OVERDRAWN, ''),
      'latin1',
    );
    this.#hasDropped ||= left.length < this.#tailBytes;
    this.#totalBytes -= this.#tailBytes - left.length;
    [this.#tail, this.#tailBytes] = [[left], left.length];
    return this.#totalBytes;
  }

  #addToTail(bytes: Buffer): void {
    this.#tail.push(bytes);
    this.#tailBytes += bytes.length;
    if (this.#tailBytes <= 2 * MAX_BYTES || this.#dropOverdrawn() <= MAX_BYTES) return;
    this.#tail = [Buffer.concat(this.#tail).subarray(-HEAD_BYTES)];
    this.#tailBytes = HEAD_BYTES;
  }
}

/** The nearest offset at or before `offset` that does not split a UTF-8 character. */
function characterStart(bytes: Buffer, offset: number): number {
  let start = Math.max(0, Math.min(offset, bytes.length));
  while (start > 0 && ((bytes[start] ?? 0) & 0xc0) === 0x80) start -= 1;
  return start;
}
