/** A file in a kernel's working folder. */
export interface FileInfo {
  /** Relative to the working folder, with `/` between folders. */
  name: string;
  size: number;
  mediaType: string;
}

/** A variable that could not be saved or loaded. For a file, `name` is its path. */
export interface Dropped {
  name: string;
  reason: string;
}

/** What a cell did. The code's own failures are reported here, never thrown. */
export interface CellResult {
  /** `error` is an exception in the code. With any of those after it, the cell was stopped. */
  status: 'ok' | 'error' | 'timeout' | 'out-of-memory' | 'crashed' | 'aborted';
  /** What became of the variables. `restored` means as they were before this cell. */
  state: 'kept' | 'restored' | 'lost';
  /** The variables that did not come back, if the others were loaded from a snapshot. */
  dropped: Dropped[];
  /** At most 1 MiB: past that, its head and tail. */
  stdout: string;
  /** Likewise. */
  stderr: string;
  /** Whether either of those was cut. */
  truncated: boolean;
  /** The `repr` of a last expression, unless that is `None`. */
  value?: string;
  /** Set when `final_answer` was called. The status is then `ok`. */
  answer?: { value: unknown };
  /** Set for every status but `ok`. */
  error?: { name: string; message: string; traceback: string };
  /** The files that this cell made or changed. */
  files: FileInfo[];
  /** The names of those that it deleted or moved away, if there are any. */
  removed?: string[];
  /** 0 if ok, `sys.exit`'s own code, 124 on a timeout, and otherwise 1. */
  exitCode: number;
  /** With its waits for tools. */
  durationMs: number;
}

/** An error that the host reports for a cell, shaped like Python's own. */
export function hostError(name: string, message: string): NonNullable<CellResult['error']> {
  return { name, message, traceback: `${name}: ${message}\n` };
}

/** The result of a cell that was never started. */
export function notRun(status: 'error' | 'aborted', name: string, message: string): CellResult {
  return {
    status,
    state: 'kept',
    dropped: [],
    stdout: '',
    stderr: '',
    truncated: false,
    error: hostError(name, message),
    files: [],
    exitCode: 1,
    durationMs: 0,
  };
}
