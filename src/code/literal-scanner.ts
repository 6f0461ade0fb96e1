import type { Language } from '../core/language.js';

interface Literal {
  open: string;
  close: string;
  multiline?: boolean;
  /** A backslash is an ordinary character in it. */
  raw?: boolean;
  /** For an opener that is also an operator: what may come just before it. */
  after?: RegExp;
}

interface Syntax {
  /** Sticky, like every pattern that is tried in the middle of a line. */
  comment: RegExp;
  /** Where one opener begins with another, the longer is first. */
  literals: readonly Literal[];
}

const JAVASCRIPT: Syntax = {
  comment: /\/\//y,
  literals: [
    { open: '`', close: '`', multiline: true },
    { open: '"', close: '"' },
    { open: "'", close: "'" },
    { open: '/*', close: '*/', multiline: true, raw: true },
    { open: '/', close: '/', after: /(?<=(?:^|[(,=:[!&|?{;>]|return) ?)/y },
  ],
};

const SYNTAXES: Record<Language, Syntax> = {
  python: {
    comment: /#/y,
    literals: [
      { open: '"""', close: '"""', multiline: true },
      { open: "'''", close: "'''", multiline: true },
      { open: '"', close: '"' },
      { open: "'", close: "'" },
    ],
  },
  bash: {
    comment: /(?<=^|[\s;&|(])#/y,
    literals: [
      { open: "$'", close: "'", multiline: true },
      { open: "'", close: "'", multiline: true, raw: true },
      { open: '"', close: '"', multiline: true },
    ],
  },
  javascript: JAVASCRIPT,
  typescript: JAVASCRIPT,
};

const HEREDOC = /(?<!<)<<-?[ \t]*(?:'([^']{1,80})'|"([^"]{1,80})"|\\?([A-Za-z_][\w.-]*))/y;

/** Three backticks are Markdown's, even in JavaScript, where they could be template quotes. */
const BACKTICK_FENCE = /```+/y;

/** What a {@link LiteralScanner} found on one line. */
interface ScannedLine {
  /** Where the marker first stands outside strings and comments. */
  markerAt: number | undefined;
  /** Whether a string that began on an earlier line ended on this one. */
  endedString: boolean;
}

/** Follows strings and comments from line to line: enough to tell a block's end from its data. */
export class LiteralScanner {
  readonly #language: Language;
  readonly #marker: string;
  #literal: Literal | undefined;
  /** The words that end the pending heredocs, the next one last. */
  #heredocs: string[] = [];

  constructor(language: Language, marker: string) {
    this.#language = language;
    this.#marker = marker;
  }

  /** Whether the next line begins inside a string, a heredoc or a block comment. */
  get inString(): boolean {
    return this.#literal !== undefined || this.#heredocs.length > 0;
  }

  /** Reads the next line. */
  scan(line: string): ScannedLine {
    if (this.#heredocs.length > 0) {
      const endedString = line.trim() === this.#heredocs.at(-1);
      if (endedString) this.#heredocs.pop();
      return { markerAt: undefined, endedString };
    }

    const beganInString = this.inString;
    const codeStart = this.#skipLiteral(line, 0);
    const endedString = beganInString && !this.inString;
    return { markerAt: this.#scanCode(line, codeStart), endedString };
  }

  #scanCode(line: string, from: number): number | undefined {
    const { comment, literals } = SYNTAXES[this.#language];
    const heredocs: string[] = [];
    let markerAt: number | undefined;
    let at = from;

    while (at < line.length && !matchAt(comment, line, at)) {
      if (markerAt === undefined && line.startsWith(this.#marker, at)) markerAt = at;

      const heredoc = this.#language === 'bash' ? matchAt(HEREDOC, line, at) : null;
      if (heredoc) heredocs.push(heredoc[1] ?? heredoc[2] ?? heredoc[3] ?? '');

      const token = heredoc ?? matchAt(BACKTICK_FENCE, line, at);
      this.#literal = token ? undefined : literals.find((each) => opensAt(each, line, at));

      if (token) at += token[0].length;
      else if (this.#literal) at = this.#skipLiteral(line, at + this.#literal.open.length);
      else at += line[at] === '\\' ? 2 : 1;
    }

    this.#heredocs = heredocs.reverse();
    return markerAt;
  }

  /** Returns where code resumes, which is the line's end if the open literal goes on. */
  #skipLiteral(line: string, from: number): number {
    const literal = this.#literal;
    if (!literal) return from;

    let at = from;
    while (at < line.length) {
      const fence = matchAt(BACKTICK_FENCE, line, at);
      if (!fence && line.startsWith(literal.close, at)) {
        this.#literal = undefined;
        return at + literal.close.length;
      }
      at += fence?.[0].length ?? (line[at] === '\\' && !literal.raw ? 2 : 1);
    }

    const escapedLineBreak = at > line.length;
    if (!literal.multiline && !escapedLineBreak) this.#literal = undefined;
    return line.length;
  }
}

function opensAt({ open, after }: Literal, line: string, at: number): boolean {
  return line.startsWith(open, at) && (!after || matchAt(after, line, at) !== null);
}

function matchAt(sticky: RegExp, line: string, at: number): RegExpExecArray | null {
  sticky.lastIndex = at;
  return sticky.exec(line);
}
