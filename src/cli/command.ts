import { CommanderError } from 'commander';
import { CodewrightError, ERRORS, type ErrorCode, messageOf } from '../core/errors.js';
import { printable, printableJson } from '../core/text.js';
import { Exit, Interrupted } from './exit.js';
import { runProgram } from './program.js';

/** Runs a command line, and gives its exit status. A failure is printed, not thrown. */
export function runCommand(args: string[]): Promise<number> {
  return runProgram(args).catch((error: unknown) => report(error, args));
}

function report(error: unknown, args: string[]): number {
  if (error instanceof CommanderError && error.exitCode === 0) return Exit.done;
  if (error instanceof Interrupted) {
    process.stderr.write('Stopped.\n');
    return error.exitCode;
  }

  const code = codeOf(error);
  const wantsStack = error instanceof Error && (!code || args.includes('--verbose'));
  // Commander has printed its own message.
  if (!(error instanceof CommanderError)) {
    const text = (wantsStack && error.stack) || `error: ${messageOf(error)}`;
    process.stderr.write(`${printable(text)}\n`);
  }
  if (args.includes('--json')) {
    const result = { status: 'failed', error: { code, message: messageOf(error) } };
    process.stdout.write(`${printableJson(result)}\n`);
  }
  return code && ERRORS[code].isMisuse ? Exit.usage : Exit.failed;
}

function codeOf(error: unknown): ErrorCode | undefined {
  if (error instanceof CommanderError) return 'invalid-option';
  return error instanceof CodewrightError ? error.code : undefined;
}
