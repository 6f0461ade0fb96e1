/** How a span ended. An `error.type` is always exported, so it must never quote anything. */
import { CodewrightError, messageOf } from '../../core/errors.js';
import type { CellResult } from '../../kernel/cell-result.js';
import { harmless } from './provider.js';

/** With an `errorType` it is a failure. Its `message` counts as content. */
export interface Outcome {
  status: string;
  errorType?: string | undefined;
  message?: string | undefined;
}

/** The conventions' `error.type` for an error of no known kind. */
export const OTHER = '_OTHER';

// A model names its own exception classes, so only those of the languages are passed on.
const BUILT_IN = `ArithmeticError AssertionError AttributeError BlockingIOError BrokenPipeError
  BufferError CancelledError ChildProcessError ConnectionError
  ConnectionRefusedError EOFError Error Exception ExceptionGroup FileExistsError
  FileNotFoundError FloatingPointError ImportError IndentationError IndexError
  InterruptedError IsADirectoryError JSONDecodeError KeyError KeyboardInterrupt
  LookupError MemoryError ModuleNotFoundError NameError NotADirectoryError
  NotImplementedError OSError OverflowError PermissionError RangeError
  RecursionError ReferenceError RuntimeError StopIteration SyntaxError SystemError
  SystemExit TabError TimeoutError ToolError TypeError URIError UnboundLocalError
  UnicodeDecodeError UnicodeEncodeError UnicodeError ValueError ZeroDivisionError`.split(/\s+/);

/** The code of one of our errors, or the class of any other. */
export function errorTypeOf(thrown: unknown): string {
  const type = harmless(() => {
    if (thrown instanceof CodewrightError) return thrown.code;
    if (!(thrown instanceof Error)) return undefined;
    return thrown.name === 'Error' ? thrown.constructor.name : thrown.name;
  });
  return type && /^[\w.$-]{1,64}$/.test(type) ? type : OTHER;
}

/** For work that threw, perhaps because `signal` had aborted. */
export function outcomeOfThrow(thrown: unknown, signal: AbortSignal | undefined): Outcome {
  const errorType = errorTypeOf(thrown);
  const status = signal?.aborted || errorType === 'closed' ? 'aborted' : 'failed';
  return { status, errorType, message: harmless(() => messageOf(thrown)) };
}

/** An exception goes by its class, and a stop by its status. */
export function outcomeOfCell({ status, error }: CellResult): Outcome {
  if (status === 'ok') return { status };
  const exception = error && BUILT_IN.includes(error.name) ? error.name : OTHER;
  const message = error && `${error.name}: ${error.message}`;
  return { status, errorType: status === 'error' ? exception : status, message };
}
