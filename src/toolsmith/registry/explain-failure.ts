import { CodewrightError, messageOf } from '../../core/errors.js';

/** Gives a failure of the disk as one of the registry. */
export function explaining<Result>(folder: string, work: () => Result): Result {
  try {
    return work();
  } catch (cause) {
    if (cause instanceof CodewrightError) throw cause;
    const message = `The registry ${folder} cannot be used: ${messageOf(cause)}. It must be a folder that you can write to.`;
    throw new CodewrightError('registry-failed', message, { cause });
  }
}
