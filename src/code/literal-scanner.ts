import type { Language } from '../core/language.js';

interface Syntax {
  /** Finds the next thing that matters in code. See {@link tokensOf}. */
  tokens: RegExp;
  /** The openers of the literals that may span lines. */
  multiline: readonly string[];
  /** The openers of those in which a backslash is an ordinary character. */
  raw: readonly string[];
}

const HEREDOC = /(?<!<)<<-?[ \t]*(?<heredoc>'[^']{1,80}'|"[^"]{1,80}"|\\?[A-Za-z_][\w.-]*)/;

/** Three backticks are Markdown's, even in JavaScript, where they could be template quotes. */
const MARKER_OR_ESCAPE = /```+|~~~+|<\/code>|\\./;
const BACKTICK_FENCE = /```+/y;

const JAVASCRIPT: Syntax = {
  // A slash is an operator, unless it comes where a value would.
  tokens: tokensOf(
    /(?<comment>\/\/)/,
    /(?<opener>[`"']|\/\*|(?<=(?:^|[(,=:[!&|?{;>]|return) ?)\/)/,
  ),
  multiline: ['`', '/*'],
  raw: ['/*'],
};

const SYNTAXES: Record<Language, Syntax> = {
  python: {
    tokens: tokensOf(/(?<comment>#)/, /(?<opener>"""|'''|["'])/),
    multiline: ['"""', "'''"],
    raw: [],
  },
  bash: {
    tokens: tokensOf(/(?<=^|[\s;&|(])(?<comment>#)/, /(?<opener>\$'|["'])/, HEREDOC),
    multiline: ["$'", "'", '"'],
    raw: ["'"],
  },
  javascript: JAVASCRIPT,
  typescript: JAVASCRIPT,
};

/** Any other literal ends as it began. */
const CLOSERS: Record<string, string> = { "$'": "'", '/*': '*/' };

/** Joins the patterns of a language's `comment`, its literals' `opener` and its `heredoc`. */
function tokensOf(...patterns: RegExp[]): RegExp {
  return new RegExp([MARKER_OR_ESCAPE, ...patterns].map(({ source }) => source).join('|'), 'gs');
}

/** Follows strings and comments from line to line: enough to tell a block's end from its data. */
export class LiteralScanner {
  readonly #syntax: Syntax;
  readonly #marker: string;
  /** That of the literal that is open. */
  #opener: string | undefined;
  /** The words that end the pending heredocs, the next one last. */
  #heredocs: string[] = [];

  constructor(language: Language, marker: string) {
    this.#syntax = SYNTAXES[language];
    this.#marker = marker;
  }

  /** Whether the next line begins inside a string, a heredoc or a block comment. */
  get inString(): boolean {
    return this.#opener !== undefined || this.#heredocs.length > 0;
  }

  /**
   * Reads the next line. Says where the marker first stands outside strings and comments, and
   * whether a string that began on an earlier line ended.
   */
  scan(line: string): { markerAt?: number; endedString: boolean } {
    if (this.#heredocs.length > 0) {
      const endedString = line.trim() === this.#heredocs.at(-1);
      if (endedString) this.#heredocs.pop();
      return { endedString };
    }

    const { tokens } = this.#syntax;
    const beganInString = this.inString;
    tokens.lastIndex = this.#skipLiteral(line, 0);
    const endedString = beganInString && !this.inString;
    let markerAt: number | undefined;

    for (
      let token = tokens.exec(line);
      token && !token.groups?.comment;
      token = tokens.exec(line)
    ) {
      const { heredoc, opener } = token.groups ?? {};
      if (line.startsWith(this.#marker, token.index)) markerAt ??= token.index;
      if (heredoc) this.#heredocs.push(heredoc.replace(/^\\|^(["'])(.*)\1$/s, '$2'));
      this.#opener = opener;
      tokens.lastIndex = this.#skipLiteral(line, tokens.lastIndex);
    }
    this.#heredocs.reverse();
    return { markerAt, endedString };
  }

  /** Returns where code resumes, which is the line's end if the open literal goes on. */
  #skipLiteral(line: string, from: number): number {
    const opener = this.#opener;
    if (!opener) return from;
    const closer = CLOSERS[opener] ?? opener;
    const isRaw = this.#syntax.raw.includes(opener);

    let at = from;
    while (at < line.length) {
      BACKTICK_FENCE.lastIndex = at;
      const fence = BACKTICK_FENCE.exec(line);
      if (!fence && line.startsWith(closer, at)) {
        this.#opener = undefined;
        return at + closer.length;
      }
      at += fence?.[0].length ?? (line[at] === '\\' && !isRaw ? 2 : 1);
    }

    const escapedLineBreak = at > line.length;
    if (!this.#syntax.multiline.includes(opener) && !escapedLineBreak) this.#opener = undefined;
    return line.length;
  }
}
