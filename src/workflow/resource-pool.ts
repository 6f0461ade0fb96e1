import { messageOf } from '../core/errors.js';
import type { Resource } from './phase.js';

/** The open resources of one workflow, in one run. */
export class ResourcePool {
  readonly #resources: ReadonlyMap<string, Resource>;
  readonly #input: unknown;
  /** Each after those that it needs. */
  readonly #open = new Map<
    string,
    { value: Promise<unknown>; opening: { stop?: AbortController } }
  >();

  constructor(resources: ReadonlyMap<string, Resource>, input: unknown) {
    this.#resources = resources;
    this.#input = input;
  }

  /** Opens those that are not open. One that fails to is tried again by the next who asks. */
  async get(names: readonly string[]): Promise<Record<string, unknown>> {
    const opening = names.map((name) => this.#get(name).then((value) => [name, value] as const));
    return Object.fromEntries(await Promise.all(opening));
  }

  /** Closes these, or all, each before those that it needs. Gives the first error. */
  async release(names?: readonly string[]): Promise<string | undefined> {
    const chosen = [...this.#open].filter(([name]) => names?.includes(name) ?? true).reverse();
    for (const [name, { opening }] of chosen) {
      this.#open.delete(name);
      opening.stop?.abort(new Error('it is no longer needed'));
    }

    let failure: string | undefined;
    for (const [name, { value }] of chosen) {
      try {
        await value.then(
          (opened) => this.#close(name, opened),
          () => {},
        );
      } catch (error) {
        failure ??= `The resource "${name}" could not be closed: ${messageOf(error)}`;
      }
    }
    return failure;
  }

  #get(name: string): Promise<unknown> {
    const known = this.#open.get(name);
    if (known) return known.value;

    const resource = this.#resources.get(name);
    const stop = new AbortController();
    // One that is open is closed in its turn, and not by its signal.
    const opening: { stop?: AbortController } = { stop };
    const open = async (resources: Record<string, unknown>) => {
      try {
        return await resource?.open({ input: this.#input, resources, signal: stop.signal });
      } catch (cause) {
        throw new Error(`The resource "${name}" could not be opened: ${messageOf(cause)}`, {
          cause,
        });
      } finally {
        opening.stop = undefined;
      }
    };
    const value = this.get(resource?.uses ?? []).then(open);
    this.#open.set(name, { value, opening });
    value.catch(() => this.#open.get(name)?.value === value && this.#open.delete(name));
    return value;
  }

  #close(name: string, value: unknown): unknown {
    const resource = this.#resources.get(name);
    return resource?.close ? resource.close(value) : Object(value).close?.();
  }
}
