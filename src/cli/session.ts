import type { BuiltInStorage } from '../runs/storage.js';
import type { Store } from '../runs/store.js';
import { Screen } from './terminal/screen.js';

/** A store of ours, which can also complete an id and keep a run's flags. */
export interface CommandStore extends Store {
  readonly storage: BuiltInStorage;
}

/** What a command holds while it runs. The program closes it, however the command ends. */
export class Session {
  readonly screen = new Screen();
  /** The one store of the command, once it has been opened. */
  store: CommandStore | undefined;
  readonly #owned: { close(): Promise<void> }[] = [];

  /** Gives `resource` back, and closes it when the command ends. */
  own<Resource extends { close(): Promise<void> }>(resource: Resource): Resource {
    this.#owned.push(resource);
    return resource;
  }

  /** Closes the newest first. One that fails does not keep the rest open. */
  async close(): Promise<void> {
    this.screen.settle();
    const newest = this.#owned.pop();
    await newest?.close().finally(() => this.close());
  }
}
