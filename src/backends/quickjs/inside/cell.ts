/** The life of one cell: it is over when it fails, or when nothing that it started is left. */
import { clip } from '../../../core/text.js';
import type { CellResult } from '../../../kernel/cell-result.js';
import { dropTimers, msUntilTimer } from './clock.js';
import { inspect } from './console.js';
import { rememberCell, tracebackOf } from './errors.js';
import { dropRequests, hasRequests } from './requests.js';

const MAX_ERROR_CHARS = 64 * 1024;
const MAX_VALUE_CHARS = 1024 * 1024;

/** Where a cell stands, once it has nothing to run. */
export type Progress =
  { outcome: Pick<CellResult, 'value' | 'error'> } | { wakeInMs: number | undefined };

/** One cell's state. */
export class Cell {
  #failure: { thrown: unknown } | undefined;
  #last: { value: unknown } | undefined;

  constructor(number: number, source: string) {
    rememberCell(number, source);
    dropTimers();
    dropRequests();
  }

  /** The cell's own statements have run. A promise as its value stands for what it comes to. */
  end(value: unknown): void {
    this.#last = { value };
    if (!(value instanceof Promise)) return;
    value.then(
      (settled) => this.end(settled),
      (thrown) => this.fail(thrown),
    );
  }

  fail(thrown: unknown): void {
    this.#failure ??= { thrown };
  }

  /** `unhandled` holds the reasons of rejected promises that nothing has caught so far. */
  progress(unhandled: unknown[]): Progress {
    const wakeInMs = msUntilTimer();
    // Code that awaits several calls in turn may yet catch the failure of a later one.
    if (unhandled.length > 0 && !hasRequests()) this.fail(unhandled[0]);
    if (this.#failure) return { outcome: { error: describe(this.#failure.thrown) } };
    if (!this.#last || hasRequests() || wakeInMs !== undefined) return { wakeInMs };

    const { value } = this.#last;
    try {
      const shown = value === undefined ? undefined : clip(inspect(value), MAX_VALUE_CHARS);
      return { outcome: { value: shown } };
    } catch (thrown) {
      return { outcome: { error: describe(thrown) } };
    }
  }
}

function describe(thrown: unknown): CellResult['error'] {
  try {
    if (thrown instanceof Error) return failure(thrown.name, thrown.message, tracebackOf(thrown));
    const message = typeof thrown === 'string' ? thrown : inspect(thrown);
    return failure('Error', message, `Uncaught ${message}`);
  } catch {
    return describe('a value that cannot be shown');
  }
}

function failure(name: unknown, message: unknown, traceback: string): CellResult['error'] {
  return {
    name: clip(String(name), 200),
    message: clip(String(message), MAX_ERROR_CHARS),
    traceback: `${clip(traceback, MAX_ERROR_CHARS)}\n`,
  };
}
