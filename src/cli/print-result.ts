import { printable, printableJson } from '../core/terminal-text.js';
import { encodeValue } from '../core/values.js';
import { toLiteral } from '../tools/python-syntax.js';

/** Prints a result as one line. What JSON cannot hold is in the tagged encoding. */
export function printJson(result: object): void {
  // The result's own two levels do not count towards an answer's depth.
  process.stdout.write(`${printableJson(encodeValue(result, -2))}\n`);
}

/** Prints text as it is, and any other answer as Python would. */
export function printAnswer(answer: unknown): void {
  const text = printable(typeof answer === 'string' ? answer : toLiteral(answer));
  process.stdout.write(text.endsWith('\n') ? text : `${text}\n`);
}
