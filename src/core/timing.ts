/** Timers, time limits and abort signals. */

/** Node fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Like `setTimeout`, but a delay too long for it, such as `Infinity`, never fires. */
export function after(delayMs: number, action: () => void): { cancel(): void } {
  const timer = delayMs > MAX_TIMER_MS ? undefined : setTimeout(action, delayMs);
  return { cancel: () => clearTimeout(timer) };
}

/** Calls `action` when `signal` aborts, or now if it already has. */
export function whenAborted(
  signal: AbortSignal | undefined,
  action: () => void,
): { cancel(): void } {
  if (signal?.aborted) action();
  else signal?.addEventListener('abort', action, { once: true });
  return { cancel: () => signal?.removeEventListener('abort', action) };
}

/** Settles as `work` does, or rejects with the signal's reason. The work itself is not stopped. */
export function abortable<Result>(
  work: Promise<Result>,
  signal: AbortSignal | undefined,
): Promise<Result> {
  return new Promise((resolve, reject) => {
    const listener = whenAborted(signal, () => reject(signal?.reason));
    work.then(resolve, reject).finally(listener.cancel);
  });
}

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

/** A time limit that can stand still, as a cell's does while it only waits for tools. It starts paused. */
export class Countdown {
  readonly #onExpiry: () => void;
  #leftMs: number;
  #runningSince: number | undefined;
  /** Left set through a pause, since a cell may pause thousands of times a second. */
  #timer: { cancel(): void } | undefined;
  #finished = false;

  constructor(limitMs: number, onExpiry: () => void) {
    this.#leftMs = limitMs;
    this.#onExpiry = onExpiry;
  }

  resume(): void {
    if (this.#runningSince !== undefined || this.#finished) return;
    if (this.#leftMs <= 0) {
      this.#onExpiry();
      return;
    }
    this.#runningSince = performance.now();
    this.#timer ??= after(this.#leftMs, () => this.#check());
  }

  pause(): void {
    if (this.#runningSince === undefined) return;
    this.#leftMs -= performance.now() - this.#runningSince;
    this.#runningSince = undefined;
  }

  /** Like `pause`, for a long wait. It leaves no timer to keep Node from exiting. */
  suspend(): void {
    this.pause();
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  finish(): void {
    this.#timer?.cancel();
    this.#finished = true;
  }

  #check(): void {
    this.#timer = undefined;
    if (this.#runningSince === undefined) return;
    this.pause();
    this.resume();
  }
}
