/** Kernels by key, bounded in number and in idle time. */
import { EventEmitter, once } from 'node:events';
import { CodewrightError } from '../../core/errors.js';
import { abortable, MAX_TIMER_MS } from '../../core/timing.js';
import type { Kernel } from '../../kernel/kernel.js';

/** What is kept with a kernel, and is forgotten with it. */
export interface Notes {
  /** What a history must hold in order to go on with this kernel. */
  token?: string | undefined;
  /** For the tools of the cell that is running. */
  context?: unknown;
  /** Whether a model has run code in it. */
  hasRun?: boolean;
  /** What a named conversation's results carry. Unlike `token`, it opens no kernel to its holder. */
  mark?: string | undefined;
  /** What the program has written to a named conversation since its model's last cell. */
  uploads?: Map<string, Uint8Array | string> | undefined;
}

interface Place {
  key: string;
  notes: Notes;
  kernel?: Kernel | undefined;
  /** The uses that are under way or waiting. */
  uses: number;
  last: Promise<unknown>;
  timer?: NodeJS.Timeout;
}

interface PoolOptions {
  maxKernels: number;
  idleMs: number;
  open(notes: Notes, signal: AbortSignal): Promise<Kernel>;
}

/** Opens a kernel when its key is first used. To make room it closes the longest unused, or waits. */
export class KernelPool {
  readonly #options: PoolOptions;
  /** The least recently used is first. */
  readonly #places = new Map<string, Place>();
  readonly #ending = new Set<Promise<void>>();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #closing = new AbortController();
  /** With those that are opening or closing. */
  #kernelCount = 0;
  #pinned: string | undefined;

  constructor(options: PoolOptions) {
    this.#options = options;
  }

  /** The key whose notes have this token. */
  find(token: string): string | undefined {
    return [...this.#places.values()].find(({ notes }) => notes.token === token)?.key;
  }

  /** A key's notes. The key must then be used, as only a use starts its idle time. */
  notesOf(key: string): Notes {
    return this.#placeOf(key).notes;
  }

  /** Keeps this key's kernel open whatever the limits, in place of the last that was pinned. */
  pin(key: string): void {
    const before = this.#pinned === undefined ? undefined : this.#places.get(this.#pinned);
    this.#pinned = key;
    if (before?.uses === 0) this.#rest(before);
  }

  /**
   * Does work with a key's kernel, after all earlier work with it. `signal` ends only the wait. If
   * `isStale` says so by then, another kernel takes its place, with the same notes.
   */
  async use<Result>(
    key: string,
    work: (kernel: Kernel, notes: Notes) => Promise<Result>,
    signal?: AbortSignal,
    isStale?: (notes: Notes) => boolean,
  ): Promise<Result> {
    this.#closing.signal.throwIfAborted();
    const place = this.#placeOf(key);
    place.uses += 1;
    clearTimeout(place.timer);

    const turn = abortable(place.last, signal).then(async () => {
      if (isStale?.(place.notes)) await this.#discardKernel(place);
      place.kernel ??= await this.#open(place, signal);
      return work(place.kernel, place.notes);
    });
    place.last = Promise.allSettled([place.last, turn]).then(() => {});
    try {
      return await turn;
    } finally {
      place.uses -= 1;
      if (place.uses === 0) this.#rest(place);
    }
  }

  /** Closes a key's kernel, and stops any work with it. The next use of the key opens another. */
  async end(key: string): Promise<void> {
    const place = this.#places.get(key);
    if (!place) return;
    this.#places.delete(key);
    clearTimeout(place.timer);

    // One that is still opening is closed by `#open`, within `last`.
    const closed = place.kernel?.close().finally(() => this.#free());
    const ending = Promise.allSettled([closed, place.last]).then(() => {
      this.#ending.delete(ending);
    });
    this.#ending.add(ending);
    this.#changes.emit('change');
    await ending;
  }

  async close(): Promise<void> {
    this.#closing.abort(new CodewrightError('closed', 'This code tool is closed. Make another.'));
    for (const key of [...this.#places.keys()]) void this.end(key);
    await Promise.all(this.#ending);
  }

  #placeOf(key: string): Place {
    const place = this.#places.get(key) ?? { key, notes: {}, uses: 0, last: Promise.resolve() };
    this.#places.set(key, place);
    return place;
  }

  async #open(place: Place, given: AbortSignal | undefined): Promise<Kernel> {
    const { maxKernels, open } = this.#options;
    const signal = given ?? this.#closing.signal;

    this.#checkIsWanted(place);
    while (this.#kernelCount >= maxKernels) {
      const unused = [...this.#places.values()].find(
        ({ key, kernel, uses }) => kernel && uses === 0 && key !== this.#pinned,
      );
      await abortable<unknown>(
        unused ? this.end(unused.key) : once(this.#changes, 'change'),
        given,
      );
      this.#checkIsWanted(place);
    }

    this.#kernelCount += 1;
    let kernel: Kernel | undefined;
    try {
      kernel = await open(place.notes, signal);
      this.#checkIsWanted(place);
      return kernel;
    } catch (error) {
      await kernel?.close();
      this.#free();
      throw error;
    }
  }

  async #discardKernel(place: Place): Promise<void> {
    // Otherwise `end` has closed it.
    this.#checkIsWanted(place);
    const { kernel } = place;
    place.kernel = undefined;
    place.notes.hasRun = false;
    place.notes.mark = undefined;
    await kernel?.close().finally(() => this.#free());
  }

  #checkIsWanted(place: Place): void {
    this.#closing.signal.throwIfAborted();
    if (this.#places.get(place.key) === place) return;
    throw new CodewrightError('closed', "This conversation's kernel was closed as it opened.");
  }

  #free(): void {
    this.#kernelCount -= 1;
    this.#changes.emit('change');
  }

  /** Starts the idle time of a place that nobody is using. */
  #rest(place: Place): void {
    const { key } = place;
    if (this.#places.get(key) !== place) return;
    this.#places.delete(key);
    if (!place.kernel) return;
    this.#places.set(key, place);

    const { idleMs } = this.#options;
    clearTimeout(place.timer);
    if (key !== this.#pinned && idleMs <= MAX_TIMER_MS) {
      place.timer = setTimeout(() => this.end(key), idleMs).unref();
    }
    this.#changes.emit('change');
  }
}
