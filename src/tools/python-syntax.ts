import { writeLiteral } from './literal.js';

const KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally
   for from global if import in is lambda nonlocal not or pass raise return try while with yield
   __debug__`.split(/\s+/),
);

/** Whether Python reserves the word. */
export function isKeyword(word: string): boolean {
  return KEYWORDS.has(word);
}

/** `get-user` gives `get_user`, `from` gives `from_`, and `2fa` gives `_2fa`. */
export function toIdentifier(name: string): string {
  // Python reads identifiers in this normal form. Node may know newer letters than Python does,
  // and those lie past U+FFFF.
  const word = name.normalize('NFKC').replace(/\P{XID_Continue}|[\u{10000}-\u{10ffff}]/gu, '_');
  if (isKeyword(word)) return `${word}_`;
  return /^[\p{XID_Start}_]/u.test(word) ? word : `_${word}`;
}

/** A value as Python would write it. A value inside itself is `...`. */
export function toLiteral(value: unknown): string {
  return writeLiteral(value, { key: scalarLiteral, scalar: scalarLiteral });
}

function scalarLiteral(value: unknown): string {
  if (value === null || value === undefined) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  return typeof value === 'string' ? JSON.stringify(value) : String(value);
}

/** An indented docstring that no text can close early. */
export function toDocstring(text: string): string {
  const escaped = text
    .replaceAll('\\', '\\\\')
    .replace(/"(?=""|$)/g, '\\"')
    .replaceAll('\0', '');
  const lines = escaped.split(/\r\n?|\n/);
  if (lines.length === 1) return `    """${escaped}"""`;

  const body = lines.map((line, index) => (line && index > 0 ? `    ${line}` : line)).join('\n');
  return `    """${body}\n    """`;
}
