import { CodewrightError } from '../core/errors.js';
import type { ProgressListener } from '../core/progress.js';
import { type SandboxOptions, settingsOf } from '../sandbox/options.js';
import { createSandbox, isSandbox, type Sandbox } from '../sandbox/sandbox.js';

/** A sandbox to share, a function that gives one, or the options for one of its own. */
export type SandboxOption = Sandbox | (() => Promise<Sandbox>) | SandboxOptions;

/** Gives the sandbox that an option stands for. One of its own is made when it is first needed. */
export class SandboxSource {
  readonly #given: SandboxOption;
  readonly #onProgress: ProgressListener | undefined;
  readonly #closing = new AbortController();
  #own: Promise<Sandbox> | undefined;

  constructor(given: SandboxOption = {}, onProgress?: ProgressListener) {
    if (typeof given !== 'function' && !isSandbox(given)) settingsOf(given);
    this.#given = given;
    this.#onProgress = onProgress;
  }

  async get(): Promise<Sandbox> {
    const given = this.#given;
    const { signal } = this.#closing;
    signal.throwIfAborted();
    if (typeof given === 'function') return given();
    if (isSandbox(given)) return given;

    this.#own ??= createSandbox({ onProgress: this.#onProgress, signal, ...given }).catch(
      (error: unknown) => {
        this.#own = undefined;
        throw error;
      },
    );
    return this.#own;
  }

  async close(): Promise<void> {
    this.#closing.abort(new CodewrightError('closed', 'This is closed. Make another.'));
    await (await this.#own?.catch(() => undefined))?.close();
  }
}
