/** How a command ends. */
import { constants } from 'node:os';
import { CodewrightError } from '../core/errors.js';

/** The command's exit statuses. */
export const Exit = { done: 0, failed: 1, usage: 2, paused: 3 } as const;

/** The exit status for code that failed with a status of its own. */
export function failedWith(status: number): number {
  // A status keeps only its low byte, which must not make a failure look like success.
  return status & 0xff || Exit.failed;
}

/** The command line asked for something that cannot be done. */
export class UsageError extends CodewrightError {
  constructor(message: string, options?: ErrorOptions) {
    super('invalid-option', message, options);
  }
}

/** The user pressed Ctrl-C, or the process was told to end. */
export class Interrupted extends Error {
  readonly signal: 'SIGINT' | 'SIGTERM';
  readonly exitCode: number;

  constructor(signal: Interrupted['signal']) {
    super(`stopped by ${signal}`);
    this.signal = signal;
    this.exitCode = 128 + constants.signals[signal];
  }
}

/** Runs `work` with a signal that Ctrl-C aborts. A second Ctrl-C ends the process at once. */
export async function interruptible<Result>(
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = new AbortController();
  const stop = (name: Interrupted['signal']) => controller.abort(new Interrupted(name));
  process.once('SIGINT', stop).once('SIGTERM', stop);

  try {
    return await work(controller.signal);
  } finally {
    process.off('SIGINT', stop).off('SIGTERM', stop);
  }
}
