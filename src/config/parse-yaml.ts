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
  type Pair,
  Parser,
  parseDocument,
  type Scalar,
  visit,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { type Mistake, type Path, quoteName, type TextMistake } from './mistakes.js';

const MAX_DEPTH = 32;
const MAX_VALUES = 10_000;
const TOO_DEEP = `this is nested over ${MAX_DEPTH} levels deep, or an alias holds itself.`;
const TOO_MANY = `there are over ${MAX_VALUES} keys and values, counting what each alias stands for.`;

const SMART_QUOTES = 'these are typographic quotes. Use straight ones: \' or ".';
const ODD_SPACE = 'there is a non-breaking or other special space here. Type a plain one.';
const BACKSLASHES =
  'a backslash in double quotes starts an escape. Put a Windows path in single quotes.';

/** A file that is sound enough to check further. */
interface ParsedYaml {
  data: unknown;
  mistakes: TextMistake[];
  /** Where a mistake is, or failing that, the nearest thing that holds it. */
  offsetOf(mistake: Omit<Mistake, 'message'>): number;
}

/** What to make of each string, and the error for mistakes that leave nothing to check further. */
interface Reading {
  readText(value: string, path: Path): unknown;
  refusal(mistakes: TextMistake[]): Error;
}

/** Parses one document. */
export function parseYaml(text: string, reading: Reading): ParsedYaml {
  // The parser recurses, and a deep enough file makes it abort the process.
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    const isTooDeep = parser.stack.length > MAX_DEPTH + 2;
    if (isTooDeep) throw reading.refusal([{ offset: parser.offset, message: TOO_DEEP }]);
  }

  const document = parseDocument(text, { prettyErrors: false, uniqueKeys: false });
  const unknownTags = document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED');
  const errors = [...document.errors, ...unknownTags];
  if (errors.length > 0) throw reading.refusal(syntaxMistakes(text, errors));
  return readTree(document.contents, reading);
}

const startOf = (node: unknown) => (isNode(node) ? (node.range?.[0] ?? 0) : 0);

/** Follows aliases and merge keys itself, so that what they bring has a place in the file too. */
function readTree(root: Node | null, { readText, refusal }: Reading): ParsedYaml {
  const mistakes: TextMistake[] = [];
  const note = (node: unknown, message: string) =>
    mistakes.push({ offset: startOf(node), message });
  const pairs = new Map<string, { key: unknown; value: unknown }>();
  const anchors = new Map<string, Node>();
  const targets = new Map<Alias, Node | undefined>();
  let count = 0;

  visit(root, {
    Node(_, node) {
      if (isAlias(node)) targets.set(node, anchors.get(node.source));
      else if (node.anchor) anchors.set(node.anchor, node);
    },
  });

  function read(given: unknown, path: Path): unknown {
    const node = enter(given, path.length);
    const child = (name: string | number, pair: { key: unknown; value: unknown }) => {
      pairs.set(JSON.stringify([...path, name]), pair);
      return read(pair.value, [...path, name]);
    };

    if (isSeq(node))
      return node.items.map((item, index) => child(index, { key: item, value: item }));
    if (isMap(node)) {
      const entries = [...entriesOf(node, path.length)];
      return Object.fromEntries(entries.map(([name, pair]) => [name, child(name, pair)]));
    }
    if (!isScalar(node)) return null;
    const slip = slipIn(node);
    if (slip) note(node, slip);
    return typeof node.value === 'string' ? readText(node.value, path) : node.value;
  }

  /** What a node stands for. It counts towards the limits. */
  function enter(node: unknown, depth: number): unknown {
    const excess = (depth > MAX_DEPTH && TOO_DEEP) || (++count > MAX_VALUES && TOO_MANY);
    if (excess) throw refusal([{ offset: startOf(node), message: excess }]);
    if (!isAlias(node)) return node;

    const target = targets.get(node);
    if (!target) note(node, 'this alias has no &anchor above it. Quote text with a "*".');
    return target;
  }

  function entriesOf(map: YAMLMap, depth: number): Map<string, Pair> {
    const entries = new Map<string, Pair>();
    const own = new Set<string>();

    for (const pair of map.items) {
      enter(pair.key, depth);
      const name = isScalar(pair.key) ? String(pair.key.value) : '';
      const problem = problemWithKey(pair.key, own);
      if (problem) note(pair.key, problem);
      else if (name === '<<') merge(pair.value, entries, depth + 1);
      else {
        own.add(name);
        entries.set(name, pair);
      }
    }
    return entries;
  }

  function merge(value: unknown, entries: Map<string, Pair>, depth: number): void {
    for (const each of isSeq(value) ? value.items : [value]) {
      const source = enter(each, depth);
      if (source && !isMap(source)) note(each, '<< takes the alias of a mapping.');
      for (const [name, pair] of isMap(source) ? entriesOf(source, depth) : []) {
        if (!entries.has(name)) entries.set(name, pair);
      }
    }
  }

  function offsetOf({ path, inKey }: Omit<Mistake, 'message'>): number {
    const pair = pairs.get(JSON.stringify(path));
    if (pair) return (!inKey && startOf(pair.value)) || startOf(pair.key);
    return path.length === 0 ? 0 : offsetOf({ path: path.slice(0, -1), inKey: true });
  }

  return { data: read(root, []), mistakes, offsetOf };
}

function problemWithKey(key: unknown, earlier: Set<string>): string | undefined {
  if (!isScalar(key) || key.value === '__proto__') {
    return 'this cannot be a key. Quote text that starts with "{" or "[".';
  }
  const name = String(key.value);
  return earlier.has(name) ? `duplicate key ${quoteName(name)}. Keep one of them.` : slipIn(key);
}

/** Advice on what is valid YAML, but not what its writer meant. */
function slipIn({ type, value }: Scalar): string | undefined {
  const text = String(value);
  if (type === 'PLAIN' && /^[“”‘’„][^“”]*[“”‘’]$/.test(text)) return SMART_QUOTES;
  if (type === 'PLAIN' && /^\s|^\w+:\u00a0/.test(text)) return ODD_SPACE;
  // In "C:\tools\new.ts" every escape is a valid one.
  const isEscapedPath = /^([a-z]:|\.\.?)[\p{Cc}\u00a0\u2028\u2029]/iu.test(text);
  return type === 'QUOTE_DOUBLE' && isEscapedPath ? BACKSLASHES : undefined;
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
