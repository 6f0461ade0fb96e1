#!/usr/bin/env node
import { CommanderError } from 'commander';
import { CodewrightError, messageOf, systemCodeOf } from '../core/errors.js';
import { printable, printableJson } from '../core/terminal-text.js';
import { Exit, Interrupted, UsageError } from './exit.js';
import { runProgram } from './program.js';

const USAGE_CODES = ['invalid-option', 'invalid-tool', 'file-error', 'limit-exceeded'];

function report(error: unknown, args: string[]): number {
  // Commander has printed its own message, or the help that was asked for.
  if (error instanceof CommanderError) return error.exitCode === 0 ? Exit.done : Exit.usage;
  if (error instanceof Interrupted) {
    process.stderr.write('Stopped.\n');
    return error.exitCode;
  }

  const code =
    error instanceof CodewrightError
      ? error.code
      : error instanceof UsageError
        ? 'invalid-option'
        : undefined;
  const wantsStack = error instanceof Error && (!code || args.includes('--verbose'));
  process.stderr.write(
    `${printable((wantsStack && error.stack) || `error: ${messageOf(error)}`)}\n`,
  );
  if (args.includes('--json')) {
    const result = { status: 'failed', error: { code, message: messageOf(error) } };
    process.stdout.write(`${printableJson(result)}\n`);
  }
  return code && USAGE_CODES.includes(code) ? Exit.usage : Exit.failed;
}

for (const stream of [process.stdout, process.stderr]) {
  // A reader such as `head` has seen enough. Kernels end with this process.
  stream.on('error', (error) =>
    process.exit(systemCodeOf(error) === 'EPIPE' ? Exit.done : Exit.failed),
  );
}

const args = process.argv.slice(2);
const exitCode = await runProgram(args).catch((error: unknown) => report(error, args));

// A user's tool module may hold a connection open, so the exit is not left to the event loop.
for (const stream of [process.stdout, process.stderr]) {
  await new Promise((resolve) => stream.write('', resolve));
}
process.exit(exitCode);
