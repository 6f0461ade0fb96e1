import { expect, test } from 'vitest';
import { loadFiles, mediaTypeOf } from './files.js';

test('a file that would fit alone is not blamed alone', async () => {
  const files = ['a', 'b'].map((name) => ({ name, data: 'xx' }));
  await expect(loadFiles(files, 3)).rejects.toThrow('"b", with the files before it, is larger');
  await expect(loadFiles(files, 1)).rejects.toThrow('"a" is larger');
});

test.each([
  ['src/app.ts', 'text/x-typescript'],
  ['APP.PY', 'text/x-python'],
  ['a.csv', 'text/csv'],
  ['csv', 'application/octet-stream'],
])('%s is %s', (name, type) => {
  expect(mediaTypeOf(name)).toBe(type);
});
