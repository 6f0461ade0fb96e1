import { isDeepStrictEqual } from 'node:util';
import { CodewrightError } from '../core/errors.js';
import { type SandboxOptions, settingsOf } from '../sandbox/options.js';
import { createSandbox, type Sandbox } from '../sandbox/sandbox.js';

interface Slot {
  settings: object;
  sandbox?: Promise<Sandbox>;
}

/** A team's sandboxes: one for each set of settings, made when it is first needed. */
export class SandboxPool {
  readonly #slots: Slot[] = [];
  readonly #closing = new AbortController();

  /** Checks the options now, and gives the function that gets their sandbox. */
  reserve(options: SandboxOptions): () => Promise<Sandbox> {
    const { onProgress, signal, ...settings } = settingsOf(options);
    const same = this.#slots.find((each) => isDeepStrictEqual(each.settings, settings));
    const slot: Slot = same ?? { settings };
    if (!same) this.#slots.push(slot);

    return async () => {
      const closing = this.#closing.signal;
      closing.throwIfAborted();
      slot.sandbox ??= createSandbox({
        ...options,
        signal: signal ? AbortSignal.any([signal, closing]) : closing,
      }).catch((error: unknown) => {
        slot.sandbox = undefined;
        throw error;
      });
      return slot.sandbox;
    };
  }

  /** Gives up on those that are starting, and closes the rest. */
  async close(): Promise<void> {
    this.#closing.abort(new CodewrightError('closed', 'This team is closed. Open another.'));
    const opened = await Promise.all(this.#slots.map(({ sandbox }) => sandbox?.catch(() => {})));
    await Promise.all(opened.map((sandbox) => sandbox?.close()));
  }
}
