import * as v from 'valibot';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { loadSchema } from './schema.js';

const dateTime = { type: 'string', format: 'date-time' };

test.each([
  [z.iso.datetime(), '2024-07-05T09:30:00', '2024-07-05T07:30:00Z'],
  [z.iso.datetime(), '2024-07-05T09:30:00.123456-04:00', '2024-07-05T13:30:00.123456Z'],
  [z.iso.datetime({ offset: true }), '2024-01-05T09:30:00', '2024-01-05T09:30:00+01:00'],
  [z.iso.datetime({ local: true }), '2024-01-05T09:30:00', '2024-01-05T09:30:00'],
  [z.iso.datetime({ precision: 3 }), '2024-01-05T09:30:00Z', '2024-01-05T09:30:00.000Z'],
  [z.array(z.iso.date()), ['2024-01-05T00:00:00'], ['2024-01-05']],
  [v.pipe(v.string(), v.isoTimestamp()), '2024-01-05T09:30:00', '2024-01-05T09:30:00+01:00'],
  [dateTime, '2024-01-05T09:30:00-04:00', '2024-01-05T09:30:00-04:00'],
  // The clocks show the first twice, and never the second.
  [dateTime, '2024-10-27T02:30:00', '2024-10-27T02:30:00+02:00'],
  [z.date(), '2024-03-31T02:30:00', new Date('2024-03-31T01:30:00Z')],
])('a time takes the form that its schema asks for (%#)', async (schema, given, value) => {
  expect(await (await loadSchema(schema, 'input')).check(given, 'Europe/Oslo')).toEqual({ value });
});

test.each([
  [z.iso.date(), '2024-01-05T09:30:00'],
  [z.iso.datetime(), '2024-01-05'],
  [z.iso.datetime(), '2024-02-30T09:30:00'],
  [z.date(), '2024-02-30'],
])('no part of a time is dropped or made up (%#)', async (schema, given) => {
  expect((await (await loadSchema(schema, 'input')).check(given)).issues).toHaveLength(1);
});
