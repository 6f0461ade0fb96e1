import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tool } from '../../../src/index.js';
import { answerOf, type Bench } from '../../support/backends.js';
import { anyValue } from '../../support/values.js';

const SET_UP = `import collections, dataclasses, datetime, decimal, enum, fractions, pathlib, uuid
@dataclasses.dataclass
class Point:
    x: int
    tags: set
`;

export function values({ fresh, open }: Bench): void {
  test.each([
    ['2 ** 53 - 1, 2 ** 53, -2 ** 70', [2 ** 53 - 1, 2n ** 53n, -(2n ** 70n)]],
    ['10 ** 5000', 10n ** 5000n],
    ['float("nan"), float("inf"), -0.0', [Number.NaN, Number.POSITIVE_INFINITY, -0]],
    ['b"\\x00\\xff", bytearray(b"a")', [new Uint8Array([0, 255]), new Uint8Array([97])]],
    ['{3, 1, 2}', [1, 2, 3]],
    ['datetime.datetime(2024, 2, 29, 8), datetime.time(8)', ['2024-02-29T08:00:00', '08:00:00']],
    ['decimal.Decimal("0.10"), fractions.Fraction(1, 3)', ['0.10', '1/3']],
    ['Point(1, {"a"})', { x: 1, tags: ['a'] }],
    [
      '{1: 0, None: 0, (1, 2): 0, datetime.date(2024, 1, 2): 0}',
      { 1: 0, null: 0, '(1, 2)': 0, '2024-01-02': 0 },
    ],
    ['range(2), collections.deque([1]), {"a": 1}.items(), 1j', [[0, 1], [1], [['a', 1]], '1j']],
    ['pathlib.Path("a/b"), enum.Enum("Size", {"L": 3}).L', ['a/b', 3]],
    [
      '{uuid.UUID(int=0): collections.Counter("aa")}',
      { '00000000-0000-0000-0000-000000000000': { a: 2 } },
    ],
    [
      '[datetime.timedelta(seconds=n) for n in (0, 90, -86400.5)]',
      ['PT0S', 'PT1M30S', '-P1DT0.5S'],
    ],
    [
      '[collections.OrderedDict.fromkeys(keys, 0) for keys in ((1, 2), (2, 1))]',
      [
        { 1: 0, 2: 0 },
        [
          [2, 0],
          [1, 0],
        ],
      ],
    ],
    ['{"$cw": "bytes", "value": "AA=="}', { $cw: 'bytes', value: 'AA==' }],
    ['"\\ud800"', '\ud800'],
  ])('%s comes out', async (expression, value) => {
    expect(await answerOf(await fresh(), `${SET_UP}final_answer((${expression}))`)).toStrictEqual(
      value,
    );
  });

  test.each([
    ['a = []\na.append(a)', /contains itself/],
    ['a = {1: 0, "1": 0}', /both become '1'/],
    ['a = [object()]', /type object cannot be sent; give data or text/],
    ['a = {"f": len}', /cannot be sent/],
    ['a = map(str, [1])', /give list\(\) of it/],
    ['a = range(10 ** 9)', /over 32 MB/],
    ['a = "x" * 34_000_000', /over 32 MB; write it to a file/],
  ])('an answer that cannot be carried is an error: %j', async (code, message) => {
    const cell = await (await fresh()).run(`${code}\nfinal_answer(a)`);
    expect(cell.answer).toBeUndefined();
    expect(cell.error?.message).toMatch(message);
  });

  test('any value goes in and comes back the same', async () => {
    let given: unknown;
    const kernel = await open({
      tools: [tool({ name: 'give', description: '', execute: () => given })],
    });
    const property = fc.asyncProperty(anyValue, async (value) => {
      given = value;
      expect(await answerOf(kernel, 'final_answer(give())')).toEqual(value);
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });
}
