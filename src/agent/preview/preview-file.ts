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

interface BinaryFormat {
  name: string;
  /** Matched against the first bytes, in hexadecimal. */
  start: RegExp;
  /** Text near the end of the file, where archives keep their index. */
  trailer?: string;
  /** The extensions that tell the truth about it. */
  extensions: string;
}

const TRAILER_BYTES = 64 * 1024;
const ZIP = /^504b(?:0304|0506)/;

const FORMATS: BinaryFormat[] = [
  {
    name: 'An Excel workbook (xlsx)',
    start: ZIP,
    trailer: 'xl/workbook.xml',
    extensions: 'xlsx xlsm',
  },
  { name: 'A Word document (docx)', start: ZIP, trailer: 'word/document.xml', extensions: 'docx' },
  { name: 'A zip archive', start: ZIP, extensions: 'zip ods odt pptx xlsb npz whl jar epub' },
  {
    name: 'An old Office file (xls, doc or ppt)',
    start: /^d0cf11e0a1b11ae1/,
    extensions: 'xls doc ppt',
  },
  { name: 'Data compressed with gzip', start: /^1f8b08/, extensions: 'gz tgz' },
  { name: 'Data compressed with bzip2', start: /^425a683.314159265359/, extensions: 'bz2' },
  { name: 'Data compressed with xz', start: /^fd377a585a00/, extensions: 'xz' },
  { name: 'Data compressed with Zstandard', start: /^28b52ffd/, extensions: 'zst' },
  { name: 'A Parquet table', start: /^5041523115/, trailer: 'PAR1', extensions: 'parquet pq' },
  { name: 'A PDF document', start: /^255044462d/, extensions: 'pdf' },
  {
    name: 'A SQLite database',
    start: /^53514c69746520666f726d6174203300/,
    extensions: 'db sqlite sqlite3',
  },
  { name: 'A PNG image', start: /^89504e470d0a1a0a/, extensions: 'png' },
  { name: 'A JPEG image', start: /^ffd8ff/, extensions: 'jpg jpeg' },
  { name: 'A GIF image', start: /^474946383[79]61/, extensions: 'gif' },
  { name: 'A WebP image', start: /^52494646.{8}57454250/, extensions: 'webp' },
  { name: 'A TIFF image', start: /^(?:49492a00|4d4d002a)/, extensions: 'tif tiff' },
];

/** Names a binary format by its magic bytes, and warns if the file's name says otherwise. */
function describeBinary(name: string, bytes: Buffer): string | undefined {
  const head = bytes.toString('hex', 0, 16);
  const tail = bytes.subarray(-TRAILER_BYTES);
  const format = FORMATS.find(
    ({ start, trailer = '' }) => start.test(head) && tail.includes(trailer),
  );
  if (!format) return undefined;

  const extension = extname(name).slice(1).toLowerCase();
  const isMisnamed = extension !== '' && !format.extensions.split(' ').includes(extension);
  return isMisnamed
    ? `${format.name}, despite its name. Do not read it as text.`
    : `${format.name}.`;
}
