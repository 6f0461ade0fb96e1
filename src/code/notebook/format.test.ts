import fc from 'fast-check';
import { expect, test } from 'vitest';
import { damaged, fuzzRuns } from '../../../test/support/fuzz.js';
import { code, notebookOf } from '../../../test/support/notebooks.js';
import { formatNotebook, parseNotebook } from './format.js';
import { literalOfTyped } from './parameters.js';

const json = (value: object) => JSON.stringify(value, null, 1);
const SOUND = json(
  notebookOf([{ cell_type: 'raw', id: 'a', metadata: { own: [1] }, source: ['é\n', 'b'] }, '1'], {
    own: { kept: true },
  }),
);

test.each([
  ['', 'is empty'],
  ['print(1)', 'is not JSON'],
  ['<!DOCTYPE html>', 'Download the raw file'],
  ['version https://git-lfs.github.com/spec/v1\n', 'git lfs pull'],
  [SOUND.replace('\n', '\n<<<<<<< HEAD\n'), 'merge conflict at line 2'],
  [SOUND.replace('4,', '4,,'), 'is not valid JSON'],
  ['[]', 'no notebook'],
  [json({ nbformat: 3, worksheets: [] }), 'is in nbformat 3'],
  [json({ nbformat: 4 }), 'malformed at cells'],
  [json(notebookOf([], { kernelspec: { name: 'ir', language: 'R' } })), 'is for R'],
  [json(notebookOf(['1', { ...code(''), source: 5 }])), 'cell 2, source: expected text'],
  [json(notebookOf([{ cell_type: 'heading', source: '' }])), 'a code, markdown or raw cell'],
])('%j is refused with its cause', (text, cause) => {
  expect(() => parseNotebook(text, 'a.ipynb')).toThrow(cause);
});

test('a file that ends anywhere before its end is said to be cut short', () => {
  for (let end = 1; end < SOUND.length; end += 1) {
    expect(() => parseNotebook(SOUND.slice(0, end), 'a.ipynb')).toThrow('is cut short');
  }
});

test('unknown metadata survives, and every cell gets an id once one has', () => {
  expect(parseNotebook(SOUND, 'a.ipynb')).toMatchObject({
    nbformat_minor: 5,
    metadata: { own: { kept: true } },
    cells: [{ id: 'a', metadata: { own: [1] }, source: 'é\nb' }, { id: 'cell-1' }],
  });
});

test('a damaged file is refused by name, or reads the same once it is written', () => {
  const texts = damaged(fc.constant([...SOUND]), fc.constantFrom(...'{}[]",:0a\n'));
  const property = fc.property(texts, (characters) => {
    let notebook: ReturnType<typeof parseNotebook>;
    try {
      notebook = parseNotebook(characters.join(''), 'a.ipynb');
    } catch (error) {
      expect(error).toMatchObject({
        code: 'invalid-file',
        message: expect.stringMatching(/^a\.ipynb /),
      });
      return;
    }
    expect(parseNotebook(formatNotebook(notebook), 'b.ipynb')).toEqual(notebook);
  });
  fc.assert(property, fuzzRuns(1000));
});

test.each([
  ['2030', undefined, '2030'],
  ['2030', '"2000"', '"2030"'],
  ['007', undefined, '"007"'],
  ['007', '1', '7'],
  ['1.10', 'None', '"1.10"'],
  ['0.10', '0.5  # a rate', '0.10'],
  ['2.0', undefined, '2.0'],
  ['true', 'False', 'True'],
  ['None', undefined, 'None'],
  ['true', "'no'", '"true"'],
  ['12345678901234567890', undefined, '12345678901234567890'],
  ['{"null": [null, "a\\/b"]}', undefined, '{"null": [None, "a/b"]}'],
  ['__import__("os")', '1', '"__import__(\\"os\\")"'],
  ['', undefined, '""'],
])('%j typed for a default of %j is %s', (text, defaultCode, literal) => {
  expect(literalOfTyped(text, defaultCode)).toBe(literal);
});
