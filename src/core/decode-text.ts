import { isUtf8 } from 'node:buffer';
import { CodewrightError } from './errors.js';

/** The text of the file `name`: UTF-16 if a byte order mark says so, else in `unmarked`. */
export function decodeText(
  bytes: Uint8Array,
  name: string,
  { unmarked = 'utf-8', advice = 'Save it as UTF-8.' } = {},
): string {
  const encoding = markedEncoding(bytes) ?? unmarked;

  let text: string;
  try {
    // Unless it is streaming, Node 20 decodes windows-1252 as Latin-1.
    const decoder = new TextDecoder(encoding, { fatal: true });
    text = decoder.decode(bytes, { stream: true }) + decoder.decode();
  } catch (cause) {
    const place = encoding === 'utf-8' ? ` at line ${firstBadLine(bytes)}` : '';
    const message = `${name} cannot be read as ${encoding} text${place}. ${advice}`;
    throw new CodewrightError('invalid-file', message, { cause });
  }
  if (text.includes('\0')) {
    throw new CodewrightError('invalid-file', `${name} holds NUL bytes. Save it as UTF-8 text.`);
  }
  return text;
}

/** The kind of UTF-16 that a byte order mark names, if there is one. */
export function markedEncoding([first, second]: Uint8Array): string | undefined {
  if (first === 0xff && second === 0xfe) return 'utf-16le';
  return first === 0xfe && second === 0xff ? 'utf-16be' : undefined;
}

function firstBadLine(bytes: Uint8Array): number {
  const lines = Buffer.from(bytes)
    .toString('latin1')
    .split(/\r\n?|\n/);
  return lines.findIndex((line) => !isUtf8(Buffer.from(line, 'latin1'))) + 1;
}
