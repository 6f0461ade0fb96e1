/** Text from a file, as a literal that cannot pass for a part of the prompt. */

/** What ends a literal or a line, begins a chat template's token, or cannot be seen. */
const UNSAFE = /["\\\p{C}\p{Default_Ignorable_Code_Point}]|[^\P{Z} ]|<(?=\|)/gu;
const UNSAFE_BYTE = /["\\]|[^ -~]|<(?=\|)/g;

/** A Python string on one line. A cut is marked outside the quotes, where no data can be. */
export function quote(text: string, maxChars: number): string {
  return literalOf(text, maxChars, UNSAFE);
}

/** The same for bytes, which `latin1` has made text of. */
export function quoteBytes(bytes: string, maxChars: number): string {
  return `b${literalOf(bytes, maxChars, UNSAFE_BYTE)}`;
}

function literalOf(text: string, maxChars: number, unsafe: RegExp): string {
  let kept = text.slice(0, maxChars);
  while (kept.replace(unsafe, escaped).length > maxChars) kept = kept.slice(0, -4);
  if (kept === text) return `"${text.replace(unsafe, escaped)}"`;
  return `"${kept.replace(/[\ud800-\udbff]$/, '').replace(unsafe, escaped)}"…`;
}

function escaped(character: string): string {
  if ('"\\\t\r\n'.includes(character)) return JSON.stringify(character).slice(1, -1);
  const digits = (character.codePointAt(0) ?? 0).toString(16);
  if (digits.length <= 2) return `\\x${digits.padStart(2, '0')}`;
  return digits.length > 4 ? `\\U${digits.padStart(8, '0')}` : `\\u${digits.padStart(4, '0')}`;
}
