// In Unicode mode, only a letter, a digit or a syntax character may follow a backslash.
const ESCAPE = /\\(.)/gs;
const MAY_BE_ESCAPED = /[\p{L}\p{N}^$\\.*+?()[\]{}|/]/u;

/**
 * A schema's `pattern` as the validator's Unicode mode reads it. Schemas written for other engines
 * often escape characters such as `_` and `-`. Throws if it is no regular expression even so.
 */
export function toUnicodePattern(pattern: string): string {
  const strict = pattern
    .replace(ESCAPE, (escaped, character: string) =>
      MAY_BE_ESCAPED.test(character) ? escaped : `\\u{${character.charCodeAt(0).toString(16)}}`,
    )
    // `[\w-.]` means three things, not a range.
    .replace(/(\\[wds])-(?=[^[\]]*\])/g, '$1\\u{2d}');
  return isValid(pattern) ? pattern : new RegExp(strict, 'u').source;
}

function isValid(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern, 'u'));
  } catch {
    return false;
  }
}
