import { tryJson } from '../core/unknown-values.js';
import { matches } from '../toolsmith/tester/compare.js';
import { concludingNumber, wholeTextAsNumber } from './numbers.js';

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
