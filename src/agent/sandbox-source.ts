import { type SandboxOptions, settingsOf } from '../backends/options.js';
import { createSandbox, isSandbox, type Sandbox } from '../backends/sandbox.js';
import { CodewrightError } from '../core/errors.js';
import type { ProgressListener } from '../core/progress.js';

/** A sandbox to share, a function that gives one, or the options for one of its own. */
export type SandboxOption = Sandbox | (() => Promise<Sandbox>) | SandboxOptions;

/** Gives the sandbox that an option stands for. One of its own is made when it is first needed. */
export class SandboxSource {
  readonly #given: SandboxOption;
  readonly #onProgress: ProgressListener | undefined;
  readonly #closing = new AbortController();
  readonly #complete: (options: SandboxOptions) => Promise<SandboxOptions>;
  #own: Promise<Sandbox> | undefined;

  /** `complete` adds to the options of one of its own. */
  constructor(
    given: SandboxOption = {},
    onProgress?: ProgressListener,
    complete = async (options: SandboxOptions) => options,
  ) {
    if (typeof given !== 'function' && !isSandbox(given)) settingsOf(given);
    this.#given = given;
    this.#onProgress = onProgress;
    this.#complete = complete;
  }

  async get(): Promise<Sandbox> {
    const given = this.#given;
    const closing = this.#closing.signal;
    closing.throwIfAborted();
    if (typeof given === 'function') return given();
    if (isSandbox(given)) return given;
    if (this.#own) return this.#own;

    const { onProgress = this.#onProgress, signal: asked } = given;
    const signal = asked ? AbortSignal.any([asked, closing]) : closing;
    this.#own = this.#complete({ ...given, onProgress, signal })
      .then(createSandbox)
      .catch((error: unknown) => {
        this.#own = undefined;
        throw error;
      });
    return this.#own;
  }

  /** Gives up on one of its own that is starting, or closes it. */
  async close(
    reason = new CodewrightError('closed', 'This is closed. Make another.'),
  ): Promise<void> {
    this.#closing.abort(reason);
    await (await this.#own?.catch(() => undefined))?.close();
  }
}
