import { type Language, normaliseLanguage } from '../core/language.js';
import { LiteralScanner } from './literal-scanner.js';

/** The start of a block: a Markdown fence or a `<code>` tag. */
export interface Opener {
  /** The text that ends the block. */
  closer: string;
  /** The language as the model named it, in lower case. Empty if it named none. */
  tag: string;
  /** Undefined for a block that is not to be run, such as JSON or a diagram. */
  language: Language | undefined;
  /** Code that shares the opener's line. */
  firstLine: string;
  /** The closer is on the opener's line too. */
  oneLine: boolean;
  /** How many block quotes the block stands in. */
  quoteDepth: number;
  /** Its indentation within them, list markers included. */
  indent: number;
}

/** The closer of a `<code>` block. */
export const CODE_CLOSER = '</code>';

/** What may follow a closer on a line that holds nothing else. */
export const AFTER_CLOSER = /^(?:<end_code>|<end_action>|<\/code>|<\/pre>)?$/;

// Repeats are bounded so that no line, however long, makes a pattern backtrack far.
const CONTAINERS = /^(?:[ \t]{0,80}(?:>|(?:[-*+]|\d{1,9}[.)])[ \t])){0,12}[ \t]*/;
const MARKER = /```+|~~~+|(?:<pre>)?<code(?: [^<>]{0,200})?>/g;
const TAG = /^\{?[ \t]?\.?(?:lang(?:uage)?[-=])?([\w+#-]+(?:\.\d+)?)/;
const TAG_ATTRIBUTE = /\blang(?:uage)?(?:-|=["']?)([\w+#-]+)/;
const STATEMENT = /^(?:(?:import|from|def|class|for|const|let) \S|[\w.]+(?:\(| = ))/;
const DATA_TAG = /^(?:jsonc?|ya?ml|toml|xml|html|csv|sql|text|txt|plaintext|output|markdown|md)$/;

const OTHER_TAGS = new Map<string, Language>([
  ['', 'python'],
  ['pycon', 'python'],
  ['python-repl', 'python'],
  ['tool_code', 'python'],
  ['console', 'bash'],
  ['shell-session', 'bash'],
  ['sh-session', 'bash'],
]);

/** The language of a block with this tag. An untagged block is Python. */
export function languageOfTag(tag: string): Language | undefined {
  return normaliseLanguage(tag) ?? OTHER_TAGS.get(tag);
}

/** The tag in a fence's info string: `python` in `{python}`, `Python:a.py` or `python title=a`. */
export function tagOf(info: string): string {
  return (TAG.exec(info)?.[1] ?? info).toLowerCase();
}

/** The block that a line of prose opens. A marker that is merely mentioned opens none. */
export function openerOf(line: string, untagged: Language): Opener | undefined {
  const prefix = CONTAINERS.exec(line)?.[0] ?? '';
  const content = line.slice(prefix.length).trimEnd();

  const [first, ...later] = content.matchAll(MARKER);
  // Earlier markers may be mentions or inline spans, so the last has a chance of its own.
  const last = blockAt(content, later.at(-1));
  const isPlainlyBlock = last?.tag || last?.closer === CODE_CLOSER;
  const block = blockAt(content, first) ?? (isPlainlyBlock ? last : undefined);
  if (!block) return undefined;

  const quotes = prefix.split('>');
  const margin = quotes.at(-1) ?? '';
  const indent = quotes.length > 1 ? margin.replace(/^ /, '').length : margin.length;
  const language = block.tag === '' ? untagged : languageOfTag(block.tag);
  return { ...block, language, quoteDepth: quotes.length - 1, indent };
}

type Block = Pick<Opener, 'closer' | 'tag' | 'firstLine' | 'oneLine'>;

function blockAt(content: string, marker: RegExpExecArray | undefined): Block | undefined {
  if (!marker) return undefined;

  const before = content.slice(0, marker.index).trimEnd();
  const after = content.slice(marker.index + marker[0].length).trimStart();
  return marker[0].startsWith('<')
    ? taggedBlock(before, marker[0], after)
    : fencedBlock(before, marker[0], after);
}

function taggedBlock(before: string, element: string, after: string): Block | undefined {
  // The fence that the tag wraps is the block.
  const wrapped = /^(?:```+|~~~+)/.exec(after)?.[0];
  if (wrapped) return fencedBlock('', wrapped, after.slice(wrapped.length).trimStart());

  const tag = TAG_ATTRIBUTE.exec(element)?.[1]?.toLowerCase() ?? '';
  const block = { closer: CODE_CLOSER, tag, firstLine: after, oneLine: false };
  if (after === '') return block;
  if (before !== '' && !/[.:!：。]$/.test(before)) return undefined;

  const span = splitAtCloser(after, CODE_CLOSER, tag);
  if (!span) return block;
  return span.endsLine ? { ...block, firstLine: span.code, oneLine: true } : undefined;
}

function fencedBlock(before: string, closer: string, info: string): Block | undefined {
  if (info.includes(closer)) return oneLineFence(before, closer, info);

  const tag = STATEMENT.test(info) ? '' : tagOf(info);
  const rest = info.slice(tag.length).trimStart();
  const block = { closer, tag, firstLine: STATEMENT.test(rest) ? rest : '', oneLine: false };
  if (before === '') return block;

  const introduced = /[:：][*_]{0,2}$/.test(before.slice(-3));
  const loneTag = /^[\w+#-]+$/.test(info);
  const known = tag !== '' && languageOfTag(tag) !== undefined;
  if (closer.startsWith('~') && !known) return undefined;
  return loneTag || (introduced && (info === '' || known)) ? block : undefined;
}

function oneLineFence(before: string, closer: string, info: string): Block | undefined {
  const word = /^[\w.-]+(?=[\s`~])/.exec(info)?.[0].toLowerCase() ?? '';
  const named = !STATEMENT.test(info) && (languageOfTag(word) || DATA_TAG.test(word));
  const tag = named ? word : '';

  const span = splitAtCloser(info.slice(tag.length).trimStart(), closer, tag);
  if (!span) return undefined;

  // Without a tag, only a line of its own tells a block from an inline span.
  const alone = before === '' && span.endsLine && closer.startsWith('`');
  const isBlock = tag ? before === '' || span.endsLine : alone;
  return isBlock && span.code ? { closer, tag, firstLine: span.code, oneLine: true } : undefined;
}

function splitAtCloser(text: string, closer: string, tag: string) {
  const scanner = new LiteralScanner(languageOfTag(tag) ?? 'python', closer);
  const at = scanner.scan(text).markerAt ?? text.lastIndexOf(closer);
  if (at < 0) return undefined;

  const endsLine = AFTER_CLOSER.test(text.slice(at + closer.length).trim());
  return { code: text.slice(0, at).trimEnd(), endsLine };
}
