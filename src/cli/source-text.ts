import { readHostFile } from '../sandbox/kernel-files.js';
import { UsageError } from './exit.js';

const MAX_BYTES = 4 * 1024 * 1024;
// PEP 263: a comment on one of the first two lines.
const CODING_LINE = /^(?:[^\r\n]*(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)/;

/** The text of a file, or of stdin for `-`, in whichever encoding it is marked with. */
export async function readSourceText(path: string, { isPython = false } = {}): Promise<string> {
  const name = path === '-' ? 'The input' : path;
  const bytes =
    path === '-' ? await readStdin() : await readHostFile(path, MAX_BYTES, () => tooLong(name));
  const encoding = encodingOf(Buffer.from(bytes), isPython);

  let text: string;
  try {
    // Unless it is streaming, Node 20 decodes windows-1252 as Latin-1.
    const decoder = new TextDecoder(encoding, { fatal: true });
    text = decoder.decode(bytes, { stream: true }) + decoder.decode();
  } catch (cause) {
    const advice = `Save it as UTF-8${isPython ? ', or name its encoding on its first line: # coding: cp1252' : '.'}`;
    throw new UsageError(`${name} cannot be read as ${encoding} text. ${advice}`, { cause });
  }
  if (text.includes('\0')) throw new UsageError(`${name} holds NUL bytes. Save it as UTF-8 text.`);
  return text;
}

function encodingOf(bytes: Buffer, isPython: boolean): string {
  const start = bytes.toString('latin1', 0, 1000);
  if (start.startsWith('\xff\xfe')) return 'utf-16le';
  if (start.startsWith('\xfe\xff')) return 'utf-16be';
  if (!isPython) return 'utf-8';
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
