import { CodewrightError, messageOf } from '../core/errors.js';
import { after } from '../core/timing.js';
import type { Ending, Link } from './backend.js';
import { decodeFrame, encodeFrame, FrameSplitter, frameHead } from './frames.js';
import {
  type GuestMessage,
  type GuestMessageOf,
  guestMessage,
  type HostMessage,
} from './protocol.js';

// Requests other than cells run no user code, unless a cell has tampered with the runner.
const REQUEST_TIMEOUT_MS = 60_000;
// Time for a backend to stop a cell, before its process is killed.
const UNDO_MS = 5000;
const MAX_REASON_CHARS = 200;
// Longer than the gap between the requests of one job, and than most waits for a model.
const LULL_MS = 5;
const REST_MS = 30_000;

/** The kernel's process died, or was killed for breaking the protocol. */
export class KernelGoneError extends CodewrightError {
  readonly ending: Ending;

  constructor(ending: Ending) {
    super(
      'sandbox-failed',
      `The kernel stopped: ${ending.reason}. \`codewright doctor\` checks the set-up.`,
    );
    this.ending = ending;
  }
}

/** Returns a value to end the exchange. A throw means that the kernel broke the protocol. */
export type Listener<Result> = (message: GuestMessage, payload: Buffer) => Result | undefined;

/** The one answer to a request. */
export interface Reply {
  reply: GuestMessage;
  payload: Buffer;
}

/** The error by which a {@link Listener} refuses a message that it did not expect. */
export function untimely({ type }: GuestMessage): Error {
  return new Error(`an untimely "${type}"`);
}

/** Checked messages over a link, one exchange at a time. */
export class Connection {
  /** Settles when nothing of the kernel is left. */
  readonly closed: Promise<void>;
  /** Hears of the programs' connections, which belong to no exchange. */
  onTunnel: ((message: GuestMessageOf<'tunnel'>, payload: Buffer) => void) | undefined;
  readonly #link: Link;
  readonly #frames = new FrameSplitter();
  #exchange: { handle: Listener<void>; fail(error: Error): void } | undefined;
  /** Kills a kernel that does not end the exchange in time. */
  #deadline: { cancel(): void } | undefined;
  #idleTimer: NodeJS.Timeout | undefined;
  #killedFor: string | undefined;
  #ending: Ending | undefined;

  constructor(link: Link) {
    this.#link = link;
    link.hold(false);
    link.output.on('data', (chunk: Buffer) => {
      if (this.#killedFor) return;
      this.#frames.push(chunk);
      this.#deliver();
    });
    this.closed = link.ended.then((ending) => {
      this.#ending = this.#killedFor ? { reason: this.#killedFor, outOfMemory: false } : ending;
      this.#deliver();
    });
  }

  get isOpen(): boolean {
    return !this.#ending && !this.#killedFor;
  }

  send(message: HostMessage, ...payload: Uint8Array[]): void {
    clearTimeout(this.#idleTimer);
    this.#link.input.write(encodeFrame(message, ...payload));
  }

  /** Tells the runner of a lull, and later of a rest, unless something else is sent first. */
  noteIdle(type: 'lull' | 'rest' = 'lull'): void {
    const tell = () => {
      if (!this.isOpen) return;
      this.send({ type });
      if (type === 'lull') this.noteIdle('rest');
    };
    clearTimeout(this.#idleTimer);
    this.#idleTimer = setTimeout(tell, type === 'lull' ? LULL_MS : REST_MS).unref();
  }

  /** Like `send`, for a link to Python, with no copy made. Each part is in use until `onSent`. */
  sendParts(
    message: HostMessage,
    payload: Uint8Array[],
    onSent?: (part: Uint8Array) => void,
  ): void {
    const { input } = this.#link;
    clearTimeout(this.#idleTimer);
    input.cork();
    input.write(frameHead(message, payload));
    for (const part of payload) input.write(part, () => onSent?.(part));
    input.uncork();
  }

  /** Whether the exchange under way keeps Node from exiting. */
  hold(held: boolean): void {
    if (this.isOpen) this.#link.hold(held);
  }

  /** Hands messages to `handle` until it returns something. Rejects with {@link KernelGoneError}. */
  until<Result>(handle: Listener<Result>): Promise<Result> {
    return new Promise<Result>((resolve, reject) => {
      this.#exchange = {
        fail: reject,
        handle: (message, payload) => {
          const result = handle(message, payload);
          if (result === undefined) return;
          this.#endExchange();
          this.#link.hold(false);
          resolve(result);
        },
      };
      this.#link.hold(true);
      this.#link.output.resume();
      this.#deliver();
    });
  }

  /** Sends a request that has one reply. */
  async request(message: HostMessage, ...payload: Uint8Array[]): Promise<Reply> {
    this.send(message, ...payload);
    return this.#replyTo(message);
  }

  /**
   * Sends it now, behind others that are not yet answered, and copies nothing. Every reply must be
   * taken, in order, before any other exchange.
   */
  requestAhead(message: HostMessage, ...payload: Uint8Array[]): () => Promise<Reply> {
    this.sendParts(message, payload);
    return () => this.#replyTo(message);
  }

  #replyTo({ type }: HostMessage): Promise<Reply> {
    this.#deadline = after(REQUEST_TIMEOUT_MS, () => this.kill(`it did not answer "${type}"`));
    return this.until((reply, payload) => {
      if (['done', 'failed', 'changes'].includes(reply.type)) return { reply, payload };
      if (reply.type === 'crashed') {
        this.kill(`Python crashed between cells (${reply.reason.slice(0, MAX_REASON_CHARS)})`);
      } else if (reply.type !== 'output' && reply.type !== 'out-of-memory') throw untimely(reply);
      return undefined;
    });
  }

  /** Stops the cell, save or load under way. Its exchange then gets `undone`, or fails. */
  undo(): void {
    this.hold(true);
    this.send({ type: 'undo' });
    this.#deadline = after(UNDO_MS, () => this.kill('it could not be stopped'));
  }

  kill(reason: string): void {
    if (!this.isOpen) return;
    this.#killedFor = reason;
    clearTimeout(this.#idleTimer);
    this.#link.hold(true);
    this.#link.output.resume();
    this.#link.kill();
  }

  #endExchange(): void {
    this.#exchange = undefined;
    this.#deadline?.cancel();
  }

  #deliver(): void {
    try {
      while (this.#exchange && !this.#killedFor) {
        const frame = this.#frames.next();
        if (!frame) break;
        const { header, payload } = decodeFrame(frame);
        const message = guestMessage.safeParse(header);
        if (!message.success) throw new Error('a malformed message');
        if (message.data.type === 'tunnel' && this.onTunnel) this.onTunnel(message.data, payload);
        else this.#exchange.handle(message.data, payload);
      }
    } catch (error) {
      this.kill(`it broke the protocol (${messageOf(error).slice(0, MAX_REASON_CHARS)})`);
    }

    if (this.#ending) {
      this.#exchange?.fail(new KernelGoneError(this.#ending));
      this.#endExchange();
    } else if (!this.#exchange && this.#frames.bufferedBytes > 0 && this.isOpen) {
      // What a kernel sends unasked waits in its pipe, not in the host's memory.
      this.#link.output.pause();
    }
  }
}
