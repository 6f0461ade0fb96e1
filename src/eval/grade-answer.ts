/** Grades an answer against an expected value. */
import { tryJson } from '../core/unknown-values.js';
import { matches } from '../toolsmith/tester/compare.js';

/** An answer's number is looked for in this much of its end. */
const MAX_PROSE_CHARS = 10_000;

/**
 * Whether an answer is the expected one. A number may be given in a sentence, and other data as
 * JSON text. Text is compared without case, spacing or a final full stop.
 */
export function isRightAnswer(answer: unknown, expected: unknown): boolean {
  if (typeof answer !== 'string') {
    return typeof expected === 'string' ? isSpelledAs(answer, expected) : matches(answer, expected);
  }
  if (typeof expected === 'number') {
    return matches(concludingNumber(answer.slice(-MAX_PROSE_CHARS)), expected);
  }
  if (typeof expected === 'string') return normalise(answer) === normalise(expected);
  if (typeof expected === 'boolean') return normalise(answer) === String(expected);
  return matches(tryJson(answer), expected);
}

/** A set may hold its numbers as text, and must for those that JSON would round. */
function isSpelledAs(answer: unknown, expected: string): boolean {
  if (typeof answer === 'number') {
    const wouldRound = /^-?\d{16,}$/.test(expected);
    if (wouldRound) return Number.isInteger(answer) && BigInt(answer) === BigInt(expected);
    return matches(answer, wholeTextAsNumber(expected) ?? expected);
  }
  const isSimple = typeof answer === 'bigint' || typeof answer === 'boolean';
  return isSimple && String(answer) === normalise(expected);
}

function normalise(text: string): string {
  return text.normalize().trim().replace(/\.$/, '').replace(/\s+/g, ' ').toLowerCase();
}

// Numbers as people and models write them: `-1,234.5`, `$18`, `.5`, `1e6`, `3/4`, or LaTeX.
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
function concludingNumber(written: string): number | undefined {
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
