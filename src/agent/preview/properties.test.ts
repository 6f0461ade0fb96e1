import fc from 'fast-check';
import { expect, test } from 'vitest';
import { previewFile } from './preview-file.js';
import { MAX_PREVIEW_CHARS } from './text-file.js';

const ENCODERS = {
  'utf-8': (text: string) => Buffer.from(text),
  'utf-8-sig': (text: string) => Buffer.from(`\ufeff${text}`),
  'utf-16': (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le'),
  'utf-16-be': (text: string) => Buffer.from(text, 'utf16le').swap16(),
  cp1252: (text: string) => Buffer.from(text.replaceAll('€', '\x80'), 'latin1'),
};

const record = fc.record({
  words: fc.constantFrom('Zoë', 'a, b', 'x;y', 'p|q', '5" nail', 'two\nlines', '€ off'),
  cents: fc.integer({ min: -99_999, max: 99_999 }),
});

const saved = fc.record({
  encoder: fc.constantFrom(...Object.entries(ENCODERS)),
  separator: fc.constantFrom(',', ';', '\t', '|'),
  decimal: fc.constantFrom('.', ','),
  lineEnd: fc.constantFrom('\n', '\r\n', '\r'),
  titles: fc.array(fc.constantFrom('Report', 'Sales, by town', '# a note', '', '2024'), {
    maxLength: 4,
  }),
  isPadded: fc.boolean(),
  hasDates: fc.boolean(),
  records: fc.array(record, { minLength: 1, maxLength: 12 }),
});

test('a table is described rightly however it was saved', () => {
  const property = fc.property(saved, (choices) => {
    const { separator, decimal, titles, hasDates } = choices;
    const [encoding, encode] = choices.encoder;
    const header = ['Größe', 'price', ...(hasDates ? ['day'] : [])];
    const rows = choices.records.map(({ words, cents }) => [
      words,
      (cents / 100).toFixed(2).replace('.', decimal),
      ...(hasDates ? ['01.02.2024'] : []),
    ]);

    const toCell = (text: string) =>
      text.includes(separator) || /["\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
    const toLine = (cells: string[]) => cells.map(toCell).join(separator);
    const padded = (title: string) => toLine([title, ...header.slice(1).fill('')]);
    const lines = [
      ...(choices.isPadded ? titles.map(padded) : titles),
      ...[header, ...rows].map(toLine),
    ];

    const data = encode(lines.join(choices.lineEnd));
    const preview = previewFile({ name: 'a.csv', data }, { hasPandas: true }) ?? '';
    const shown = [...preview.matchAll(/^(?:Columns|Row \d): (.*)$/gm)];

    expect(preview).toContain(
      `encoding ${encoding}, separator ${JSON.stringify(separator)}, decimal mark "${decimal}". ` +
        `The header is on line ${titles.length + 1}`,
    );
    expect(shown.map(([, list = '']) => JSON.parse(list))).toEqual([header, ...rows.slice(0, 3)]);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('any bytes get a short preview with no line or fence of their own, and stay as they were', () => {
  const unit = fc.constantFrom(...',;\t|"\r\n\n 1.a#[]{}:`\u2028\u{e0041}');
  const bytes = fc.oneof(
    fc.uint8Array({ maxLength: 500 }),
    fc.string({ unit, maxLength: 2000, size: 'max' }).map((text) => Buffer.from(text)),
    fc.json().map((text) => Buffer.from(text)),
  );
  const name = fc
    .tuple(fc.string({ unit, maxLength: 250, size: 'max' }), fc.constantFrom('.csv', '.txt', ''))
    .map((parts) => parts.join(''));

  const property = fc.property(name, bytes, fc.boolean(), (name, data, hasPandas) => {
    const before = Buffer.from(data);
    const preview = previewFile({ name, data }, { hasPandas });

    expect(preview?.length).toBeLessThanOrEqual(MAX_PREVIEW_CHARS);
    expect(preview).not.toMatch(/[`\r\u2028]|\n(?!Read |Columns: |Row \d|Line \d|Shape|Each line)/);
    expect(before.equals(data)).toBe(true);
  });
  fc.assert(property, { seed: 2, numRuns: 1000 });
});
