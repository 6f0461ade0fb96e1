import fc from 'fast-check';
import { expect, test } from 'vitest';
import { clip } from './text.js';
import { decodeValue, encodeValue } from './values.js';

const roundTrip = (value: unknown) => decodeValue(JSON.parse(JSON.stringify(encodeValue(value))));

test("JavaScript's own containers become plain data", () => {
  const value = {
    date: new Date(0),
    map: new Map([[1, new Set(['a'])]]),
    floats: new Float32Array([0.5]),
    buffer: Buffer.from('ab').subarray(1),
    missing: undefined,
    holes: [undefined],
  };
  expect(roundTrip(value)).toStrictEqual({
    date: '1970-01-01T00:00:00.000Z',
    map: { 1: ['a'] },
    floats: [0.5],
    buffer: new Uint8Array([98]),
    holes: [null],
  });
});

test('what cannot be carried is refused', () => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  expect(() => encodeValue(cycle)).toThrow(/contains itself/);
  expect(() => encodeValue([Promise.resolve()])).toThrow(/await it/);
  expect(() => decodeValue(JSON.parse('['.repeat(102) + ']'.repeat(102)))).toThrow(/over 100 deep/);
});

test('clipped text keeps within its limit and splits no character', () => {
  const text = fc.string({ unit: 'binary', maxLength: 400, size: 'max' });
  const property = fc.property(text, fc.integer({ min: 50, max: 300 }), (given, limit) => {
    const clipped = clip(given, limit);
    expect(clipped.length).toBeLessThanOrEqual(limit);
    expect(Buffer.from(clipped).toString()).toBe(clipped);
  });
  fc.assert(property, { seed: 3 });
});
