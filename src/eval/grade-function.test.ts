import { expect, onTestFinished, test } from 'vitest';
import { forEachBackend } from '../../test/support/backends.js';
import { createSandbox } from '../index.js';
import { checkTests, failureOf } from './grade-function.js';

const tests = {
  prompt:
    'from typing import List\n\ndef twice(n):\n    return 2 * n\n\ndef total(xs: List[int]):\n    """Twice the sum."""\n',
  entryPoint: 'total',
  source: 'def check(candidate):\n    assert candidate([1, 2]) == twice(3), "1 and 2"\n',
};
const RIGHT = 'def total(xs: List[int]):\n    return twice(sum(xs))';
const body = (line: string) => `def total(xs):\n    ${line}`;
const { signal } = new AbortController();

forEachBackend('grading', ({ sandbox }) => {
  test('passes a right function, and says why a wrong one fails', async () => {
    const grade = (cell: string) =>
      failureOf({ answer: 'done', cells: [cell] }, tests, { sandbox: sandbox(), signal });
    expect(await grade(RIGHT)).toBeUndefined();
    expect(await grade(body('return 0'))).toBe('AssertionError: 1 and 2');
  });
});

async function grade(cells: string[], answer: unknown = 'done', timeoutMs = 60_000) {
  const sandbox = await createSandbox({ limits: { timeoutMs } });
  return failureOf({ answer, cells }, tests, { sandbox, signal }).finally(sandbox.close);
}

test.for<[string, string[], string?]>([
  [
    'the last of several tries',
    [body('return 0'), 'def (', `${RIGHT}\nassert False\nfinal_answer(1)`],
  ],
  [
    'a table from an earlier cell',
    ['t = []\nfor n in range(9): t += [2 * n]', body('return t[sum(xs)]')],
  ],
  ['lazy annotations', ['from __future__ import annotations', RIGHT.replace('List', 'Unknown')]],
  ['a main block', [`${RIGHT}\nif __name__ == "__main__":\n    while True: pass`]],
  ['an answer that is source', [], RIGHT],
  ['an answer in a fence', [], `Here:\n\`\`\`python\n${RIGHT}\n\`\`\``],
  ['an answer that is only the body', [], '    return 2 * sum(xs)\n'],
  ['a body in a fence', [], '```python\n    n = sum(xs)\n    return 2 * n\n```'],
  ['a body whose first line was trimmed', [], 'n = sum(xs)\n    return 2 * n'],
  ['a function beside an answer that reads like a body', [RIGHT], 'return value is right'],
  [
    'a function from a file of its own',
    [
      `open("solution.py", "w").write(${JSON.stringify(body('return 2 * sum(xs)'))})`,
      'from solution import total',
    ],
  ],
])('it takes %s', async ([, cells, answer]) => {
  expect(await grade(cells, answer)).toBeUndefined();
});

test.for([
  'import sys; sys.exit(0)',
  'import os; os._exit(0)',
  'import __main__; __main__.final_answer(True)',
  'pass',
])('a function that does `%s` does not pass', async (line) => {
  expect(await grade([body(line)])).toMatch(/\w/);
});

test("the prompt's own stub is no solution", async () => {
  expect(await grade(['print(1)'])).toBe('NameError: total was never defined');
});

test('a function that never ends fails at the time limit', async () => {
  expect(await grade([body('while True: pass')], 'done', 300)).toMatch(/^Timeout/);
});

test('a module that the tests or the prompt must have is asked for, unless they can do without', async () => {
  const sandbox = await createSandbox();
  onTestFinished(sandbox.close);
  const check = (changed: object) => checkTests({ ...tests, ...changed }, { sandbox, signal });

  for (const changed of [
    { source: `import absent.inner\n${tests.source}` },
    { source: `${tests.source}    from absent import inner` },
    { prompt: `import os, absent as a\n${tests.prompt}` },
  ]) {
    await expect(check(changed)).rejects.toThrow("No module named 'absent'. Add it with --package");
  }
  const guarded = `try: import absent\nexcept ImportError: import os.path\n${tests.source}`;
  await expect(check({ source: guarded })).resolves.toBeUndefined();
});
