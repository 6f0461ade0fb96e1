/**
 * Ends a tool call early. It does what an AbortController and a listener would, but most calls
 * never look at their signal, and making one is a fair part of a quick call's cost.
 */
export class CallControl {
  readonly #controller = new AbortController();
  #reason: Error | undefined;
  readonly #rejects: ((reason: Error) => void)[] = [];

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  abort(reason: Error): void {
    this.#reason ??= reason;
    for (const reject of this.#rejects) reject(reason);
    this.#controller.abort(reason);
  }

  get isAborted(): boolean {
    return this.#reason !== undefined;
  }

  throwIfAborted(): void {
    if (this.#reason) throw this.#reason;
  }

  /** Settles as `work` does, unless the call is aborted first. */
  race<Result>(work: Result | PromiseLike<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#rejects.push(reject);
      Promise.resolve(work).then(resolve, reject);
      if (this.#reason) reject(this.#reason);
    });
  }
}
