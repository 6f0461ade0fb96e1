/** Where a cell was when it was stopped from outside. */
import { truncate } from '../core/text.js';
import type { RunRequest } from './protocol.js';

// As Python's `faulthandler` writes one. The runner's own frames and those of libraries are left out.
const FRAME = /^ {2}File "(<(?:cell|tool) \w+>)", line (\d+) in (.*)$/gm;
const MAX_FRAMES = 10;
const MAX_LINE_CHARS = 200;

/** The start of a traceback, from a `stack` that has the latest call first. Empty if it has no frame of a cell's. */
export function tracebackOf(stack: string, { code, number }: RunRequest): string {
  const lines = code.split(/\r\n?|\n/);
  // Each thread has a paragraph, and the cell's own comes last.
  const own = stack.split('\n\n').findLast((thread) => thread.search(FRAME) >= 0) ?? '';
  const frames = [...own.matchAll(FRAME)].map(([, file, line, name]) => {
    const source = file === `<cell ${number}>` && lines[Number(line) - 1]?.trim();
    const place = `  File "${file}", line ${line}, in ${name}\n`;
    return source ? `${place}    ${truncate(source, MAX_LINE_CHARS)}\n` : place;
  });
  // A recursion has the same few over and over.
  const distinct = [...new Set(frames)].slice(0, MAX_FRAMES).reverse();
  return frames.length > 0 ? `Traceback (most recent call last):\n${distinct.join('')}` : '';
}
