import { expect, test } from 'vitest';
import { fromHalf, toHalf } from './half-float.js';

test.each([
  [0x0000, 0],
  [0x0001, 2 ** -24],
  [0x0400, 2 ** -14],
  [0x3c00, 1],
  [0xc100, -2.5],
  [0x7bff, 65_504],
  [0x7c00, Number.POSITIVE_INFINITY],
  [0x7e00, Number.NaN],
])('bits %i stand for %d', (bits, value) => {
  expect(fromHalf(bits)).toBe(value);
});

test('a number goes to the nearest half', () => {
  for (let bits = 0; bits < 0x7bff; bits++) {
    const value = fromHalf(bits);
    const gap = fromHalf(bits + 1) - value;
    const rounded = [0, 0.4, 0.6].map((share) => toHalf(value + share * gap));
    expect(rounded).toEqual([bits, bits, bits + 1]);
  }
  expect(fromHalf(toHalf(1e9))).toBe(Number.POSITIVE_INFINITY);
});
