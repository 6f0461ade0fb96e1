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

/** Something that a cell has shown, by `display`, a library's `show` or its last expression. */
export interface Display {
  /** A picture or a page, by its name in the working folder. */
  file?: string;
  /** Forms of what was printed, by media type, such as a table's `text/html`. They are untrusted. */
  data: Record<string, string>;
  /** Its place in `stdout`. From here to `end` is its plain text, if that was printed. */
  start: number;
  end: number;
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
  /** The pictures, pages and tables that it showed, in order, if there are any. */
  displays?: Display[];
  /** Set when `final_answer` was called. The status is then `ok`. */
  answer?: { value: unknown };
  /** Set for every status but `ok`. */
  error?: { name: string; message: string; traceback: string };
  /** The files that this cell made or changed. */
  files: FileInfo[];
  /** The names of those that it deleted or moved away, if there are any. */
  removed?: string[];
  /** Files that it wrote and that are not among its `files`, such as those in `/tmp`, and why. */
  leftOut?: Dropped[];
  /** 0 if ok, `sys.exit`'s own code, 124 on a timeout, and otherwise 1. */
  exitCode: number;
  /** With its waits for tools. */
  durationMs: number;
  /** With the option `profile`, for Python that was not stopped. */
  profile?: {
    /** The dearest first. A line's time has that of all that it calls outside the cell. */
    lines: { line: number; timeMs: number }[];
    /** The most that the kernel's Python held during the cell, with earlier cells' variables. */
    peakMemoryMb: number;
  };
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
