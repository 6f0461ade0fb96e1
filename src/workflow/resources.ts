import { messageOf } from '../core/errors.js';
import { abortable, after } from '../core/timing.js';
import { callIfThere } from '../core/unknown-values.js';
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
  /** What is being closed, or was given up on while it opened. Each gives any error. */
  readonly #endings = new Map<Promise<string | undefined>, string>();

  constructor(resources: ReadonlyMap<string, Resource>, input: () => unknown) {
    this.#resources = resources;
    this.#input = input;
  }

  /**
   * Opens those that are not open. One that fails to, or that nobody waits for, is tried again by
   * the next who asks.
   */
  async get(names: readonly string[], signal: AbortSignal): Promise<Record<string, unknown>> {
    signal.throwIfAborted();
    const opening = names.map(async (name) => [name, await this.#get(name, signal)] as const);
    return Object.fromEntries(await Promise.all(opening));
  }

  /** Closes these, or all, each before those that it needs. Gives the first error. */
  async release(names?: readonly string[]): Promise<string | undefined> {
    const isChosen = (name: string) => names?.includes(name) ?? true;
    let previous: Promise<unknown> | undefined;
    for (const [name, entry] of [...this.#entries].filter(([each]) => isChosen(each)).reverse()) {
      this.#drop(name, entry);
      if (entry.opening) continue;
      const dependents = this.#endingsOf((other) =>
        this.#resources.get(other)?.uses?.includes(name),
      );
      const ready = Promise.all([previous, ...dependents]);
      previous = this.#track(
        name,
        ready.then(async () => this.#close(name, await entry.value)),
      );
    }
    return (await Promise.all(this.#endingsOf(isChosen))).find(Boolean);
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
    const closed = entry.value.then(
      (late) => this.#close(name, late),
      () => undefined,
    );
    const ended = new Promise<undefined>((resolve) => {
      const deadline = after(ABANDON_MS, () => resolve(undefined));
      void closed.then(() => resolve(undefined));
      entry.value.then(deadline.cancel, deadline.cancel);
    });
    this.#track(name, ended);
  }

  #track(name: string, ending: Promise<string | undefined>): Promise<unknown> {
    this.#endings.set(ending, name);
    return ending.finally(() => this.#endings.delete(ending));
  }

  #endingsOf(isWanted: (name: string) => unknown): Promise<string | undefined>[] {
    return [...this.#endings].filter(([, name]) => isWanted(name)).map(([ending]) => ending);
  }

  /** Gives any error. */
  async #close(name: string, value: unknown): Promise<string | undefined> {
    const resource = this.#resources.get(name);
    try {
      await (resource?.close ? resource.close(value) : callIfThere(value, 'close'));
      return undefined;
    } catch (error) {
      return `The resource "${name}" could not be closed: ${messageOf(error)}`;
    }
  }
}
