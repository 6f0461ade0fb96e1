/** What could start a line, a fence or a chat template's token, and what a reader cannot see. */
const UNSAFE = /[\p{C}\p{Default_Ignorable_Code_Point}`]|[^\P{Z} ]|<(?=\|)/gu;

const MAX_ITEM_CHARS = 40;

/** The exact text as a Python string literal on one line. */
export function toPythonString(text: string): string {
  return JSON.stringify(text).replace(UNSAFE, (character) => {
    const digits = (character.codePointAt(0) ?? 0).toString(16);
    return digits.length > 4 ? `\\U${digits.padStart(8, '0')}` : `\\u${digits.padStart(4, '0')}`;
  });
}

/** A literal of at most `maxChars`. A cut is marked outside the quotes, where no data can be. */
export function quote(text: string, maxChars = MAX_ITEM_CHARS): string {
  const whole = toPythonString(text.slice(0, maxChars));
  if (whole.length <= maxChars) return whole;

  const kept = [...text.slice(0, maxChars)];
  while (kept.length > 0 && toPythonString(kept.join('')).length >= maxChars) kept.pop();
  return `${toPythonString(kept.join(''))}…`;
}

/** As many of the items as fit in `maxChars`, quoted, and a count of the rest. */
export function quoteList(items: readonly string[], maxChars: number): string {
  const listOf = (shown: string[]) => {
    const rest = items.length - shown.length;
    return `[${[...shown, ...(rest > 0 ? [`… ${rest} more`] : [])].join(', ')}]`;
  };

  // No item takes fewer than four characters, so the rest need not be looked at.
  const shown = items.slice(0, Math.max(0, maxChars / 4)).map((item) => quote(item));
  while (shown.length > 0 && listOf(shown).length > maxChars) shown.pop();
  return listOf(shown);
}
