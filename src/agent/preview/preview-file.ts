/** What a model is told of a file that comes with its task. */
import { extname } from 'node:path';
import * as z from 'zod';
import type { Sandbox } from '../../backends/sandbox.js';
import type { LoadedFile } from '../../kernel/files.js';
import { toLiteral } from '../../tools/syntax.js';
import { quote } from './quote.js';
import { describeText } from './text.js';

/** The functions of guest/codewright_guest/previews.py, and what each lists. */
const LISTINGS = { sheets_of: 'Sheets', columns_of: 'Columns' };

interface Format {
  title: string;
  extensions: string;
  /** Matches the first bytes, in hexadecimal. */
  start: RegExp;
  /** Text near one end, as an archive's index has. */
  holds?: string;
  listing?: keyof typeof LISTINGS;
}

const ZIP = /^504b(?:0304|0506)/;

// biome-ignore format: one format on each line
const FORMATS: Format[] = [
  { title: 'An Excel workbook (xlsx)', extensions: 'xlsx xlsm', start: ZIP, holds: 'xl/workbook.xml', listing: 'sheets_of' },
  { title: 'An OpenDocument workbook (ods)', extensions: 'ods', start: ZIP, holds: 'opendocument.spreadsheet', listing: 'sheets_of' },
  { title: 'A Word document (docx)', extensions: 'docx', start: ZIP, holds: 'word/document.xml' },
  { title: 'A zip archive', extensions: 'zip odt pptx xlsb npz whl jar epub', start: ZIP, holds: 'PK\x05\x06' },
  { title: 'A zip archive or an Office file that has been cut short', extensions: 'zip xlsx xlsm ods docx pptx', start: ZIP },
  { title: 'An old Office file (xls, doc or ppt), or an encrypted one', extensions: 'xls doc ppt', start: /^d0cf11e0a1b11ae1/ },
  { title: 'Data compressed with gzip', extensions: 'gz tgz', start: /^1f8b08/ },
  { title: 'Data compressed with bzip2', extensions: 'bz2', start: /^425a683.314159265359/ },
  { title: 'Data compressed with xz', extensions: 'xz', start: /^fd377a585a00/ },
  { title: 'Data compressed with Zstandard', extensions: 'zst', start: /^28b52ffd/ },
  { title: 'A Parquet table', extensions: 'parquet pq', start: /^5041523115/, listing: 'columns_of' },
  { title: 'A PDF document', extensions: 'pdf', start: /^255044462d/ },
  { title: 'A SQLite database', extensions: 'db sqlite sqlite3', start: /^53514c69746520666f726d6174203300/ },
  { title: 'A PNG image', extensions: 'png', start: /^89504e470d0a1a0a/ },
  { title: 'A JPEG image', extensions: 'jpg jpeg', start: /^ffd8ff/ },
  { title: 'A GIF image', extensions: 'gif', start: /^474946383[79]61/ },
  { title: 'A WebP image', extensions: 'webp', start: /^52494646.{8}57454250/ },
  { title: 'A TIFF image', extensions: 'tif tiff', start: /^(?:49492a00|4d4d002a)/ },
];

const END_BYTES = 256 * 1024;
const LISTING_TIMEOUT_MS = 15_000;
const MAX_LISTED = 60;
const MAX_NAME_CHARS = 60;

/** A few lines on what a file holds. Whatever they show of it is in literals. */
export async function previewFile(
  file: LoadedFile,
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<string[]> {
  const bytes = Buffer.from(file.data.buffer, file.data.byteOffset, file.data.length);
  if (bytes.length === 0) return ['The file is empty.'];

  const head = bytes.toString('hex', 0, 16);
  const ends = [bytes.subarray(0, 100), bytes.subarray(-END_BYTES)];
  const format = FORMATS.find(
    ({ start, holds = '' }) => start.test(head) && ends.some((end) => end.includes(holds)),
  );
  if (!format) return describeText(bytes);

  const { title, extensions, listing } = format;
  const extension = extname(file.name).slice(1).toLowerCase();
  const isMisnamed = extension !== '' && !extensions.split(' ').includes(extension);
  const parts = listing ? await listParts(file, listing, sandbox, signal) : [];
  return [`${title}${isMisnamed ? ', despite its name' : ''}.`, ...parts];
}

const namedParts = z.array(z.tuple([z.string(), z.string()]));

/** Has a kernel of its own read the file. If that fails, the model's code will show why. */
async function listParts(
  { name, data }: LoadedFile,
  listing: keyof typeof LISTINGS,
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<string[]> {
  const kernel = await sandbox.open({ signal, sealed: true });
  try {
    await kernel.writeFile(name, data);
    const code = `from codewright_guest.previews import *\nfinal_answer(${listing}(${toLiteral(name)}))`;
    const cell = await kernel.run(code, { trusted: true, timeoutMs: LISTING_TIMEOUT_MS, signal });
    const parts = namedParts.safeParse(cell.answer?.value).data;
    if (!parts) return [];

    const shown = parts.slice(0, MAX_LISTED).map(([part, note]) => {
      const aside = quote(note, MAX_NAME_CHARS).replace(/^"([\w ]*)"$/, '$1');
      return quote(part, MAX_NAME_CHARS) + (aside && ` (${aside})`);
    });
    if (parts.length > MAX_LISTED) shown.push(`and ${parts.length - MAX_LISTED} more`);
    return [`${LISTINGS[listing]}: ${shown.join(', ')}`];
  } finally {
    await kernel.close();
  }
}
