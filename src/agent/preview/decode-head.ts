import { isUtf8 } from 'node:buffer';

/** The start of a text file, and how Python should open it. */
export interface TextHead {
  /** Without any byte order mark. */
  text: string;
  /** Whether `text` is the whole file. */
  isWhole: boolean;
  /** The codec's name in Python. */
  encoding: string;
  /** The file marks its encoding and then breaks it, so strict decoding would raise. */
  isDamaged: boolean;
}

const HEAD_BYTES = 128 * 1024;

/** Python's cp1252 raises on these bytes. */
const UNDEFINED_IN_CP1252 = [0x81, 0x8d, 0x8f, 0x90, 0x9d];

/** Control characters, but for those that logs and old editors leave in text. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const BINARY_CHARACTERS = /[\x00-\x07\x0e-\x19\x1c-\x1f]/g;
const MAX_BINARY_SHARE = 0.02;

/** Decodes the start of a file, or gives nothing if it is not text. */
export function decodeHead(bytes: Buffer): TextHead | undefined {
  const head = bytes.subarray(0, HEAD_BYTES);
  const {
    encoding,
    text,
    isDamaged = false,
  } = decodeUnicode(head, bytes) ?? decode8Bit(head, bytes);

  const binaryCount = text.match(BINARY_CHARACTERS)?.length ?? 0;
  if (binaryCount > text.length * MAX_BINARY_SHARE) return undefined;
  return { text, encoding, isDamaged, isWhole: head.length === bytes.length };
}

type Decoded = Pick<TextHead, 'text' | 'encoding'> & { isDamaged?: boolean };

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
