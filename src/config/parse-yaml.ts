/** YAML text to plain data, remembering where each part stood. */
import {
  type Alias,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  type Node,
  Parser,
  parseDocument,
  type Scalar,
  visit,
  type YAMLError,
} from 'yaml';
import { type Mistake, type Path, quoteName, type TextMistake } from './mistakes.js';

const MAX_DEPTH = 32;
const MAX_VALUES = 10_000;
const TOO_DEEP = `this is nested over ${MAX_DEPTH} levels deep, or an alias holds itself.`;
const TOO_MANY = `there are over ${MAX_VALUES} keys and values, counting what each alias stands for.`;

/** Advice on the marks that word processors put in place of quotes. */
const SMART_QUOTES = 'these are typographic quotes. Use straight ones: \' or ".';

/** Advice on a path such as "C:\data". */
const BACKSLASHES =
  'a backslash in double quotes starts an escape. Put a Windows path in single quotes.';

/** Advice on the spaces that come with text from a web page. */
const ODD_SPACE = 'there is a non-breaking or other special space here. Type a plain one.';

/** A file that is sound enough to check further. */
export interface ParsedYaml {
  data: unknown;
  mistakes: TextMistake[];
  /** Where a mistake is, or failing that, the nearest thing that holds it. */
  offsetOf(mistake: Mistake): number;
}

/** Parses one document. `readText` makes the value of each string. */
export function parseYaml(
  text: string,
  readText: (value: string, path: Path) => unknown,
): ParsedYaml | { mistakes: TextMistake[] } {
  const tooDeepAt = offsetOfExcessDepth(text);
  if (tooDeepAt !== undefined) return { mistakes: [{ offset: tooDeepAt, message: TOO_DEEP }] };

  const document = parseDocument(text, { prettyErrors: false, uniqueKeys: false });
  const unknownTags = document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED');
  const errors = [...document.errors, ...unknownTags];
  if (errors.length > 0) return { mistakes: syntaxMistakes(text, errors) };

  const reader = new Reader(document.contents, readText);
  const data = reader.read(document.contents, [], 0);
  const { mistakes, excess } = reader;
  if (excess) return { mistakes: [excess] };
  return { data, mistakes, offsetOf: (mistake) => reader.offsetOf(mistake) };
}

/** Looks before the document is built, since building recurses. */
function offsetOfExcessDepth(text: string): number | undefined {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    if (parser.stack.length > MAX_DEPTH + 2) return parser.offset;
  }
  return undefined;
}

const startOf = (node: unknown) => (isNode(node) ? (node.range?.[0] ?? 0) : 0);

type Entries = Map<string, { key: unknown; value: unknown }>;

/** Follows aliases and merge keys itself, so that what they bring has a place in the file too. */
class Reader {
  readonly mistakes: TextMistake[] = [];
  excess: TextMistake | undefined;
  readonly #readText: (value: string, path: Path) => unknown;
  readonly #targets = new Map<Alias, Node | undefined>();
  readonly #offsets = new Map<string, { key: number; value: number }>();
  #count = 0;

  constructor(root: Node | null, readText: (value: string, path: Path) => unknown) {
    this.#readText = readText;
    const anchors = new Map<string, Node>();
    visit(root, {
      Node: (_, node) => {
        if (isAlias(node)) this.#targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
  }

  read(given: unknown, path: Path, depth: number): unknown {
    const node = this.#enter(given, depth);
    const child = (name: string | number, key: unknown, value: unknown) => {
      const offsets = { key: startOf(key), value: startOf(value) || startOf(key) };
      this.#offsets.set(JSON.stringify([...path, name]), offsets);
      return this.read(value, [...path, name], depth + 1);
    };

    if (isSeq(node)) return node.items.map((item, index) => child(index, item, item));
    if (isMap(node)) {
      const entries = [...this.#entries(node, depth)];
      return Object.fromEntries(
        entries.map(([name, { key, value }]) => [name, child(name, key, value)]),
      );
    }
    if (!isScalar(node)) return null;
    if (typeof node.value !== 'string') return node.value;
    this.#checkTyping(node);
    return this.#readText(node.value, path);
  }

  offsetOf({ path, inKey }: Mistake): number {
    const found = this.#offsets.get(JSON.stringify(path));
    if (found) return inKey ? found.key : found.value;
    if (path.length === 0) return 0;
    return this.offsetOf({ path: path.slice(0, -1), message: '', inKey: true });
  }

  /** What a node stands for, or nothing once a limit is passed. */
  #enter(node: unknown, depth: number): unknown {
    if (depth > MAX_DEPTH) this.excess ??= { offset: startOf(node), message: TOO_DEEP };
    if (++this.#count > MAX_VALUES) this.excess ??= { offset: startOf(node), message: TOO_MANY };
    if (this.excess) return undefined;
    if (!isAlias(node)) return node;

    const target = this.#targets.get(node);
    if (!target) this.#note(node, 'this alias has no &anchor above it. Quote text with a "*".');
    return target;
  }

  #entries(node: unknown, depth: number): Entries {
    const entries: Entries = new Map();
    if (!isMap(node)) return entries;

    const own = new Set<string>();
    for (const { key, value } of node.items) {
      if (!this.#enter(key, depth) && this.excess) break;
      if (!isScalar(key) || key.value === '__proto__') {
        this.#note(key, 'this cannot be a key. Quote text that starts with "{" or "[".');
        continue;
      }

      const name = String(key.value);
      if (name === '<<') {
        for (const [merged, entry] of this.#merged(value, depth + 1)) {
          if (!entries.has(merged)) entries.set(merged, entry);
        }
      } else if (own.has(name)) {
        this.#note(key, `duplicate key ${quoteName(name)}. Keep one of them.`);
      } else if (this.#checkTyping(key)) {
        own.add(name);
        entries.set(name, { key, value });
      }
    }
    return entries;
  }

  #merged(value: unknown, depth: number) {
    return (isSeq(value) ? value.items : [value]).flatMap((each) => {
      const source = this.#enter(each, depth);
      if (source && !isMap(source)) this.#note(each, '<< takes the alias of a mapping.');
      return [...this.#entries(source, depth)];
    });
  }

  /** Notes what is valid YAML, but not what its writer meant. Gives whether all was well. */
  #checkTyping(node: Scalar): boolean {
    const text = String(node.value);
    const before = this.mistakes.length;
    if (node.type === 'PLAIN' && /^[“”‘’„][^“”]*[“”‘’]$/.test(text)) this.#note(node, SMART_QUOTES);
    if (node.type === 'PLAIN' && /^\s|^\w+:\u00a0/.test(text)) {
      this.#note(node, ODD_SPACE);
    }
    // In "C:\tools\new.ts" every escape is a valid one.
    if (node.type === 'QUOTE_DOUBLE' && /^([a-z]:|\.\.?)[\p{Cc}\u00a0\u2028\u2029]/iu.test(text)) {
      this.#note(node, BACKSLASHES);
    }
    return this.mistakes.length === before;
  }

  #note(node: unknown, message: string): void {
    this.mistakes.push({ offset: startOf(node), message });
  }
}

/** The parser's errors in a user's terms, one for each line. None quotes the file. */
function syntaxMistakes(text: string, errors: readonly YAMLError[]): TextMistake[] {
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
