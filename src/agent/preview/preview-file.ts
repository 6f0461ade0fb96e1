import { decodeHead } from './decode-head.js';
import { describeBinary } from './describe-binary.js';
import { describeJson } from './describe-json.js';
import { describeTable } from './describe-table.js';
import { findTable } from './find-table.js';
import type { PreviewOptions } from './options.js';
import type { TextFile } from './python-line.js';
import { quote } from './quote.js';

/** The most that a preview may hold, whatever the file. */
export const MAX_PREVIEW_CHARS = 900;

const SHOWN_LINES = 5;
const MAX_LINE_CHARS = 150;

/**
 * A few lines that tell a model what a file holds and how to read it. Whatever they show of the
 * file is in string literals. It never throws: a file that cannot be described has no preview.
 */
export function previewFile(
  file: { name: string; data: Uint8Array },
  options: PreviewOptions,
): string | undefined {
  try {
    const { buffer, byteOffset, byteLength } = file.data;
    const lines = describe(file.name, Buffer.from(buffer, byteOffset, byteLength), options);

    // Lines go whole or not at all, since half of one would leave a quote open.
    while (lines.join('\n').length > MAX_PREVIEW_CHARS) lines.pop();
    return lines.join('\n');
  } catch {
    return undefined;
  }
}

function describe(name: string, bytes: Buffer, options: PreviewOptions): string[] {
  if (bytes.length === 0) return ['The file is empty.'];

  const format = describeBinary(name, bytes);
  if (format) return [format];

  const head = decodeHead(bytes);
  if (!head) return ['Binary data, not text.'];
  if (head.isWhole && head.text.trim() === '') return ['The file is blank.'];

  const file = { name, ...head };
  const { hasPandas, python = 'all', respell = (shape) => shape } = options;
  const style = { hasPandas, python, respell, maxChars: MAX_PREVIEW_CHARS };
  const json = describeJson(file, style);
  if (json) return json;

  const table = findTable(name, head);
  if (!table) return describeText(file);
  return describeTable(file, table, style);
}

function describeText({ text, encoding }: TextFile): string[] {
  const shown = text
    .split(/\r\n?|\n/)
    .map((line, index) => ({ line, number: index + 1 }))
    .filter(({ line }) => line.trim() !== '')
    .slice(0, SHOWN_LINES)
    .map(({ line, number }) => `Line ${number}: ${quote(line, MAX_LINE_CHARS)}`);
  return [`Text: encoding ${encoding}.`, ...shown];
}
