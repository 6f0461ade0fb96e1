import type { Language } from '../core/language.js';
import { LiteralScanner } from './literal-scanner.js';
import { beginsObservation, REASONING_CLOSER } from './markers.js';
import { AFTER_CLOSER, CODE_CLOSER, languageOfTag, type Opener, tagOf } from './opener.js';

/** One line of a block, without the markers of the block quotes around it. */
interface Line {
  index: number;
  text: string;
  /** The offset of `text` in the reply. */
  start: number;
  /** It has fewer block-quote markers than the opener had. */
  leftQuote: boolean;
}

/** A place where the block may end: `length` characters of closer, at a column of a line. */
interface End {
  line: Line;
  column: number;
  length: number;
  /** The line opens another block of this one's kind. */
  opens?: boolean;
}

/**
 * Reads a block's lines, from the one that starts at `from`. Prose resumes at the offset `resumeAt`,
 * and `lookedAhead` characters past that were read to be sure of it.
 *
 * A closer in plain code ends the block. Other signs of an end, such as a closer in a comment or
 * in a string that is never terminated, count only if no such closer comes within `lookAhead`
 * characters of them.
 */
export function readBody(reply: string, opener: Opener, from: number, lookAhead: number) {
  const lines = [opener.firstLine];
  if (opener.oneLine) return { lines, resumeAt: from, lookedAhead: 0 };

  const finder = new EndFinder(opener);
  let end: End | undefined;
  let at = from;

  while (!end && at < reply.length) {
    const lineEnd = endOfLine(reply, at);
    const line = { index: lines.length, ...unquote(reply.slice(at, lineEnd), at, opener) };
    lines.push(line.text);
    at = lineEnd + 1;

    end = finder.read(line);
    if (finder.doubtful && at - finder.doubtful.line.start > lookAhead) end ??= finder.doubtful;
  }

  end ??= finder.doubtful ?? finder.partialCloser();
  if (!end) return { lines, resumeAt: reply.length, lookedAhead: 0 };

  const { line, column, length } = end;
  const resumeAt = line.start + column + length;
  const lastLine = line.text.slice(0, column).trimEnd();
  return { lines: [...lines.slice(0, line.index), lastLine], resumeAt, lookedAhead: at - resumeAt };
}

/** The offset of the first line break from `at` on, or of the end of the text. */
export function endOfLine(text: string, at: number): number {
  const lineBreak = text.indexOf('\n', at);
  return lineBreak < 0 ? text.length : lineBreak;
}

function unquote(whole: string, offset: number, { quoteDepth }: Opener): Omit<Line, 'index'> {
  let text = whole;
  let depth = 0;
  for (; depth < quoteDepth; depth++) {
    const marker = /^[ \t]*> ?/.exec(text);
    if (!marker) break;
    text = text.slice(marker[0].length);
  }
  return { text, start: offset + whole.length - text.length, leftQuote: depth < quoteDepth };
}

/** Decides, line by line, where one block ends. */
class EndFinder {
  readonly #opener: Opener;
  readonly #scanner: LiteralScanner | undefined;
  #quoted = new QuotedFences();
  #doubtful: End | undefined;
  #lastCodeLine: Line | undefined;
  /** Fences that are open within a block of Markdown, where they nest. */
  #nested = 0;

  constructor(opener: Opener) {
    this.#opener = opener;
    this.#scanner = opener.language && new LiteralScanner(opener.language, opener.closer);
    this.#scanner?.scan(opener.firstLine);
  }

  /** The first place where the block may have ended without a proper closer. */
  get doubtful(): End | undefined {
    return this.#doubtful ?? this.#quoted.firstCloser;
  }

  /** Takes the next line, and returns the block's end once that is settled. */
  read(line: Line): End | undefined {
    const delimiter = delimiterOf(line, this.#opener.closer);
    if (this.#scanner?.inString) {
      this.#lastCodeLine = undefined;
      if (delimiter) this.#quoted.add(delimiter);
      else this.#quoted.firstCloser ??= gluedCloser(line, this.#opener.closer);
      return this.#scan(line);
    }

    if (line.text.trim() !== '') this.#lastCodeLine = line;
    if (line.leftQuote && !delimiter) this.#doubtful ??= before(line);
    if (delimiter) return this.#delimit(delimiter);

    this.#doubtful ??= hintedEnd(line, this.#opener);
    const end = this.#scan(line);
    if (!end) this.#doubtful ??= gluedCloser(line, this.#opener.closer, this.#scanner?.inString);
    return end;
  }

  /** The start of a closer that the end of the reply cut short. */
  partialCloser(): End | undefined {
    const line = this.#lastCodeLine;
    if (!line) return undefined;

    const text = line.text.trimEnd();
    const column = Math.max(text.lastIndexOf(')') + 1, text.length - text.trimStart().length);
    const tail = text.slice(column);
    const alone = tail === text.trimStart();
    // A lone backtick after a bracket may close a template or a command substitution.
    const isPartial = tail.length > (alone ? 0 : 1) && this.#opener.closer.startsWith(tail);
    return isPartial ? { line, column, length: tail.length } : undefined;
  }

  #delimit(end: End): End | undefined {
    const nests = this.#opener.tag === 'markdown' || this.#opener.tag === 'md';
    if (nests && (end.opens || this.#nested > 0)) {
      this.#nested += end.opens ? 1 : -1;
      return undefined;
    }
    return end.opens ? (this.#doubtful ?? end) : end;
  }

  #scan(line: Line): End | undefined {
    if (!this.#scanner) return undefined;
    const { markerAt, endedString } = this.#scanner.scan(line.text);

    if (endedString) {
      if (this.#quoted.ranIntoNextBlock) return this.doubtful;
      if (this.#quoted.hasLoneCloser) this.#doubtful ??= this.#quoted.firstCloser;
      this.#quoted = new QuotedFences();
    }
    if (markerAt === undefined) return undefined;

    const { closer } = this.#opener;
    const rest = line.text.slice(markerAt + closer.length).replace(/^`+/, '');
    const end = { line, column: markerAt, length: line.text.length - markerAt - rest.length };
    if (AFTER_CLOSER.test(rest.trim())) return end;
    // Three tildes in the middle of a line are three operators.
    if (!closer.startsWith('~')) this.#doubtful ??= end;
    return undefined;
  }
}

/** The fences within one string. They show whether it quotes Markdown or was never terminated. */
class QuotedFences {
  /** The first closer that answers no opener within the string. */
  firstCloser: End | undefined;
  #open: 'tagged' | 'bare' | undefined;
  #openedAfterCloser = false;

  add(end: End): void {
    if (end.opens) {
      this.#openedAfterCloser ||= this.#open === 'bare';
      this.#open = 'tagged';
      return;
    }
    if (this.#open !== 'tagged') this.firstCloser ??= end;
    this.#open = this.#open ? undefined : 'bare';
  }

  get hasLoneCloser(): boolean {
    return this.#open === 'bare';
  }

  /** A closer came, then an opener: the quote that seems to end the string is a later block's. */
  get ranIntoNextBlock(): boolean {
    return this.#openedAfterCloser && this.#open === 'tagged';
  }
}

/** A line that closes this block, or opens another of its kind. */
function delimiterOf(line: Line, closer: string): End | undefined {
  const text = line.text.trimStart();
  const column = line.text.length - text.length;
  const closing = (length: number) => ({ line, column, length });
  const opening = { ...before(line), opens: true };

  if (closer === CODE_CLOSER) {
    if (text.startsWith(closer)) return closing(closer.length);
    return text.trimEnd() === '<code>' ? opening : undefined;
  }
  if (!text.startsWith(closer)) return undefined;

  const info = text.replace(/^(?:`+|~+)/, '');
  const fenceLength = text.length - info.length;
  if (AFTER_CLOSER.test(info.trim())) return closing(fenceLength);

  const named = languageOfTag(tagOf(info.trim())) !== undefined;
  if (closer.startsWith('~')) return named ? opening : undefined;
  if (!named && !/^[a-z][\w+#-]*$/.test(info.trimEnd())) return closing(fenceLength);
  // A fence of twice the length is this block's closer and the next one's opener, run together.
  return fenceLength === 2 * closer.length ? closing(closer.length) : opening;
}

/** A closer stuck to the end of a comment, or of anything else that is not plain code. */
function gluedCloser(line: Line, closer: string, opensString = false): End | undefined {
  const text = line.text.trimEnd();
  const column = text.length - closer.length;
  const isGlued = !opensString && text.endsWith(closer) && /\S/.test(text.charAt(column - 1));
  return isGlued ? { line, column, length: closer.length } : undefined;
}

/** The end that a line suggests, by being the wrong closer or something that follows a block. */
function hintedEnd(line: Line, { language }: Opener): End | undefined {
  const text = line.text.trim();
  if (text.search(REASONING_CLOSER) === 0) return before(line);
  if (!language) return undefined;

  const isWrongCloser = /^(?:```+|~~~+|<\/code>|<end_code>)$/.test(text);
  if (isWrongCloser) return { line, column: 0, length: line.text.length };

  // In lower case or after a `#`, the word is more likely a name or a comment.
  const isObservation = /^[O*<]/.test(line.text) && beginsObservation(text);
  return isObservation || /^(?:```|<code>$)/.test(text) ? before(line) : undefined;
}

function before(line: Line): End {
  return { line, column: 0, length: 0 };
}

type Fence = Pick<Opener, 'tag' | 'language' | 'indent'>;

/** The prompts of a statement's first line, and of its further ones. */
const PROMPTS: Partial<Record<Language, [RegExp, RegExp]>> = {
  python: [/^>>>(?: |$)/, /^\.\.\.(?: |$)/],
  bash: [/^\$(?: |$)/, /^>(?: |$)/],
};

/** A block's code, without the margin of a list or the prompts and output of a transcript. */
export function codeOfBlock(body: readonly string[], opener: Fence): string {
  const lines = removeMargin(trimBlankLines(body), opener);
  const prompts = opener.language && PROMPTS[opener.language];
  const firstStatement = lines.find((line) => !isBlank(line) && !line.startsWith('#')) ?? '';

  if (prompts?.[0].test(firstStatement)) {
    return trimBlankLines(typedLines(lines, ...prompts)).join('\n');
  }
  // A terminal session in which nothing was typed is all output.
  return /^console$|-session$/.test(opener.tag) ? '' : lines.join('\n');
}

function trimBlankLines(lines: readonly string[]): string[] {
  const first = lines.findIndex((line) => !isBlank(line));
  return lines.slice(first, lines.findLastIndex((line) => !isBlank(line)) + 1);
}

function removeMargin(lines: string[], { indent, language }: Fence): string[] {
  const first = indentOf(lines[0] ?? '');
  // Python cannot begin indented, so there an indent that every line shares is margin too.
  const shared =
    language === 'python' && lines.every((line) => isBlank(line) || indentOf(line) >= first);
  const margin = shared ? first : Math.min(first, indent);
  return lines.map((line) => line.slice(Math.min(margin, indentOf(line))));
}

function typedLines(lines: readonly string[], first: RegExp, continuation: RegExp): string[] {
  const typed: string[] = [];
  let previous: string | undefined;

  for (const line of lines) {
    const continues: boolean =
      previous !== undefined && (continuation.test(line) || previous.endsWith('\\'));
    if (first.test(line)) previous = line.replace(first, '');
    else previous = continues ? line.replace(continuation, '') : undefined;
    if (previous !== undefined) typed.push(previous);
  }
  return typed;
}

function indentOf(line: string): number {
  return /^[ \t]*/.exec(line)?.[0].length ?? 0;
}

function isBlank(line: string): boolean {
  return line.trim() === '';
}
