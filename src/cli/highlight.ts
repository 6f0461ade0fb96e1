import type { Colors } from 'picocolors/types.js';
import { isKeyword } from '../tools/python-syntax.js';

const MAX_HIGHLIGHTED_CHARS = 2000;
const TOKEN =
  /(?<comment>#.*)|(?<long>"""|''')|(?<text>"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)|(?<number>\b\d[\w.]*)|(?<word>[\p{L}_][\p{L}\p{N}_]*)/gu;

/** Colours Python a line at a time, so that code can be shown while it is written. */
export function pythonHighlighter(colors: Colors): (line: string) => string {
  /** The quotes of a long string that an earlier line left open. */
  let openQuotes = '';

  return (line) => {
    if (line.length > MAX_HIGHLIGHTED_CHARS) return line;
    let styled = '';
    let position = 0;

    while (position < line.length) {
      if (openQuotes) {
        const closer = line.indexOf(openQuotes, position);
        const end = closer < 0 ? line.length : closer + openQuotes.length;
        if (closer >= 0) openQuotes = '';
        styled += colors.green(line.slice(position, end));
        position = end;
        continue;
      }

      TOKEN.lastIndex = position;
      const token = TOKEN.exec(line);
      if (!token) break;
      styled += line.slice(position, token.index);
      position = TOKEN.lastIndex;
      openQuotes = token.groups?.long ?? '';
      styled += colorOf(token, line[position], colors)(token[0]);
    }
    return styled + line.slice(position);
  };
}

function colorOf({ groups = {} }: RegExpExecArray, next: string | undefined, colors: Colors) {
  if (groups.comment) return colors.gray;
  if (groups.number) return colors.yellow;
  if (!groups.word) return colors.green;
  if (isKeyword(groups.word)) return colors.magenta;
  return next === '(' ? colors.blue : String;
}
