import { expect, test } from 'vitest';
import { mediaTypeOf } from './media-type.js';

test.each([
  ['src/app.ts', 'text/x-typescript'],
  ['APP.PY', 'text/x-python'],
  ['a.csv', 'text/csv'],
  ['csv', 'application/octet-stream'],
])('%s is %s', (name, type) => {
  expect(mediaTypeOf(name)).toBe(type);
});
