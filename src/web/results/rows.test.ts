import fc from 'fast-check';
import Papa from 'papaparse';
import { expect, test } from 'vitest';
import { encodeValue } from '../../core/values.js';
import { type Cell, orderBy, rowsOfLists, rowsOfRecords, toCsv } from './rows.js';

const sorted = (cells: Cell[], isDescending = false) =>
  orderBy({ columns: ['a'], rows: cells.map((cell) => [cell]) }, 0, isDescending).map(
    (place) => cells[place],
  );

test('any text comes back from CSV as it was, and none as a formula', () => {
  const text = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.stringMatching(/^[ =+@\t\r\n",a-]{0,5}$/),
  );
  const property = fc.property(
    fc.array(fc.tuple(text, text), { minLength: 1 }),
    ([columns = [], ...rows]) => {
      const csv = toCsv({ columns, rows }).slice(0, -2);
      const read = Papa.parse<string[]>(csv, { delimiter: ',', newline: '\r\n' }).data.flat();
      const given = [columns, ...rows].flat();
      expect(
        read.map((cell, place) => (cell === `'${given[place]}` ? given[place] : cell)),
      ).toEqual(given);
      expect(read.filter((cell) => /^\s*[=+@-]/.test(cell) && !/^-\d[\d,.]*$/.test(cell))).toEqual(
        [],
      );
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('numbers sort by value, however they are written, and gaps stay last', () => {
  expect(sorted([10, null, 2n ** 70n, -0.5, Number.NaN, 9])).toEqual([
    -0.5,
    9,
    10,
    2n ** 70n,
    null,
    Number.NaN,
  ]);
  expect(sorted(['$1,200', '', '-$5', '$900.50'], true)).toEqual(['$1,200', '$900.50', '-$5', '']);
  expect(sorted(['v10', 'b', 'v9', 3, 'A'])).toEqual([3, 'A', 'b', 'v9', 'v10']);
});

test('a record may have any key, and lack any', () => {
  const records = encodeValue([{ constructor: 1, $cw: 'x' }, { other: { a: [1] } }]);
  expect(rowsOfRecords(records)).toEqual({
    columns: ['constructor', '$cw', 'other'],
    rows: [
      [1, 'x', null],
      [null, null, '{"a": [1]}'],
    ],
  });
  expect([[], [{}], [{ a: 1 }, 2], encodeValue([1n])].map(rowsOfRecords)).toEqual(
    Array(4).fill(undefined),
  );
});

test('text that looks like a number is saved as it is', () => {
  const table = rowsOfLists([
    ['2024', 'a'],
    ['1.10', '-1,200.5'],
    ['-1+1', 12345678.9],
  ]);
  expect(table && toCsv(table)).toBe(
    `\ufeff"2024","a"\r\n"1.10","-1,200.5"\r\n"'-1+1",12345678.9\r\n`,
  );
  expect(rowsOfRecords([{ zip: 'x', 2024: 1 }])?.columns).toEqual(['zip', '2024']);
});
