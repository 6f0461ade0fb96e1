/** One worker that is started ahead of need, so that a kernel opens at once. */
import { whenAborted } from '../../core/timing.js';
import type { Link } from '../../kernel/backend.js';
import { encodeFrame, FrameSplitter, frameType } from '../../kernel/frames.js';
import type { HostMessage } from '../../kernel/protocol.js';

/** How long a spare waits to be used. */
export const SPARE_IDLE_MS = 60_000;
// The kernel that was just opened has the processor first, and a sandbox that closes starts none.
const START_DELAY_MS = 100;

// V8 compiles each of Python's functions at its first call. The reset leaves only that behind.
const REHEARSAL: HostMessage[] = [
  { type: 'configure', tools: [], policy: {}, timeZone: 'UTC', ownsFolder: true },
  { type: 'run', language: 'python', code: 'total = sum([1, 1])\ntotal + 1', number: 1 },
  { type: 'reset' },
];

/**
 * Keeps a spare once a first worker has ended or a second is asked for, so a program with one kernel
 * pays for none.
 */
export class SpareWorker {
  readonly #spawn: () => Link;
  #spare: { link: Link; isReady: Promise<boolean> } | undefined;
  /** Starts the spare, or ends the one that there is. */
  #timer: NodeJS.Timeout | undefined;
  #hasGiven = false;
  #isClosed = false;

  constructor(spawn: () => Link) {
    this.#spawn = spawn;
  }

  /** The spare, if there is one. It is then the caller's alone. */
  async take(signal: AbortSignal): Promise<Link | undefined> {
    const spare = this.#release();
    if (!spare) return undefined;
    spare.link.hold(true);
    const listener = whenAborted(signal, spare.link.kill);
    const isReady = await spare.isReady;
    listener.cancel();
    signal.throwIfAborted();
    return isReady ? spare.link : undefined;
  }

  /** Hears of each worker that a kernel is given. */
  follow(link: Link): void {
    if (this.#hasGiven) this.#startSoon();
    this.#hasGiven = true;
    void link.ended.then(() => this.#startSoon());
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    const link = this.#release()?.link;
    link?.hold(true);
    link?.kill();
    await link?.ended;
  }

  #release() {
    const spare = this.#spare;
    clearTimeout(this.#timer);
    this.#spare = this.#timer = undefined;
    return spare;
  }

  #startSoon(): void {
    if (this.#isClosed) return;
    this.#timer ??= setTimeout(() => this.#start(), START_DELAY_MS).unref();
  }

  #start(): void {
    this.#timer = undefined;
    let link: Link;
    try {
      link = this.#spawn();
    } catch {
      // The next kernel starts its own worker, and is told why if that fails too.
      return;
    }
    link.hold(false);
    this.#spare = { link, isReady: rehearse(link) };
    this.#timer = setTimeout(() => this.#release()?.link.kill(), SPARE_IDLE_MS).unref();
    void link.ended.then(() => this.#spare?.link === link && this.#release());
  }
}

/** Whether the worker got through it. If not, it has ended. */
function rehearse(link: Link): Promise<boolean> {
  const frames = new FrameSplitter();
  return new Promise((resolve) => {
    const hear = (chunk: Buffer) => {
      frames.push(chunk);
      for (let frame = frames.next(); frame; frame = frames.next()) {
        if (frameType(frame) !== 'done') continue;
        link.output.off('data', hear);
        resolve(true);
      }
    };
    link.output.on('data', hear);
    void link.ended.then(() => resolve(false));
    for (const message of REHEARSAL) link.input.write(encodeFrame(message));
  });
}
