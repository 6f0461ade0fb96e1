import { createInterface } from 'node:readline';
import { abortable } from '../../core/timing.js';

/** A pipe gives many lines at once, so one reader keeps them for the questions to come. */
let pipedLines: AsyncIterator<string> | undefined;

/** The next line of stdin, trimmed. Empty at the end of the input. */
export async function readLine(signal: AbortSignal): Promise<string> {
  if (process.stdin.isTTY) return readTyped(signal);
  if (!pipedLines && process.stdin.readableEnded) return '';
  pipedLines ??= createInterface({ input: process.stdin, crlfDelay: Number.POSITIVE_INFINITY })[
    Symbol.asyncIterator
  ]();
  const { done, value } = await abortable(pipedLines.next(), signal);
  return done ? '' : value.trim();
}

/**
 * The terminal does the editing, so Ctrl-C is still a signal. Between questions it is left to
 * others.
 */
function readTyped(signal: AbortSignal): Promise<string> {
  if (process.stdin.readableEnded) return Promise.resolve('');
  const reader = createInterface({ input: process.stdin, terminal: false, signal });
  return new Promise<string>((resolve) => {
    reader.once('line', (line) => resolve(line.trim())).once('close', () => resolve(''));
  }).finally(() => reader.close());
}
