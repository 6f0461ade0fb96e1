/** What a model is told of a file that comes with its task. */
import { extname } from 'node:path';
import { describeJson } from './describe-json.js';
import { describeTable } from './describe-table.js';
import { findTable } from './find-table.js';
import {
  decodeHead,
  MAX_PREVIEW_CHARS,
  type PreviewOptions,
  quote,
  type TextFile,
} from './text-file.js';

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

  const file = decodeHead(name, bytes);
  if (!file) return ['Binary data, not text.'];
  if (file.isWhole && file.text.trim() === '') return ['The file is blank.'];

  const json = describeJson(file, options);
  if (json) return json;

  const table = findTable(file);
  return table ? describeTable(file, table, options) : describeText(file);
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

const TRAILER_BYTES = 64 * 1024;
const ZIP = /^504b(?:0304|0506)/;

/** `start` matches the first bytes in hexadecimal. `trailer` is near the end, as an index is. */
const FORMATS: [title: string, extensions: string, start: RegExp, trailer?: string][] = [
  ['An Excel workbook (xlsx)', 'xlsx xlsm', ZIP, 'xl/workbook.xml'],
  ['A Word document (docx)', 'docx', ZIP, 'word/document.xml'],
  ['A zip archive', 'zip ods odt pptx xlsb npz whl jar epub', ZIP],
  ['An old Office file (xls, doc or ppt)', 'xls doc ppt', /^d0cf11e0a1b11ae1/],
  ['Data compressed with gzip', 'gz tgz', /^1f8b08/],
  ['Data compressed with bzip2', 'bz2', /^425a683.314159265359/],
  ['Data compressed with xz', 'xz', /^fd377a585a00/],
  ['Data compressed with Zstandard', 'zst', /^28b52ffd/],
  ['A Parquet table', 'parquet pq', /^5041523115/, 'PAR1'],
  ['A PDF document', 'pdf', /^255044462d/],
  ['A SQLite database', 'db sqlite sqlite3', /^53514c69746520666f726d6174203300/],
  ['A PNG image', 'png', /^89504e470d0a1a0a/],
  ['A JPEG image', 'jpg jpeg', /^ffd8ff/],
  ['A GIF image', 'gif', /^474946383[79]61/],
  ['A WebP image', 'webp', /^52494646.{8}57454250/],
  ['A TIFF image', 'tif tiff', /^(?:49492a00|4d4d002a)/],
];

/** Names a binary format by its magic bytes, and warns if the file's name says otherwise. */
function describeBinary(name: string, bytes: Buffer): string | undefined {
  const head = bytes.toString('hex', 0, 16);
  const tail = bytes.subarray(-TRAILER_BYTES);
  const [title, extensions = ''] =
    FORMATS.find(([, , start, trailer = '']) => start.test(head) && tail.includes(trailer)) ?? [];
  if (!title) return undefined;

  const extension = extname(name).slice(1).toLowerCase();
  const isMisnamed = extension !== '' && !extensions.split(' ').includes(extension);
  return isMisnamed ? `${title}, despite its name. Do not read it as text.` : `${title}.`;
}
