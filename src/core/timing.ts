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
