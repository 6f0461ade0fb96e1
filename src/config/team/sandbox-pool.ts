import { isDeepStrictEqual } from 'node:util';
import { SandboxSource } from '../../agent/sandbox-source.js';
import { type SandboxOptions, settingsOf } from '../../backends/options.js';
import type { Sandbox } from '../../backends/sandbox.js';
import { CodewrightError } from '../../core/errors.js';

/** A team's sandboxes: one for each set of settings, made when it is first needed. */
export class SandboxPool {
  readonly #slots: { settings: object; source: SandboxSource }[] = [];

  /** Checks the options now, and gives the function that gets their sandbox. */
  reserve(options: SandboxOptions): () => Promise<Sandbox> {
    const { onProgress, signal, ...settings } = settingsOf(options);
    const same = this.#slots.find((each) => isDeepStrictEqual(each.settings, settings));
    const slot = same ?? { settings, source: new SandboxSource(options) };
    if (!same) this.#slots.push(slot);
    return () => slot.source.get();
  }

  /** Gives up on those that are starting, and closes the rest. */
  async close(): Promise<void> {
    const reason = new CodewrightError('closed', 'This team is closed. Open another.');
    await Promise.all(this.#slots.map(({ source }) => source.close(reason)));
  }
}
