import { randomFillSync } from 'node:crypto';
import { writeSync } from 'node:fs';
import { type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { decodeFrame, encodeFrame, frameType } from '../../../kernel/frames.js';
import type { GuestMessage } from '../../../kernel/protocol.js';
import type { Mount } from '../../mounts.js';
import { type HostCalls, Target } from '../realm/host.js';
import { IMAGE_DESCRIPTOR } from './settings.js';
import type { StopGate } from './stop-gate.js';

const NEWLINE = 10;
const MAX_HELD_BYTES = 8192;
const MAX_CAUGHT_CHARS = 64 * 1024;
const NOTHING = Buffer.alloc(0);
// What the runner reads in the middle of a request. One that comes after it is dropped.
const IN_REQUEST: (string | undefined)[] = ['tool-result', 'chunks', 'pause'];

/** Writes all of `bytes` to a blocking descriptor. */
function writeAll(descriptor: number, bytes: Uint8Array): void {
  for (let offset = 0; offset < bytes.length; ) offset += writeSync(descriptor, bytes, offset);
}

/** The main thread's traffic with the host. All of it blocks, as Python's system calls do. */
export class HostPipe {
  /** Hears of a folder to mount, whatever the runner is doing. */
  onMount: ((mount: Mount) => void) | undefined;
  readonly #port: MessagePort;
  readonly #gate: StopGate;
  /** A frame that has come, and is not yet taken. */
  #next: Buffer | undefined;
  /** What the runner has yet to read of its current frame. */
  #unread: Buffer = NOTHING;
  #wasFrozen = false;
  /** Set while what the realm writes is kept, and not sent. */
  #caught: string | undefined;
  /** An unfinished line. `print` writes in pieces, and a frame for each would be slow. */
  #held = { target: 0, bytes: Buffer.alloc(MAX_HELD_BYTES), size: 0 };

  constructor(port: MessagePort, gate: StopGate) {
    this.#port = port;
    this.#gate = gate;
  }

  nextRequest(): Buffer {
    for (;;) {
      const seen = this.#gate.news;
      const frame = this.#peek();
      this.#next = undefined;
      if (!frame) this.#gate.sleep(seen, Number.POSITIVE_INFINITY);
      else if (![...IN_REQUEST, 'freeze', 'thaw'].includes(frameType(frame))) return frame;
    }
  }

  /** Makes `frame` the next thing that the runner reads. */
  feed(frame: Buffer): void {
    this.#unread = frame;
    this.#wasFrozen = false;
  }

  send(message: GuestMessage): void {
    this.#flush();
    writeAll(1, encodeFrame(message));
  }

  /** Gives what the realm writes during this work. */
  catchOutput(work: () => void): string {
    this.#caught = '';
    work();
    const caught = this.#caught;
    this.#caught = undefined;
    return caught;
  }

  /** The realm's way out, with `transfer` as the buffer that it shares. */
  callsFor(transfer: Buffer, makesImage: boolean): Omit<HostCalls, 'readMounted'> {
    return {
      read: (size) => {
        const count = this.#unread.copy(transfer, 0, 0, size);
        this.#unread = this.#unread.subarray(count);
        return count;
      },
      write: (target, size) => {
        const bytes = transfer.subarray(0, size);
        if (this.#caught !== undefined)
          this.#caught = (this.#caught + bytes).slice(0, MAX_CAUGHT_CHARS);
        else if (makesImage && target === Target.image) writeAll(IMAGE_DESCRIPTOR, bytes);
        else this.#write(target, bytes);
        return size;
      },
      wait: (timeoutMs, forInput) => this.#wait(timeoutMs, forInput === 1),
      fillRandom: (size) => randomFillSync(transfer.subarray(0, size)).length,
      now: () => performance.now(),
      isStopWanted: () => Number(this.#gate.isStopWanted),
      shield: (on) => {
        this.#gate.shield(on === 1);
        return on;
      },
    };
  }

  #peek(): Buffer | undefined {
    if (this.#next) return this.#next;
    const bytes: Uint8Array | undefined = receiveMessageOnPort(this.#port)?.message;
    this.#next = bytes && Buffer.from(bytes.buffer);
    if (!this.#next || frameType(this.#next) !== 'mount') return this.#next;

    const mount = Object(decodeFrame(this.#next).header);
    this.#next = undefined;
    this.#gate.shield(true);
    try {
      this.onMount?.(mount);
    } finally {
      this.#gate.shield(false);
    }
    return this.#peek();
  }

  /** From `freeze` until any other frame comes. */
  #isFrozen(): boolean {
    for (let frame = this.#peek(); frame; frame = this.#peek()) {
      const type = frameType(frame);
      this.#wasFrozen = type === 'freeze';
      if (type !== 'freeze' && type !== 'thaw') break;
      this.#next = undefined;
    }
    return this.#wasFrozen;
  }

  #hasInput(): boolean {
    if (this.#unread.length > 0) return true;
    const frame = this.#peek();
    if (!frame || !IN_REQUEST.includes(frameType(frame))) return false;
    this.#unread = frame;
    this.#next = undefined;
    return true;
  }

  #wait(timeoutMs: number, forInput: boolean): number {
    this.#flush();
    const deadline = timeoutMs < 0 ? Number.POSITIVE_INFINITY : performance.now() + timeoutMs;
    for (;;) {
      const seen = this.#gate.news;
      if (this.#gate.isStopWanted) return -1;
      if (this.#isFrozen()) {
        this.#gate.sleep(seen, Number.POSITIVE_INFINITY);
        continue;
      }
      if (forInput && this.#hasInput()) return 1;
      const leftMs = deadline - performance.now();
      if (!(leftMs > 0)) return 0;
      this.#gate.sleep(seen, leftMs);
    }
  }

  #write(target: number, bytes: Buffer): void {
    const held = this.#held;
    if (target !== held.target || held.size + bytes.length > MAX_HELD_BYTES) this.#flush();

    if (target === Target.channel) writeAll(1, bytes);
    else if (bytes.length > MAX_HELD_BYTES) sendOutput(target, bytes);
    else {
      held.target = target;
      held.size += bytes.copy(held.bytes, held.size);
      if (bytes.includes(NEWLINE)) this.#flush();
    }
  }

  #flush(): void {
    const held = this.#held;
    if (held.size > 0) sendOutput(held.target, held.bytes.subarray(0, held.size));
    held.size = 0;
  }
}

function sendOutput(target: number, bytes: Buffer): void {
  const stream = target === Target.stdout ? 'stdout' : 'stderr';
  const message: GuestMessage = { type: 'output', stream };
  writeAll(1, encodeFrame(message, bytes));
}
