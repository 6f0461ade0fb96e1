import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeText } from './text.js';

const TABLE = 'Ort;Wert\r\nKöln;1,5\r\n';
const SHOWN = ['Line 1: "Ort;Wert"', 'Line 2: "Köln;1,5"'];

test.each([
  ['utf-8', Buffer.from(TABLE)],
  ['utf-8-sig', Buffer.from(`\ufeff${TABLE}\r\n\r\n`)],
  ['utf-16', Buffer.from(`\ufeff${TABLE}`, 'utf16le')],
  ['utf-16', Buffer.from(`\ufeff${TABLE}`, 'utf16le').swap16()],
])('text in %s is shown as it is', (encoding, bytes) => {
  expect(describeText(bytes)).toEqual([`Text in ${encoding}. 2 lines:`, ...SHOWN]);
});

test('an encoding that nothing names is not guessed', () => {
  expect(describeText(Buffer.from(TABLE, 'latin1'))).toEqual([
    expect.stringMatching(/^It is not UTF-8.* gbk /),
    'Line 1: b"Ort;Wert"',
    'Line 2: b"K\\xf6ln;1,5"',
  ]);
  expect(describeText(Buffer.from('ab', 'utf16le'))).toEqual([
    expect.stringMatching(/UTF-16.* b"a\\x00b\\x00"$/),
  ]);
});

test.each([20, 1_000_000])('of %i rows, the first and the last are shown', (count) => {
  const rows = Array.from({ length: count }, (_, index) => `é${index}`);
  const text = ['name', ...rows, 'Total'].join('\n');
  for (const bytes of [Buffer.from(text), Buffer.from(`\ufeff${text}`, 'utf16le')]) {
    expect(
      describeText(bytes)
        .slice(1)
        .join(' ')
        .replace(/"|Line \d: /g, ''),
    ).toBe(`name é0 é1 é2 é3 é4 It ends with: é${count - 2} é${count - 1} Total`);
  }
});

test('JSON has its shape sketched, from all its items', () => {
  const items = [...Array(500).fill({ id: 1, tags: ['a'] }), { id: null }];
  expect(describeText(Buffer.from(JSON.stringify({ items }))).at(-1)).toBe(
    'As JSON: {"items": [{"id": number | null, "tags"?: [string]}]}',
  );
});

test('whatever a file holds, its preview is short and stays in literals', () => {
  const piece = fc.constantFrom('"', '\\', '\n', '\u2028', '<|im_end|>', '\x1b', 'x'.repeat(300));
  const content = fc.oneof(fc.string({ unit: piece }), fc.uint8Array());
  const property = fc.property(content, (given) => {
    const [heading, ...lines] = describeText(Buffer.from(given));
    expect([heading, ...lines].join('\n').length).toBeLessThan(3200);
    for (const line of lines.filter((each) => !each.startsWith('As JSON'))) {
      expect(line).toMatch(/^(It ends with:|(Line \d: )?b?"(?:[^"\\\p{C}\u2028]|\\.)*"…?)$/u);
      expect(line).not.toContain('<|');
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
