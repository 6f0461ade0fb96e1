/** Output as a reader wants it: what a terminal would have left, with repeats folded. */

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: they are what these look for
const HAS_CONTROLS = /[\r\b\x1b]/;
/** A command with its number and letter; a title, a link or another escape; a control; or text. */
const PIECE =
  /\x1b\[(\d*)[0-?]*[ -/]*([@-~])|\x1b(?:\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?|[\r\n\b]|([^\r\n\b\x1b]+)/g;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: they are what these look for

const MAX_MOVE = 200;
const MAX_REPEATED_LINES = 12;
// A short repeat is easier to read as it is.
const MIN_FOLDED_CHARS = 200;

/** With no colour codes, and only the last state of what was drawn again, such as a progress bar. */
export function asTerminalLeaves(text: string): string {
  if (!HAS_CONTROLS.test(text)) return text;
  const lines: string[][] = [[]];
  let [row, column] = [0, 0];

  for (const [piece, number, command, written] of text.matchAll(PIECE)) {
    const line = lines[row] ?? [];
    lines[row] = line;
    const count = Math.min(Number(number) || 1, MAX_MOVE);

    if (written) {
      while (line.length < column) line.push(' ');
      for (const character of written) line[column++] = character;
    } else if (piece === '\n') [row, column] = [row + 1, 0];
    else if (piece === '\r') column = 0;
    else if (piece === '\b') column = Math.max(0, column - 1);
    else if (command === 'K' && number === '1') line.fill(' ', 0, column + 1);
    else if (command === 'K') line.splice(number === '2' ? 0 : column);
    else if (command === 'A' || command === 'F') row = Math.max(0, row - count);
    else if (command === 'B' || command === 'E') row = Math.min(lines.length, row + count);
    else if (command === 'C') column = Math.min(column + count, line.length + MAX_MOVE);
    else if (command === 'D') column = Math.max(0, column - count);
    else if (command === 'G') column = count - 1;
    if (command === 'E' || command === 'F') column = 0;
  }
  lines[row] ??= [];
  return lines.map((line) => line.join('')).join('\n');
}

/** A line, or a few, that come many times in a row are kept once, with their count. */
export function foldRepeats(text: string): string {
  const lines = text.split('\n');
  const kept: string[] = [];
  for (let at = 0; at < lines.length; ) {
    const { size, times } = repeatAt(lines, at);
    kept.push(...lines.slice(at, at + size));
    const what = size === 1 ? 'line' : `${size} lines`;
    if (times > 1) kept.push(`[the ${what} above came ${times} times in all]`);
    at += size * times;
  }
  return kept.join('\n');
}

/** The shortest group of lines from `at` that is worth folding. Otherwise one line, once. */
function repeatAt(lines: string[], at: number): { size: number; times: number } {
  for (let size = 1; size <= MAX_REPEATED_LINES; size += 1) {
    let end = at + size;
    while (end < lines.length && lines[end] === lines[end - size]) end += 1;
    const times = Math.floor((end - at) / size);
    if (times < 3) continue;
    const chars = lines.slice(at, at + size).join('\n').length + 1;
    if (chars * (times - 1) >= MIN_FOLDED_CHARS) return { size, times };
  }
  return { size: 1, times: 1 };
}
