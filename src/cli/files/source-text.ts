import { decodeText } from '../../core/decode-text.js';
import { readHostFile } from '../../kernel/kernel-files.js';
import { UsageError } from '../exit.js';

const MAX_BYTES = 4 * 1024 * 1024;
// PEP 263: a comment on one of the first two lines.
const CODING_LINE = /^(?:[^\r\n]*(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)/;

/** The text of a file, or of stdin for `-`, in whichever encoding it is marked with. */
export async function readSourceText(path: string, { isPython = false } = {}): Promise<string> {
  const name = path === '-' ? 'The input' : path;
  const bytes =
    path === '-' ? await readStdin() : await readHostFile(path, MAX_BYTES, () => tooLong(name));
  if (!isPython) return decodeText(bytes, name);

  const advice = 'Save it as UTF-8, or name its encoding on its first line: # coding: cp1252';
  return decodeText(bytes, name, { unmarked: declaredEncoding(bytes), advice });
}

function declaredEncoding(bytes: Uint8Array): string {
  const start = Buffer.from(bytes).toString('latin1', 0, 1000);
  const declared = CODING_LINE.exec(start)?.[1]?.toLowerCase() ?? 'utf-8';
  return declared
    .replace(/^latin[-_]/, 'latin')
    .replace(/^utf[-_]8.*/, 'utf-8')
    .replace(/^iso_/, 'iso-');
}

async function readStdin(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > MAX_BYTES) throw tooLong('The input');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function tooLong(name: string): UsageError {
  return new UsageError(`${name} is over ${MAX_BYTES / 2 ** 20} MB. Pass large data with --file.`);
}
