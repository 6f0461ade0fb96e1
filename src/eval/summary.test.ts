import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { TaskResult } from './results-log.js';
import { summarise, wilsonInterval } from './summary.js';

test('both ends of the interval solve the equation that defines it', () => {
  const counts = fc.tuple(fc.integer({ min: 1, max: 5000 }), fc.integer({ min: 1, max: 5000 }));
  const property = fc.property(counts, ([right, wrong]) => {
    const trials = right + wrong;
    const scores = wilsonInterval(right, trials).map(
      (end) => (right / trials - end) / Math.sqrt((end * (1 - end)) / trials),
    );
    expect(scores).toEqual([expect.closeTo(1.96, 3), expect.closeTo(-1.96, 3)]);
  });
  fc.assert(property, { seed: 9 });
  expect(wilsonInterval(0, 10)).toEqual([0, expect.closeTo(0.2775, 4)]);
  expect(wilsonInterval(10, 10)).toEqual([expect.closeTo(0.7225, 4), 1]);
});

test('an unanswered task counts against accuracy, and an error counts in nothing', () => {
  const usage = { inputTokens: 10, outputTokens: 5, totalTokens: 15 };
  const of = (outcome: TaskResult['outcome'], steps: number): TaskResult => ({
    key: '',
    line: 1,
    outcome,
    steps,
    usage,
    durationMs: 1,
  });
  const results = [
    of('right', 1),
    of('wrong', 2),
    of('wrong', 3),
    of('unanswered', 10),
    of('error', 99),
  ];

  expect(summarise(results)).toMatchObject({
    accuracy: 0.25,
    errors: 1,
    steps: { mean: 4, median: 2.5, max: 10, total: 16 },
    inputTokens: { total: 40 },
  });
  expect(summarise([of('error', 0)])).toMatchObject({ accuracy: null, interval: null });
});
