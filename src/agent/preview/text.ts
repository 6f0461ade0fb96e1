/** The preview of text: its real first and last lines, and for JSON a sketch of its shape. */
import { isUtf8 } from 'node:buffer';
import { markedEncoding } from '../../core/decode-text.js';
import { tryJson } from '../../core/unknown-values.js';
import { isRecord } from '../../core/values.js';
import { quote, quoteBytes } from './quote.js';

const FIRST_LINES = 6;
const LAST_LINES = 3;
const MAX_LINE_CHARS = 160;
// A wide table's names are worth more than its rows.
const MAX_LONGEST_CHARS = 800;
const WHOLE_BYTES = 4 * 2 ** 20;
const END_BYTES = 64 * 1024;

const UNKNOWN =
  'It is not UTF-8, and nothing says what it is, so these are its bytes. Try encodings such as cp1252, cp1251, gbk and cp932, and print some lines to see which gives real words.';

/** Says only what is certain of bytes that are in no known binary format. */
export function describeText(bytes: Buffer): string[] {
  const marked = markedEncoding(bytes);
  const encoding = marked ?? (isUtf8(bytes) ? 'utf-8' : undefined);
  const decode = (part: Buffer) =>
    encoding ? new TextDecoder(encoding).decode(part) : part.toString('latin1');
  const isWhole = bytes.length <= WHOLE_BYTES;
  const start = decode(isWhole ? bytes : bytes.subarray(0, END_BYTES));
  if (start.includes('\0')) {
    const first = quoteBytes(bytes.toString('latin1', 0, 40), MAX_LINE_CHARS);
    return [`Binary data, or text in an encoding such as UTF-16 or UTF-32. It begins ${first}`];
  }

  const lines = linesOf(start);
  // UTF-16 must be taken up at an even place. The first of these lines may be a part of one.
  const last = isWhole
    ? lines.slice(FIRST_LINES)
    : linesOf(decode(bytes.subarray((bytes.length - END_BYTES) & ~1))).slice(1);
  // A total may stand above blank lines and footnotes.
  const end = last.filter((line) => line.trim() !== '').slice(-LAST_LINES);
  const shown = [...lines.slice(0, FIRST_LINES), ...end];
  const widest = shown.findIndex(({ length }) => length > MAX_LINE_CHARS);
  const skips = !isWhole || last.length > end.length;
  const numbered = skips ? Math.min(FIRST_LINES, lines.length) : shown.length;
  const quoted = shown.map((line, index) => {
    const maxChars = index === widest ? MAX_LONGEST_CHARS : MAX_LINE_CHARS;
    const place = index < numbered ? `Line ${index + 1}: ` : '';
    return place + (encoding ? quote : quoteBytes)(line, maxChars);
  });
  if (skips) quoted.splice(numbered, 0, 'It ends with:');

  const hasMark = bytes.toString('hex', 0, 3) === 'efbbbf';
  const name = marked ? 'utf-16' : hasMark ? 'utf-8-sig' : 'utf-8';
  const count = isWhole ? `${lines.length} line${lines.length === 1 ? '' : 's'}` : 'Its ends';
  const heading = encoding ? `Text in ${name}. ${count}:` : `${UNKNOWN} ${count}:`;
  return [heading, ...quoted, ...(isWhole && encoding ? describeJson(start) : [])];
}

/** Without the blank ones at the end. */
function linesOf(text: string): string[] {
  const lines = text.split(/\r\n?|\n/);
  return lines.slice(0, lines.findLastIndex((line) => line.trim() !== '') + 1);
}

const MAX_SHAPE_CHARS = 600;
const MAX_KEYS = 24;
const MAX_KEY_CHARS = 40;

function describeJson(text: string): string[] {
  const value = tryJson(text);
  if (value === undefined) return [];
  const sketches = [4, 3, 2, 1, 0].map((depth) => sketch([value], depth));
  return [`As JSON: ${sketches.find(({ length }) => length <= MAX_SHAPE_CHARS)}`];
}

/** One shape for all the values. A key that some lack is marked `?`. */
function sketch(values: unknown[], depth: number): string {
  const scalars = values.filter((value) => typeof value !== 'object' || value === null);
  const shapes = new Set<string>(scalars.map((value) => (value === null ? 'null' : typeof value)));
  const lists = values.filter((value) => Array.isArray(value));
  const objects = values.filter(isRecord);
  if (lists.length > 0) shapes.add(`[${depth > 0 ? sketch(lists.flat(), depth - 1) : '…'}]`);
  if (objects.length > 0) shapes.add(`{${depth > 0 ? sketchMembers(objects, depth - 1) : '…'}}`);
  return [...shapes].join(' | ');
}

function sketchMembers(objects: Record<string, unknown>[], depth: number): string {
  const keys = [...new Set(objects.flatMap(Object.keys))];
  const members = keys.slice(0, MAX_KEYS).map((key) => {
    const values = objects.filter((each) => Object.hasOwn(each, key)).map((each) => each[key]);
    const mark = values.length < objects.length ? '?' : '';
    return `${quote(key, MAX_KEY_CHARS)}${mark}: ${sketch(values, depth)}`;
  });
  if (keys.length > MAX_KEYS) members.push(`… ${keys.length - MAX_KEYS} more`);
  return members.join(', ');
}
