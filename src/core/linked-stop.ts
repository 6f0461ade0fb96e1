import { whenAborted } from './timing.js';

/**
 * Stops one piece of work: when told to, or with the reason of any signal that it follows. Unlike
 * `AbortSignal.any`, it leaves nothing on a long-lived signal once it has been unlinked.
 */
export class LinkedStop extends AbortController {
  readonly #watchers: { cancel(): void }[];

  constructor(...followed: (AbortSignal | undefined)[]) {
    super();
    this.#watchers = followed.map((signal) =>
      whenAborted(signal, () => this.abort(signal?.reason)),
    );
  }

  unlink(): void {
    for (const watcher of this.#watchers) watcher.cancel();
  }
}
