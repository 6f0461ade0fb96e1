import type { YAMLError } from 'yaml';
import type { TextMistake } from './mistakes.js';

/** Advice on the marks that word processors put in place of quotes. */
export const SMART_QUOTES = 'these are typographic quotes. Use straight ones: \' or ".';

/** Advice on a path such as "C:\data". */
export const BACKSLASHES =
  'a backslash in double quotes starts an escape. Put a Windows path in single quotes.';

/** Advice on the spaces that come with text from a web page. */
export const ODD_SPACE = 'there is a non-breaking or other special space here. Type a plain one.';

/** The parser's errors in a user's terms, one for each line. None quotes the file. */
export function syntaxMistakes(text: string, errors: readonly YAMLError[]): TextMistake[] {
  const fence = text.search(/^```/m);
  if (fence >= 0) return [{ offset: fence, message: 'this is a Markdown fence. Remove it.' }];

  const byLine = new Map<number, TextMistake>();
  let hasCause = false;

  for (const error of errors.toSorted((one, other) => one.pos[0] - other.pos[0])) {
    const [offset] = error.pos;
    const start = offset === 0 ? 0 : text.lastIndexOf('\n', offset - 1) + 1;
    if (byLine.has(start)) continue;

    const end = text.indexOf('\n', offset);
    const cause = causeOf(error, text.slice(start, end < 0 ? undefined : end));
    // What follows a known cause is mostly the parser losing its way.
    if (!cause && hasCause) continue;
    hasCause ||= cause !== undefined;

    // The parser puts what it read after a colon, and that could be a secret.
    const [summary] = error.message.split(/: (?!indicator)/);
    byLine.set(start, { offset, message: cause ?? `${summary}. Check the indents and quotes.` });
  }
  return [...byLine.values()];
}

function causeOf({ code }: YAMLError, line: string): string | undefined {
  if (code === 'MULTIPLE_DOCS') return 'a second document starts here. Remove the --- line.';
  if (code === 'TAB_AS_INDENT' || /^ *\t/.test(line)) {
    return 'this line is indented with a tab. YAML takes only spaces.';
  }
  if (code === 'BAD_DQ_ESCAPE') return BACKSLASHES;
  if (code === 'TAG_RESOLVE_FAILED') return 'a value that starts with "!" needs quotes.';
  if (/(^ *|[:-])\u00a0/.test(line)) return ODD_SPACE;
  if (/[:[,-] *[“‘„]/.test(line)) return SMART_QUOTES;

  const unquoted = line.replace(/"[^"]*"|'[^']*'/g, '');
  if (code === 'BLOCK_AS_IMPLICIT_KEY' && /: .*:( |$)/.test(unquoted)) {
    return 'text that holds ": " needs quotes, or a | and then lines of its own.';
  }
  if (/\$\{/.test(unquoted) && (code === 'MISSING_CHAR' || code === 'UNEXPECTED_TOKEN')) {
    return `inside { } or [ ], a variable needs quotes: "\${NAME}".`;
  }
  return undefined;
}
