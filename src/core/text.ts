/** Text for people and terminals: cut to a length, and safe to print. */

/** Cuts the middle out of a long text, and says so. It has at most `maxChars`, if that note fits. */
export function clip(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;

  const marker = (count: number) => `\n[… ${count} characters cut …]\n`;
  const kept = Math.max(0, Math.floor((maxChars - marker(text.length).length) / 2));
  const head = text.slice(0, kept).replace(/[\ud800-\udbff]$/, '');
  const tail = text.slice(text.length - kept).replace(/^[\udc00-\udfff]/, '');
  return head + marker(text.length - head.length - tail.length) + tail;
}

/** The first `maxChars` of a text, and an ellipsis if there was more. */
export function truncate(text: string, maxChars: number): string {
  return text.length > maxChars ? `${text.slice(0, maxChars)}…` : text;
}

// Control characters but for tabs and line ends, and the marks that reorder text on screen.
const UNSAFE = /[^\P{Cc}\r\n\t]|\r(?!\n)|[\u202a-\u202e\u2066-\u2069]/gu;

/** Text that a terminal will show, not obey. What it would obey appears as an escape. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) => {
    const digits = character.charCodeAt(0).toString(16);
    return digits.length > 2 ? `\\u${digits}` : `\\x${digits.padStart(2, '0')}`;
  });
}

/** JSON that is safe on a terminal too. `JSON.stringify` leaves some control characters raw. */
export function printableJson(value: unknown): string {
  return JSON.stringify(value).replace(UNSAFE, jsonEscape);
}

/** One UTF-16 unit, as JSON's `\u` escape. */
export function jsonEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** A size for people to read, such as `1.2 MB`. */
export function formatBytes(bytes: number): string {
  const units = ['B', 'KB', 'MB', 'GB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
}

/** The `Content-Disposition` that has a file saved under the last part of its path. */
export function asAttachment(path: string): string {
  // RFC 8187 escapes four more characters than `encodeURIComponent` does.
  const name = encodeURIComponent(path.split('/').at(-1) ?? '').replace(
    /['()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16)}`,
  );
  return `attachment; filename*=UTF-8''${name}`;
}
