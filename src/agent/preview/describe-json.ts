/** The preview of JSON or JSON Lines: a line of Python that reads it, and a sketch of its shape. */
import { isRecord } from '../../core/values.js';
import {
  MAX_PREVIEW_CHARS,
  openCall,
  type PreviewOptions,
  quote,
  type TextFile,
} from './text-file.js';

/** How deep a sketch goes, and how many keys of each object it shows. */
type Detail = { depth: number; keys: number };

const SAMPLED_ITEMS = 100;

/** From the fullest sketch to the barest. The first that fits is used. */
const DETAILS = [5, 4, 3, 2, 1].flatMap((depth) => [24, 8].map((keys) => ({ depth, keys })));

/**
 * Strings, perhaps cut short; punctuation; and the constants that Python allows and JSON does not.
 */
const TOKEN = /"(?:[^"\\]|\\.)*"?|[[\]{},]|NaN|-?Infinity/gs;

/** The lines of a preview of JSON or JSON Lines, or nothing if the file is neither. */
export function describeJson(
  file: TextFile,
  { python = 'all', respell = (shape) => shape }: PreviewOptions,
): string[] | undefined {
  if (!/^\s*[[{]/.test(file.text)) return undefined;

  const records = parseLines(file);
  const values = records ?? parse(file.isWhole ? file.text : closeCutJson(file.text));
  if (!values) return undefined;

  const read = records
    ? `rows = [json.loads(line) for line in ${openCall(file)} if line.strip()]`
    : `data = json.load(${openCall(file)})`;
  const facts = [
    `${records ? 'JSON Lines' : 'JSON'}: encoding ${file.encoding}.`,
    ...(python === 'all' ? [`Read it with: import json; ${read}`] : []),
  ];

  const label = `${records ? 'Each line' : 'Shape'}${file.isWhole ? '' : ', judged by the start'}: `;
  for (const detail of DETAILS) {
    const lines = [...facts, label + respell(sketch(values, detail))];
    if (lines.join('\n').length <= MAX_PREVIEW_CHARS) return lines;
  }
  return facts;
}

/** The value in a list of its own, so that any value can be told from a failure. */
function parse(text: string): unknown[] | undefined {
  try {
    return [JSON.parse(text.replace(TOKEN, (token) => (/^[-NI]/.test(token) ? '0.5' : token)))];
  } catch {
    return undefined;
  }
}

function parseLines({ name, text, isWhole }: TextFile): unknown[] | undefined {
  const lines = text.split(/[\r\n]+/).filter((line) => line.trim() !== '');
  if (lines.length < 2 && !/\.(?:jsonl|ndjson)$/i.test(name)) return undefined;
  if (!isWhole) lines.push(closeCutJson(lines.pop() ?? '') || (lines[0] ?? ''));

  const records = lines.slice(0, SAMPLED_ITEMS).map(parse);
  return records.includes(undefined) ? undefined : records.flat();
}

/** Makes the start of a document whole, by ending it after its last complete member. */
function closeCutJson(text: string): string {
  let end = 0;
  const closers: string[] = [];
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (token === '[') closers.push(']');
    else if (token === '{') closers.push('}');
    else if (token === ']' || token === '}') closers.pop();
    else if (token !== ',') continue;
    end = token === ',' ? index : index + 1;
  }
  return text.slice(0, end) + closers.reverse().join('');
}

/** One shape for all the values, in Python's type names. A key that some lack is marked `?`. */
function sketch(values: unknown[], detail: Detail): string {
  const inner = { ...detail, depth: detail.depth - 1 };
  const shapes = new Set(values.flatMap((value) => scalarType(value) ?? []));
  const lists = values.filter((value) => Array.isArray(value));
  const objects = values.filter(isRecord);

  if (lists.length > 0) {
    const items = lists.flat().slice(0, SAMPLED_ITEMS);
    shapes.add(detail.depth > 0 ? `[${sketch(items, inner)}]` : 'list');
  }
  if (objects.length > 0) {
    shapes.add(detail.depth > 0 ? `{${sketchMembers(objects, inner)}}` : 'dict');
  }
  return [...shapes].join(' | ');
}

function sketchMembers(objects: Record<string, unknown>[], detail: Detail) {
  const keys = [...new Set(objects.flatMap(Object.keys))];
  const members = keys.slice(0, detail.keys).map((key) => {
    const values = objects.filter((each) => Object.hasOwn(each, key)).map((each) => each[key]);
    return `${quote(key)}${values.length < objects.length ? '?' : ''}: ${sketch(values, detail)}`;
  });
  if (keys.length > members.length) members.push(`… ${keys.length - members.length} more`);
  return members.join(', ');
}

function scalarType(value: unknown): string | undefined {
  if (value === null) return 'None';
  if (typeof value === 'number') return Number.isInteger(value) ? 'int' : 'float';
  if (typeof value === 'boolean') return 'bool';
  return typeof value === 'string' ? 'str' : undefined;
}
