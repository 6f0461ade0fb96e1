/** Draws a model's reply as it streams, with its code in colour. */
import type { Colors } from 'picocolors/types.js';
import { REASONING_CLOSER, REASONING_OPENER } from '../../code/markers.js';
import { openerOf } from '../../code/opener.js';
import { printable } from '../../core/text.js';
import { isScript } from '../../kernel/backend.js';
import { isKeyword, isReserved } from '../../tools/syntax.js';
import type { Surface } from './screen.js';

const FENCE = /^\s*(```|~~~|<\/?code>\s*$)/;

/** Shows one reply as it streams. Its idea of what is code is for display alone. */
export class ReplyView {
  readonly #screen: Surface;
  readonly #showsReasoning: boolean;
  readonly #lines = new LineBuffer((line) => this.#show(line));
  readonly #codeShown = new Set<string>();
  #highlight: ((line: string) => string) | undefined;
  #isReasoning = false;

  constructor(screen: Surface, showsReasoning: boolean) {
    this.#screen = screen;
    this.#showsReasoning = showsReasoning;
  }

  add(text: string): void {
    this.#lines.add(text);
    this.#screen.status(this.#isReasoning ? 'Thinking' : this.#lines.partial);
  }

  end(): void {
    this.#lines.flush();
  }

  /** Shows code that is about to run, unless it has just streamed past as code. */
  showCode({ language, code }: { language: string; code: string }): void {
    const lines = code.split('\n');
    if (lines.every((line) => !line.trim() || this.#codeShown.has(line.trim()))) return;
    const highlight = highlighter(language, this.#screen.colors);
    for (const line of lines) this.#showCodeLine(line, highlight);
  }

  #show(line: string): void {
    const screen = this.#screen;
    this.#isReasoning ||= !this.#highlight && line.trimStart().search(REASONING_OPENER) === 0;

    if (this.#isReasoning) {
      this.#isReasoning = !REASONING_CLOSER.test(line);
      if (this.#showsReasoning) screen.line(`  ${screen.colors.dim(printable(line))}`);
    } else if (FENCE.test(line)) {
      const language = openerOf(line, 'python')?.language ?? '';
      this.#highlight = this.#highlight ? undefined : highlighter(language, screen.colors);
    } else if (this.#highlight) {
      this.#codeShown.add(line.trim());
      this.#showCodeLine(line, this.#highlight);
    } else if (line.trim()) {
      screen.line(`  ${printable(line)}`);
    }
  }

  #showCodeLine(line: string, highlight: (line: string) => string): void {
    this.#screen.line(`  ${this.#screen.colors.dim('│')} ${highlight(printable(line))}`);
  }
}

/** Gathers streamed text into whole lines. */
export class LineBuffer {
  /** The line so far. */
  partial = '';
  readonly #onLine: (line: string) => void;

  constructor(onLine: (line: string) => void) {
    this.#onLine = onLine;
  }

  add(text: string): void {
    const lines = text.split('\n');
    lines[0] = this.partial + lines[0];
    this.partial = lines.pop() ?? '';
    for (const line of lines) this.#onLine(line.replace(/\r$/, ''));
  }

  flush(): void {
    if (this.partial) this.add('\n');
  }
}

const MAX_HIGHLIGHTED_CHARS = 2000;
const REST =
  /(?<text>"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)|(?<number>\b\d[\w.]*)|(?<word>[\p{L}_][\p{L}\p{N}_]*)/u;

/** Finds the tokens of a language, given how a comment and a long string begin in it. */
function tokensOf(comment: string, quotes: string): RegExp {
  const long = String.raw`(?<long>${quotes})(?:.*?(?<closed>\k<long>)|.*)`;
  return new RegExp(`(?<comment>${comment}.*)|${long}|${REST.source}`, 'gsu');
}

const PYTHON = { isKeyword, tokens: tokensOf('#', `"""|'''`) };
const SCRIPT = { isKeyword: isReserved, tokens: tokensOf('//', '`') };

/** Colours code a line at a time, so that it can be shown while it is written. */
function highlighter(language: string, colors: Colors): (line: string) => string {
  const syntax = isScript(language) ? SCRIPT : PYTHON;
  /** The quotes of a long string that an earlier line left open. They are read again, not shown. */
  let openQuotes = '';

  return (line) => {
    if (line === '' || line.length > MAX_HIGHLIGHTED_CHARS) return line;
    const text = openQuotes + line;
    let position = openQuotes.length;
    let styled = '';

    for (const token of text.matchAll(syntax.tokens)) {
      const start = Math.max(position, token.index);
      const end = token.index + token[0].length;
      const color = syntax.isKeyword(token[0]) ? colors.magenta : colorOf(token, text[end], colors);
      styled += text.slice(position, start) + color(text.slice(start, end));
      position = end;
      openQuotes = token.groups?.closed ? '' : (token.groups?.long ?? '');
    }
    return styled + text.slice(position);
  };
}

function colorOf({ groups = {} }: RegExpExecArray, next: string | undefined, colors: Colors) {
  if (groups.comment) return colors.gray;
  if (groups.number) return colors.yellow;
  if (!groups.word) return colors.green;
  return next === '(' ? colors.blue : String;
}
