/** Numbers as people and models write them: `-1,234.5`, `$18`, `.5`, `1e6`, `3/4`, or LaTeX. */

const DIGITS = String.raw`(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+`;
// After a digit or a letter, a dash is a range or a hyphen and not a sign.
const NUMBER = String.raw`((?<![\w)])[-−])?\\?[$€£]?(${DIGITS})(e[-+]?\d+)?(?:/(\d+))?`;
const ANY_NUMBER = new RegExp(NUMBER, 'gi');
const ONLY_NUMBER = new RegExp(`^${NUMBER}$`, 'i');
const DENIED_NUMBER = new RegExp(String.raw`(?:\bnot|n['’]t) ${NUMBER}`, 'gi');
const ANNOUNCEMENT = /answer(?: is\b|\W{0,3}:)|####|\\boxed\{/gi;
const END_OF_CLAUSE = /(?<=\d.{0,200})(?:\n|[.,;]\s|\s(?:as|since|because|where)\s|\s\([a-z])/i;

/** The number that is all of `text`, if it is one. */
export function wholeTextAsNumber(text: string): number | undefined {
  const match = ONLY_NUMBER.exec(text.trim());
  return match ? toNumber(match) : undefined;
}

/** The number that a text concludes with: the one that it last announces, or else its last. */
export function concludingNumber(written: string): number | undefined {
  const text = withoutLatex(written).replace(DENIED_NUMBER, '');
  const announcedAt = [...text.matchAll(ANNOUNCEMENT)].at(-1)?.index;
  const announcement = announcedAt === undefined ? '' : text.slice(announcedAt);
  // In "The answer is 6 * 7 = 42", it is the number after the sign.
  const [clause = ''] = announcement.split(END_OF_CLAUSE, 1);
  const [announced] = clause.slice(clause.lastIndexOf('=') + 1).matchAll(ANY_NUMBER);
  const match = announced ?? [...text.matchAll(ANY_NUMBER)].at(-1);
  return match && toNumber(match);
}

function withoutLatex(text: string): string {
  return text
    .replace(/(?<=\d)(?:\{,\}|,?\\[,!])(?=\d{3})/g, ',')
    .replace(/\\[dt]?frac\{(-?\d+)\}\{(\d+)\}/g, '$1/$2');
}

function toNumber([, sign, digits = '', exponent = '', divisor = '1']: RegExpExecArray): number {
  return ((sign ? -1 : 1) * Number(digits.replaceAll(',', '') + exponent)) / Number(divisor);
}
