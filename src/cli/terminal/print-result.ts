/** What a command prints. stdout gets its result, and nothing else. */
import { Console } from 'node:console';
import { Writable } from 'node:stream';
import { inspect } from 'node:util';
import { CLEAR_LINE } from '../../core/progress.js';
import { printable, printableJson } from '../../core/text.js';
import { encodeValue } from '../../core/values.js';
import { toLiteral } from '../../tools/syntax.js';

/** Prints lines of a result, made safe for a terminal. */
export function print(...lines: string[]): void {
  for (const line of lines) process.stdout.write(`${printable(line)}\n`);
}

/** Tells the user something on stderr, made safe for a terminal. */
export function say(...lines: string[]): void {
  for (const line of lines) process.stderr.write(`${printable(line)}\n`);
}

/** Prints a result as one line. What JSON cannot hold is in the tagged encoding. */
export function printJson(result: object): void {
  // The result's own two levels do not count towards an answer's depth.
  process.stdout.write(`${printableJson(encodeValue(result, -2))}\n`);
}

/** A workflow's results by phase, safe for a terminal. A phase that gave nothing is left out. */
export function resultLines(results: Record<string, unknown>): string[] {
  const whole = { depth: null, maxArrayLength: null, maxStringLength: null };
  return Object.entries(results).flatMap(([phase, value]) => {
    if (value === undefined || value === null) return [];
    const text = typeof value === 'string' ? value.trimEnd() : inspect(value, whole);
    const shown = text.includes('\n') ? `\n${text}`.replaceAll('\n', '\n  ') : ` ${text}`;
    return printable(`${phase}:${shown}`);
  });
}

/**
 * Outside text, safe for a terminal. Later lines are indented, so that none passes for the
 * command's own.
 */
export function hanging(text: string): string {
  return printable(text.trimEnd()).replaceAll('\n', '\n    ');
}

/** Prints text as it is, and any other answer as Python would. */
export function printAnswer(answer: unknown): void {
  const text = printable(typeof answer === 'string' ? answer : toLiteral(answer));
  process.stdout.write(text.endsWith('\n') ? text : `${text}\n`);
}

/** stdout is for the result, so what a tool or a phase logs goes beside the progress, as text. */
export function sendConsoleToStderr(): void {
  const { stderr } = process;
  // A spinner may be on the line.
  const clear = stderr.isTTY && process.env.TERM !== 'dumb' ? CLEAR_LINE : '';
  const escaping = new Writable({
    write(chunk, _encoding, done) {
      stderr.write(clear + printable(String(chunk)));
      done();
    },
  });
  globalThis.console = new Console(escaping);
}

const MAX_LEFT_OUT = 10;

/** A line for each of the first few files that the user will not get. */
export function describeLeftOut(files: readonly { name: string; reason: string }[] = []): string[] {
  return files.slice(0, MAX_LEFT_OUT).map(({ name, reason }) => `Not saving ${name}: ${reason}.`);
}
