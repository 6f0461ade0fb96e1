/**
 * The SDK reads and writes messages with `JSON`, which rounds an integer past 2 ** 53. So such an
 * integer passes through it as marked text, which only this process could have written.
 */
import { randomUUID } from 'node:crypto';

const MARK = `integer-${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** JSON from a server, with those integers marked. */
export function markIntegers(json: string): string {
  if (!/\d{16}/.test(json)) return json;
  return json.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${markOf(token)}"` : token,
  );
}

/** JSON for a server, with the marked integers bare again. */
export function unmarkIntegers(json: string): string {
  return json.replace(MARKED, '$1');
}

/** What stands for an integer in a message. */
export function markOf(integer: bigint | string): string {
  return MARK + integer;
}

/** A copy of a part of a message, with each marked integer made by `make`. */
export function withIntegers<Part>(part: Part, make: (digits: string) => unknown): Part {
  const json = JSON.stringify(part);
  if (!json?.includes(MARK)) return part;
  return JSON.parse(json, (_, value) =>
    typeof value === 'string' && value.startsWith(MARK) ? make(value.slice(MARK.length)) : value,
  );
}

/** Marks the integers in a stream of JSON or of server-sent events. A token never spans lines. */
export function markingLines(): TransformStream<string, string> {
  let partial = '';
  const marked = (lines: string) => lines.split('\n').map(markIntegers).join('\n');
  return new TransformStream({
    transform(text, controller) {
      const end = Math.max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1;
      if (end > 0) controller.enqueue(marked(partial + text.slice(0, end)));
      partial = end > 0 ? text.slice(end) : partial + text;
    },
    flush: (controller) => controller.enqueue(marked(partial)),
  });
}
