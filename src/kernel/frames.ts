/**
 * The bytes between a host and a kernel. A frame is two big-endian 32-bit lengths, a JSON header
 * of the first length, and a raw payload of the second. A header's first key is its `type`.
 */
import { CodewrightError } from '../core/errors.js';
import { MAX_SENT_BYTES } from '../core/values.js';

/** The most that a frame's header and payload may hold together. */
export const MAX_FRAME_BYTES = MAX_SENT_BYTES;

const PREFIX_BYTES = 8;

/** A frame is larger than {@link MAX_FRAME_BYTES}. */
export class FrameTooLargeError extends CodewrightError {
  constructor() {
    const limit = `the limit of ${MAX_FRAME_BYTES / 2 ** 20} MB`;
    super('limit-exceeded', `a message to or from a kernel is over ${limit}; send less at once`);
  }
}

/** One whole frame. Its payload may be given in parts. */
export function encodeFrame(message: { type: string }, ...payload: Uint8Array[]): Buffer {
  const head = frameHead(message, payload);
  return payload.length > 0 ? Buffer.concat([head, ...payload]) : head;
}

/** What goes before the payload. */
export function frameHead(message: { type: string }, payload: Uint8Array[]): Buffer {
  const { type, ...fields } = message;
  const header = JSON.stringify({ type, ...fields });
  const headerBytes = Buffer.byteLength(header);
  const payloadBytes = payload.reduce((sum, { length }) => sum + length, 0);
  if (headerBytes + payloadBytes > MAX_FRAME_BYTES) throw new FrameTooLargeError();

  const head = Buffer.allocUnsafe(PREFIX_BYTES + headerBytes);
  head.writeUInt32BE(headerBytes, 0);
  head.writeUInt32BE(payloadBytes, 4);
  head.write(header, PREFIX_BYTES);
  return head;
}

/** The two parts of a whole frame. Throws if the header is not JSON. */
export function decodeFrame(frame: Buffer): { header: unknown; payload: Buffer } {
  const end = PREFIX_BYTES + frame.readUInt32BE(0);
  return {
    header: JSON.parse(frame.toString('utf8', PREFIX_BYTES, end)),
    payload: frame.subarray(end),
  };
}

/** The type of a frame that the host wrote, without parsing a header that may be large. */
export function frameType(frame: Buffer): string | undefined {
  return /^\{"type":"([a-z-]+)"/.exec(frame.toString('latin1', PREFIX_BYTES, 48))?.[1];
}

/** Whether a request runs a cell's code, and so may have to be undone. */
export function isUndoable(type: string | undefined): boolean {
  return type === 'run' || type === 'save' || type === 'load';
}

/** Cuts a byte stream into whole frames, copying each byte at most twice. */
export class FrameSplitter {
  #chunks: Buffer[] = [];
  #bufferedBytes = 0;

  get bufferedBytes(): number {
    return this.#bufferedBytes;
  }

  push(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#bufferedBytes += chunk.length;
  }

  /** The next frame, if all of it has come. Refuses an oversized one from its prefix alone. */
  next(): Buffer | undefined {
    const prefix = this.#head(PREFIX_BYTES);
    if (!prefix) return undefined;
    const bodyBytes = prefix.readUInt32BE(0) + prefix.readUInt32BE(4);
    if (bodyBytes > MAX_FRAME_BYTES) throw new FrameTooLargeError();

    const size = PREFIX_BYTES + bodyBytes;
    const head = this.#head(size);
    if (!head) return undefined;
    if (head.length === size) this.#chunks.shift();
    else this.#chunks[0] = head.subarray(size);
    this.#bufferedBytes -= size;
    return head.subarray(0, size);
  }

  /** The first chunk, once it can be made to hold `size` bytes. */
  #head(size: number): Buffer | undefined {
    if (this.#bufferedBytes < size) return undefined;
    if ((this.#chunks[0]?.length ?? 0) < size) this.#chunks = [Buffer.concat(this.#chunks)];
    return this.#chunks[0];
  }
}
