/** A text file's start and its encoding, and how to quote from it safely. */
import { isUtf8 } from 'node:buffer';

/** The start of a text file, and how Python should open it. */
export interface TextFile {
  name: string;
  /** Without any byte order mark. */
  text: string;
  /** Whether `text` is the whole file. */
  isWhole: boolean;
  /** The codec's name in Python. */
  encoding: string;
  /** The file marks its encoding and then breaks it, so strict decoding would raise. */
  isDamaged?: boolean;
}

/** What suits the code that will read the file. */
export interface PreviewOptions {
  hasPandas: boolean;
  /** Which lines of Python to offer. `restricted` ones need no `open`. Default: all. */
  python?: 'all' | 'restricted' | 'none';
  /** Rewrites a JSON shape, which has Python's type names. */
  respell?(shape: string): string;
}

/** The most that a preview may hold, whatever the file. */
export const MAX_PREVIEW_CHARS = 900;

const HEAD_BYTES = 128 * 1024;

/** Python's cp1252 raises on these bytes. */
const UNDEFINED_IN_CP1252 = [0x81, 0x8d, 0x8f, 0x90, 0x9d];

/** Control characters, but for those that logs and old editors leave in text. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const BINARY_CHARACTERS = /[\x00-\x07\x0e-\x19\x1c-\x1f]/g;
const MAX_BINARY_SHARE = 0.02;

/** Decodes the start of a file, or gives nothing if it is not text. */
export function decodeHead(name: string, bytes: Buffer): TextFile | undefined {
  const head = bytes.subarray(0, HEAD_BYTES);
  const decoded = decodeUnicode(head, bytes) ?? decode8Bit(head, bytes);
  const { text } = decoded;

  const binaryCount = text.match(BINARY_CHARACTERS)?.length ?? 0;
  if (binaryCount > text.length * MAX_BINARY_SHARE) return undefined;
  return { ...decoded, name, isWhole: head.length === bytes.length };
}

type Decoded = Omit<TextFile, 'name' | 'isWhole'>;

function decodeUnicode(head: Buffer, whole: Buffer): Decoded | undefined {
  const mark = head.toString('hex', 0, 4);
  const utf16 = (encoding: string, order: 'le' | 'be') => ({
    encoding,
    text: decode(head, `utf-16${order}`),
    isDamaged: whole.length % 2 === 1,
  });

  if (mark === 'fffe0000' || mark === '0000feff') {
    return { encoding: 'utf-32', text: decodeUtf32(head) };
  }
  if (mark.startsWith('fffe')) return utf16('utf-16', 'le');
  if (mark.startsWith('feff')) return utf16('utf-16', 'be');
  if (mark.startsWith('efbbbf')) {
    return { encoding: 'utf-8-sig', text: decode(head, 'utf-8'), isDamaged: !isUtf8(whole) };
  }

  // This comes before UTF-8, since ASCII in UTF-16 is valid UTF-8 too.
  const order = unmarkedByteOrder(head);
  if (order) return utf16(`utf-16-${order}`, order);
  return isUtf8(whole) ? { encoding: 'utf-8', text: decode(head, 'utf-8') } : undefined;
}

function decode8Bit(head: Buffer, whole: Buffer): Decoded {
  return UNDEFINED_IN_CP1252.some((byte) => whole.includes(byte))
    ? { encoding: 'latin-1', text: head.toString('latin1') }
    : { encoding: 'cp1252', text: decode(head, 'windows-1252') };
}

/** In any script, UTF-16 gives digits, separators and line ends a zero byte, all on one side. */
function unmarkedByteOrder(head: Buffer): 'le' | 'be' | undefined {
  const sample = head.subarray(0, 4096);
  const zerosAt = (side: number) =>
    sample.filter((byte, index) => byte === 0 && index % 2 === side).length;
  const [even, odd] = [zerosAt(0), zerosAt(1)];

  if (even + odd < sample.length / 40) return undefined;
  if (odd > even * 4) return 'le';
  return even > odd * 4 ? 'be' : undefined;
}

/**
 * Streaming holds back a character that the head cuts in two. It also avoids a shortcut in Node 20
 * that reads windows-1252 as Latin-1, and so loses the euro sign.
 */
function decode(head: Buffer, label: string): string {
  return new TextDecoder(label).decode(head, { stream: true });
}

function decodeUtf32(head: Buffer): string {
  let text = '';
  for (let offset = 4; offset + 4 <= head.length; offset += 4) {
    const code = head[0] === 0 ? head.readUInt32BE(offset) : head.readUInt32LE(offset);
    text += code <= 0x10ffff ? String.fromCodePoint(code) : '\ufffd';
  }
  return text;
}

/** What could start a line, a fence or a chat template's token, and what a reader cannot see. */
const UNSAFE = /[\p{C}\p{Default_Ignorable_Code_Point}`]|[^\P{Z} ]|<(?=\|)/gu;

const MAX_ITEM_CHARS = 40;

/** The exact text as a Python string literal on one line. */
export function toPythonString(text: string): string {
  return JSON.stringify(text).replace(UNSAFE, (character) => {
    const digits = (character.codePointAt(0) ?? 0).toString(16);
    return digits.length > 4 ? `\\U${digits.padStart(8, '0')}` : `\\u${digits.padStart(4, '0')}`;
  });
}

/** A literal of at most `maxChars`. A cut is marked outside the quotes, where no data can be. */
export function quote(text: string, maxChars = MAX_ITEM_CHARS): string {
  const whole = toPythonString(text.slice(0, maxChars));
  if (whole.length <= maxChars) return whole;

  const kept = [...text.slice(0, maxChars)];
  while (kept.length > 0 && toPythonString(kept.join('')).length >= maxChars) kept.pop();
  return `${toPythonString(kept.join(''))}…`;
}

/** As many of the items as fit in `maxChars`, quoted, and a count of the rest. */
export function quoteList(items: readonly string[], maxChars: number): string {
  const listOf = (shown: string[]) => {
    const rest = items.length - shown.length;
    return `[${[...shown, ...(rest > 0 ? [`… ${rest} more`] : [])].join(', ')}]`;
  };

  // No item takes fewer than four characters, so the rest need not be looked at.
  const shown = items.slice(0, Math.max(0, maxChars / 4)).map((item) => quote(item));
  while (shown.length > 0 && listOf(shown).length > maxChars) shown.pop();
  return listOf(shown);
}

/** Keyword arguments as Python source. One that is false or undefined is left out. */
type Arguments = Record<string, string | number | false | undefined>;

/** A call to `open`. It always names the encoding, since the default depends on the locale. */
export function openCall({ name, encoding, isDamaged }: TextFile, more?: Arguments): string {
  return pythonCall('open', toPythonString(name), {
    encoding: toPythonString(encoding),
    errors: isDamaged && '"replace"',
    ...more,
  });
}

/** A call with one positional argument. */
export function pythonCall(name: string, subject: string, keywords: Arguments): string {
  const given = Object.entries(keywords).filter(
    ([, value]) => value !== false && value !== undefined,
  );
  return `${name}(${[subject, ...given.map(([key, value]) => `${key}=${value}`)].join(', ')})`;
}
