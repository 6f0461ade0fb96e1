import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isRightAnswer } from './grade-answer.js';

test.for<[unknown, unknown]>([
  [18, 18],
  [0.1 + 0.2, 0.3],
  ['$70,000.00', 70_000],
  ['She makes 9 * 2 = $18 a day.', 18],
  ['The answer is 18, as 9 eggs sell at $2.', 18],
  ['The answer is 6 * 7 = 42.\nCheck: 42 / 6 = 7', 42],
  ['So 5 are left. That is my answer: done', 5],
  [String.raw`\boxed{\$12} for 3 items`, 12],
  ['The answer is 3 bolts, since white = 1 bolt.', 3],
  ['The answer is 45 as x = 15 is the shorter leg.', 45],
  ['The answer is 3 (white = 1)', 3],
  ['The answer is not 5, it is 6', 6],
  ["The answer isn't $5. It is $6.", 6],
  ['She has 6 left, not 5.', 6],
  ['The answer is 2 * (1,000 + 1) = 2,002, or 1 more', 2002],
  [String.raw`So \boxed{70{,}000}`, 70_000],
  [String.raw`The answer is \$57\,500`, 57_500],
  [String.raw`The answer is $-\frac{1}{2}$`, -0.5],
  ['It falls to −4 degrees', -4],
  ['on days 3-5', 5],
  ['5/2', 2.5],
  ['1e3', 1000],
  ['1,2,3', 3],
  ['  New\nYork. ', 'new york'],
  [3.5, '3.50'],
  [2n ** 70n, '1180591620717411303424'],
  ['True', true],
  [true, 'true'],
  [
    { b: [1, 2], a: null },
    { a: null, b: [1, 2] },
  ],
  ['[1, 2]', [1, 2]],
  [null, null],
])('%o is right for %o', ([answer, expected]) => {
  expect(isRightAnswer(answer, expected)).toBe(true);
});

test.for<[unknown, unknown]>([
  [18.01, 18],
  [true, 1],
  [[18], 18],
  [null, 0],
  ['', 0],
  ['no idea', 0],
  ['180', 18],
  ['-18', 18],
  ['18 or 19', 18],
  ['The answer is 17, not 18', 18],
  ['not Paris', 'Paris'],
  [null, 'null'],
  [2 ** 70, '1180591620717411303425'],
  [
    [2, 1],
    [1, 2],
  ],
  ['false', true],
])('%o is wrong for %o', ([answer, expected]) => {
  expect(isRightAnswer(answer, expected)).toBe(false);
});

test('a number is found in a sentence however it is grouped, and its neighbour is not', () => {
  const cents = fc.integer({ min: -1e9, max: 1e9 });
  const property = fc.property(cents, fc.boolean(), (count, useGrouping) => {
    const sentence = `From 3 sums, it is ${(count / 100).toLocaleString('en', { useGrouping })}.`;
    expect(isRightAnswer(sentence, count / 100)).toBe(true);
    expect(isRightAnswer(sentence, (count + 2) / 100)).toBe(false);
  });
  fc.assert(property, { seed: 9 });
});
