import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { damaged, fuzzRuns } from '../../test/support/fuzz.js';
import { guestParsers, HAS_PYTHON } from '../../test/support/guest-parsers.js';
import { anyValue } from '../../test/support/values.js';
import { decodeValue, encodeValue } from './values.js';

const overJson = (encoded: unknown): unknown => JSON.parse(JSON.stringify(encoded));

const KINDS = ['bigint', 'number', 'bytes', 'object'];
const soundText = fc.oneof(
  fc.bigInt().map((number) => number.toString(16)),
  fc.double().map(String),
  fc.base64String(),
);
const text = damaged(
  soundText.map((each) => [...each]),
  fc.constantFrom(...'0fxXe_-+=. \né'),
).map((letters) => letters.join(''));

/** Tags of every kind, sound and not, and with contents of the wrong type. */
const { forged } = fc.letrec((tie) => ({
  forged: fc.oneof(
    { maxDepth: 2 },
    fc.record({ $cw: fc.constantFrom(...KINDS), value: text }),
    fc.record({ $cw: fc.constantFrom(...KINDS), value: soundText }),
    fc.record(
      { $cw: fc.constantFrom(...KINDS, 'date', null, 1, []), value: tie('inner') },
      { requiredKeys: ['$cw'] },
    ),
    fc.array(tie('forged'), { maxLength: 2 }),
  ),
  inner: fc.oneof(
    fc.constantFrom(null, 1, true),
    fc.dictionary(fc.constantFrom('$cw', '__proto__', 'a'), tie('forged'), { maxKeys: 2 }),
  ),
}));

/** The value in a list, which is empty if it was refused. */
function decoded(encoded: unknown): unknown[] {
  try {
    return [decodeValue(encoded)];
  } catch (error) {
    expect(error).toMatchObject({ name: 'CodewrightError', code: 'invalid-value' });
    return [];
  }
}

describe('the host', () => {
  test('carries any value through JSON', () => {
    const property = fc.property(anyValue, (value) => {
      expect(decodeValue(overJson(encodeValue(value)))).toEqual(value);
    });
    fc.assert(property, fuzzRuns(500));
  });

  test('refuses any other JSON, or gives a value that it can carry', () => {
    const property = fc.property(fc.oneof(forged, fc.jsonValue()), (encoded) => {
      const values = decoded(overJson(encoded));
      expect(decodeValue(overJson(encodeValue(values)))).toEqual(values);
      expect(Object.keys(Object.prototype)).toEqual([]);
    });
    fc.assert(property, fuzzRuns(500));
  });

  test.each([
    ['number', 'many'],
    ['number', ''],
    ['number', '0x10'],
    ['bytes', 'not base64'],
    ['bytes', 'QQ'],
  ])('takes no guess at the %s %j', ($cw, value) => {
    expect(decoded({ $cw, value })).toEqual([]);
  });
});

describe.runIf(HAS_PYTHON)('the guest', () => {
  const call = guestParsers();
  // Python has one kind of integer, so a small bigint comes back as a number.
  const plainly = (values: unknown) =>
    JSON.stringify(encodeValue(values), (_key, item) =>
      item?.$cw === 'bigint' && Number.isSafeInteger(Number.parseInt(item.value, 16))
        ? Number.parseInt(item.value, 16)
        : item,
    );

  test('means the same as the host by all that the host takes', async () => {
    // As a user's own data, a forged tag must come through untouched.
    const sound = fc.oneof(anyValue, forged).map((value) => encodeValue(value));
    const batch = fc.array(fc.oneof(sound, forged).map(overJson), { minLength: 10 });
    const property = fc.asyncProperty(batch, async (inputs) => {
      const recoded = Object(await call('recode', inputs));
      for (const [index, input] of inputs.entries()) {
        const values = decoded(input);
        if (values.length > 0) expect(plainly(decodeValue(recoded[index]))).toBe(plainly(values));
      }
    });
    await fc.assert(property, fuzzRuns(30));
  });
});
