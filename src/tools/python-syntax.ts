import { isRecord } from '../core/values.js';

const KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally
   for from global if import in is lambda nonlocal not or pass raise return try while with yield
   __debug__`.split(/\s+/),
);

/** `get-user` gives `get_user`, `from` gives `from_`, and `2fa` gives `_2fa`. */
export function toIdentifier(name: string): string {
  // Python reads identifiers in this normal form.
  const word = name.normalize('NFKC').replace(/\P{XID_Continue}/gu, '_');
  if (KEYWORDS.has(word)) return `${word}_`;
  return /^[\p{XID_Start}_]/u.test(word) ? word : `_${word}`;
}

/** A value as Python source. */
export function toLiteral(value: unknown): string {
  if (value === null || value === undefined) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value === 'string') return JSON.stringify(value);
  if (value instanceof Uint8Array) return `<${value.length} bytes>`;
  if (Array.isArray(value)) return `[${value.map(toLiteral).join(', ')}]`;
  if (!isRecord(value)) return String(value);

  const fields = Object.entries(value).map(
    ([key, item]) => `${toLiteral(key)}: ${toLiteral(item)}`,
  );
  return `{${fields.join(', ')}}`;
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
