import { messageOf } from '../core/errors.js';
import { abortable, after } from '../core/timing.js';
import type { Resource } from './phase.js';

interface Entry {
  value: Promise<unknown>;
  /** Unset once `open` has ended: what is open is closed in its turn, and not by its signal. */
  opening?: { stop: AbortController; waiters: number };
}

/** How long an `open` that was given up on gets to end, before what it needs is closed under it. */
const ABANDON_MS = 3000;

/** The open resources of one workflow, in one run. */
export class ResourcePool {
  readonly #resources: ReadonlyMap<string, Resource>;
  readonly #input: () => unknown;
  /** Each after those that it needs. */
  readonly #entries = new Map<string, Entry>();
  readonly #abandoned: Promise<unknown>[] = [];
  #lastRelease: Promise<unknown> = Promise.resolve();

  constructor(resources: ReadonlyMap<string, Resource>, input: () => unknown) {
    this.#resources = resources;
    this.#input = input;
  }

  /** Opens those that are not open. One that fails to, or that nobody waits for, is tried again by the next who asks. */
  async get(names: readonly string[], signal: AbortSignal): Promise<Record<string, unknown>> {
    signal.throwIfAborted();
    const opening = names.map(async (name) => [name, await this.#get(name, signal)] as const);
    return Object.fromEntries(await Promise.all(opening));
  }

  /** Closes these, or all, each before those that it needs. Gives the first error. */
  release(names?: readonly string[]): Promise<string | undefined> {
    const chosen = [...this.#entries].filter(([name]) => names?.includes(name) ?? true).reverse();
    const opened = chosen.filter(([, { opening }]) => !opening);
    for (const [name, entry] of chosen) this.#drop(name, entry);

    // An earlier release may still be closing something that needs one of these.
    const released = this.#lastRelease.then(() => this.#closeAll(opened));
    this.#lastRelease = released;
    return released;
  }

  async #closeAll(opened: [string, Entry][]): Promise<string | undefined> {
    if (this.#abandoned.length > 0) {
      await new Promise<void>((resolve) => {
        const deadline = after(ABANDON_MS, resolve);
        void Promise.all(this.#abandoned.splice(0)).then(deadline.cancel).then(resolve);
      });
    }

    let failure: string | undefined;
    for (const [name, { value }] of opened) {
      try {
        await this.#close(name, await value);
      } catch (error) {
        failure ??= `The resource "${name}" could not be closed: ${messageOf(error)}`;
      }
    }
    return failure;
  }

  async #get(name: string, signal: AbortSignal): Promise<unknown> {
    const entry = this.#entries.get(name) ?? this.#open(name);
    if (entry.opening) entry.opening.waiters += 1;
    return abortable(entry.value, signal).finally(() => {
      if (entry.opening && --entry.opening.waiters === 0) this.#drop(name, entry);
    });
  }

  #open(name: string): Entry {
    const resource = this.#resources.get(name);
    const stop = new AbortController();
    const open = async (resources: Record<string, unknown>) => {
      try {
        return await resource?.open({ input: this.#input(), resources, signal: stop.signal });
      } catch (cause) {
        const message = `The resource "${name}" could not be opened: ${messageOf(cause)}`;
        throw new Error(message, { cause });
      }
    };
    const entry: Entry = {
      value: this.get(resource?.uses ?? [], stop.signal).then(open),
      opening: { stop, waiters: 0 },
    };
    this.#entries.set(name, entry);
    entry.value.then(
      () => delete entry.opening,
      () => this.#drop(name, entry),
    );
    return entry;
  }

  /** One that is still opening is told to stop, and is closed if it opens all the same. */
  #drop(name: string, entry: Entry): void {
    if (this.#entries.get(name) !== entry) return;
    this.#entries.delete(name);
    if (!entry.opening) return;
    entry.opening.stop.abort(new Error('it is no longer needed'));
    this.#abandoned.push(entry.value.then((late) => this.#close(name, late)).catch(() => {}));
  }

  #close(name: string, value: unknown): unknown {
    const resource = this.#resources.get(name);
    return resource?.close ? resource.close(value) : Object(value).close?.();
  }
}
