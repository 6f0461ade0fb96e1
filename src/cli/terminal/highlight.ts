import type { Colors } from 'picocolors/types.js';
import { isScript } from '../../backends/quickjs/is-script.js';
import { isKeyword } from '../../tools/python-syntax.js';
import { isReserved } from '../../tools/script-syntax.js';

const MAX_HIGHLIGHTED_CHARS = 2000;
const REST =
  /(?<text>"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)|(?<number>\b\d[\w.]*)|(?<word>[\p{L}_][\p{L}\p{N}_]*)/u;
const PYTHON = {
  isKeyword,
  tokens: new RegExp(`(?<comment>#.*)|(?<long>"""|''')|${REST.source}`, 'gu'),
};
const SCRIPT = {
  isKeyword: isReserved,
  tokens: new RegExp(`(?<comment>//.*)|(?<long>\`)|${REST.source}`, 'gu'),
};

/** Colours code a line at a time, so that it can be shown while it is written. */
export function highlighter(language: string, colors: Colors): (line: string) => string {
  const syntax = isScript(language) ? SCRIPT : PYTHON;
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

      syntax.tokens.lastIndex = position;
      const token = syntax.tokens.exec(line);
      if (!token) break;
      styled += line.slice(position, token.index);
      position = syntax.tokens.lastIndex;
      openQuotes = token.groups?.long ?? '';
      const isSpecial = syntax.isKeyword(token[0]);
      styled += (isSpecial ? colors.magenta : colorOf(token, line[position], colors))(token[0]);
    }
    return styled + line.slice(position);
  };
}

function colorOf({ groups = {} }: RegExpExecArray, next: string | undefined, colors: Colors) {
  if (groups.comment) return colors.gray;
  if (groups.number) return colors.yellow;
  if (!groups.word) return colors.green;
  return next === '(' ? colors.blue : String;
}
