import { truncate } from '../../../core/text.js';

const FRAME = /^\s*at (?:(.*) \()?<cell (\d+)>:(\d+)/;
const MAX_LINE_CHARS = 200;
const MAX_CAUSES = 5;

const sources = new Map<number, string>();

/** Keeps a cell's text as it was written, for tracebacks to quote. */
export function rememberCell(number: number, source: string): void {
  sources.set(number, source);
}

/** An error and its causes, with the frames that are in cells and no others. */
export function tracebackOf(error: Error, causesLeft = MAX_CAUSES): string {
  const heading = [error.name, error.message].filter(Boolean).join(': ');
  const frames = String(error.stack ?? '')
    .split('\n')
    .flatMap(describeFrame)
    .filter((frame, index, all) => frame !== all[index - 1]);
  const cause =
    error.cause instanceof Error && causesLeft > 0
      ? [`Caused by ${tracebackOf(error.cause, causesLeft - 1)}`]
      : [];
  return [heading, ...frames, ...cause].join('\n');
}

// Columns are left out, since stripping types and rewriting declarations moves them.
function describeFrame(frame: string): string[] {
  const [, name, cell, line] = FRAME.exec(frame) ?? [];
  if (!cell) return [];

  const place = `<cell ${cell}>:${line}`;
  const where = name && !name.startsWith('<') ? `${name} (${place})` : place;
  const text = sources.get(Number(cell))?.split('\n', Number(line))[Number(line) - 1]?.trim();
  return [`    at ${where}${text ? `\n      ${truncate(text, MAX_LINE_CHARS)}` : ''}`];
}
