/** One runner that is started ahead of need, so that a kernel opens at once. */
import { whenAborted } from '../core/timing.js';
import type { Link } from '../kernel/backend.js';

/** How long a spare waits to be used. */
export const SPARE_IDLE_MS = 60_000;

/** How a backend makes its spares. */
export interface SpareOptions {
  launch(): Link;
  /** How long a kernel that was just opened has the processor, before the next spare is begun. */
  delayMs: number;
  /** Skips that wait when kernels are asked for so quickly that they would never find a spare. */
  keepsPace?: boolean;
  /** Warms a spare up, and says whether it got through that. If not, it has ended. */
  prepare?(link: Link): Promise<boolean>;
}

/**
 * Keeps a spare once a first runner has ended or a second is asked for, so a program with one kernel
 * pays for none.
 */
export class Spare {
  readonly #options: SpareOptions;
  #spare: { link: Link; isReady: Promise<boolean> | boolean } | undefined;
  /** Starts the spare, or ends the one that there is. */
  #timer: NodeJS.Timeout | undefined;
  #givenAt: number | undefined;
  #isClosed = false;

  constructor(options: SpareOptions) {
    this.#options = options;
  }

  /** The spare, if there is one. It is then the caller's alone. */
  async take(signal?: AbortSignal): Promise<Link | undefined> {
    const spare = this.#release();
    if (!spare) return undefined;
    spare.link.hold(true);
    const listener = whenAborted(signal, spare.link.kill);
    const isReady = await spare.isReady;
    listener.cancel();
    signal?.throwIfAborted();
    return isReady ? spare.link : undefined;
  }

  /** Hears of each runner that a kernel is given. */
  follow(link: Link): void {
    const before = this.#givenAt;
    this.#givenAt = performance.now();
    const { delayMs, keepsPace } = this.#options;
    if (before && keepsPace && this.#givenAt - before < delayMs) this.#start();
    else if (before) this.#startSoon();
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
    this.#timer ??= setTimeout(() => this.#start(), this.#options.delayMs).unref();
  }

  #start(): void {
    if (this.#isClosed || this.#spare) return;
    this.#release();
    let link: Link;
    try {
      link = this.#options.launch();
    } catch {
      // The next kernel starts its own runner, and is told why if that fails too.
      return;
    }
    link.hold(false);
    this.#spare = { link, isReady: this.#options.prepare?.(link) ?? true };
    this.#timer = setTimeout(() => this.#release()?.link.kill(), SPARE_IDLE_MS).unref();
    void link.ended.then(() => this.#spare?.link === link && this.#release());
  }
}
