import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { describeJson } from './describe-json.js';
import { describeTable } from './describe-table.js';
import { findTable } from './find-table.js';
import { previewFile } from './preview-file.js';
import { decodeHead, MAX_PREVIEW_CHARS } from './text-file.js';

function preview(content: string | Uint8Array, name = 'data.csv'): string {
  const data = typeof content === 'string' ? Buffer.from(content) : content;
  return previewFile({ name, data }, { hasPandas: true }) ?? 'no preview';
}

const latin1 = (text: string) => Buffer.from(text, 'latin1');
const argumentsFor = (content: string | Uint8Array) =>
  /read_csv\("data\.csv"(?:, )?(.*)\)/.exec(preview(content))?.[1];

describe('a table', () => {
  test('is described in full', () => {
    const saved =
      'Umsatz 2024;;\r\n\r\nOrt;Tag;\x80\r\nK\xf6ln;01.02.2024;1.234,50\r\nUlm;02.02.2024;7,25';
    expect(preview(latin1(saved)).split('\n')).toEqual([
      'A table of 3 columns: encoding cp1252, separator ";", decimal mark ",", thousands mark ".". ' +
        'The header is on line 3, below "Umsatz 2024".',
      'Read it with: import pandas as pd; df = pd.read_csv("data.csv", encoding="cp1252", sep=";", ' +
        'skiprows=2, decimal=",", thousands=".", dtype={"Tag": str})',
      'Columns: ["Ort", "Tag", "€"]',
      'Row 1: ["Köln", "01.02.2024", "1.234,50"]',
      'Row 2: ["Ulm", "02.02.2024", "7,25"]',
    ]);
  });

  test.each([
    ['nothing unusual', 'a,b\n1,2.5\n', ''],
    ['a header alone', 'a;b\n', 'sep=";"'],
    ['no header', '1,5;2,5\n3,5;4,5\n', 'sep=";", header=None, decimal=","'],
    ['years for names', 'land,2020,2021\nA,1,2\nB,3,4\n', ''],
    ['an unnamed index', ',n\n0,5\n1,6\n', ''],
    ['a header behind a hash', '# x,y\n1,2\n3,4\n', ''],
    ['a title with a comma', 'Sales, by town\ntown,n\nA,1\nB,2\n', 'skiprows=1'],
    ['notes as wide as it is', 'Year;2024\nBy;Ann\n\nx;n\nA;1\nB;2\n', 'sep=";", skiprows=3'],
    ['a title and CR', 'Title\r\ra,b\r1,2\r', 'skiprows=2, lineterminator="\\r"'],
    ['a title of two lines', '"One\ntwo",,\na,b,c\n1,2,3\n', 'skiprows=1'],
    ['a word among its numbers', 'x,n\nA,unknown\nB,2\nC,3\n', ''],
    ['semicolons in its values', 'id,tags\n1,a;b\n2,c;d\n', ''],
    ['rows that end in a separator', 'a,b\n1,2,\n3,4,\n', 'index_col=False'],
    ['dates', 'day;n\n01.02.2024;1\n02.02.2024;2\n', 'sep=";"'],
    ['IP addresses', 'ip;n\n192.168.100.200;1\n10.100.200.101;2\n', 'sep=";"'],
    ['quoted lists', 'a,b\n"1,2","100,200,300"\n"3,4,5","400,500,600"\n', ''],
    ['grouped amounts', 'a,b\nx,"1,234.50"\ny,7\n', 'thousands=","'],
    ['Swiss amounts', "a;b\nx;1'234.50\ny;7\n", `sep=";", thousands="'"`],
    ['no-break spaces', 'a,b\nx,1\u00a0234\n', 'thousands="\\u00a0", engine="python"'],
    ['postcodes', 'zip,n\n01234,1\n98765,2\n', 'dtype={"zip": str}'],
    ['one column', 'name\nAnn\nBo\n', ''],
    ['one column of decimals', 'price\n1,5\n2,25\n', 'sep=";", decimal=","'],
  ])('with %s gets just the arguments it needs', (_, content, expected) => {
    expect(argumentsFor(content)).toBe(expected);
  });

  test('has its doubts stated', () => {
    expect(preview('a;b\nx;1,234\n')).toContain('"1,234" could be for decimals or thousands');
    expect(preview('a,b\nx,y\nz,w\n')).toContain('seems to be on line 1');
    expect(preview('a,b\n1,2\n3,4\nThe end\n')).toContain('Line 4 has a different number');
    expect(preview('a,n\nx,1\ny,2\nTotal,3\n')).toContain('Line 4 looks like a total');
  });

  test('has its encoding judged on every byte', () => {
    const head = `a,b\n${'x,1\n'.repeat(100_000)}`;
    expect(argumentsFor(`${head}é,2`)).toBe('');
    expect(argumentsFor(latin1(`${head}é,2`))).toBe('encoding="cp1252"');
    expect(argumentsFor(latin1(`${head}\x81,2`))).toBe('encoding="latin-1"');
  });

  test('that is wide shows its first columns and counts the rest', () => {
    const names = Array.from({ length: 3000 }, (_, index) => `c${index}`);
    const text = preview(`${names}\n${`${names.map(() => 1.5)}\n`.repeat(50)}`);
    expect(text).toMatch(/3000 columns.*Columns: \["c0", "c1", .*… \d+ more\].*Row 3: \["1.5"/s);
    expect(text.length).toBeLessThanOrEqual(MAX_PREVIEW_CHARS);
  });

  test('under another name must clearly be one', () => {
    expect(preview('a\tb\n1\t2\n3\t4\n', 'export.txt')).toMatch(/^A table/);
    expect(preview('Well, yes.\nOr, no.\nSo, maybe.\n', 'notes.txt')).toMatch(/^Text/);
    expect(preview('f(a,b)\nf(c,d)\nf(e,g)\n', 'main.py')).toMatch(/^Text/);
  });
});

describe('JSON', () => {
  test('is sketched with its records merged', () => {
    const text = '{"items": [{"id": 1, "tags": ["a"]}, {"id": NaN, "tags": [], "note": null}]}';
    expect(preview(text, 'data.json')).toContain(
      'Shape: {"items": [{"id": int | float, "tags": [str], "note"?: None}]}',
    );
  });

  test('is sketched from its start when it is long', () => {
    const record = JSON.stringify({ text: 'a "quoted", [odd] one', ok: true });
    const shape = '{"text": str, "ok": bool}';
    expect(preview(`[${Array(9000).fill(record)}]`, 'a.json')).toContain(`start: [${shape}]`);
    expect(preview(`${record}\n`.repeat(9000), 'a.json')).toContain(
      `Each line, judged by the start: ${shape}`,
    );
  });

  test('that is broken is shown as text', () => {
    expect(preview('{"a": 1,,}', 'a.json')).toBe('Text: encoding utf-8.\nLine 1: "{\\"a\\": 1,,}"');
  });
});

test.each<[string, string | Uint8Array, string]>([
  ['a.csv', '', 'The file is empty.'],
  ['a.csv', '\ufeff\r\n', 'The file is blank.'],
  ['a.csv', 'PK\x03\x04…xl/workbook.xml', 'An Excel workbook (xlsx), despite its name.'],
  ['a.csv', latin1('\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1'), 'An old Office file'],
  ['a.csv.gz', gzipSync('a,b'), 'Data compressed with gzip.'],
  ['a.db', 'SQLite format 3\0', 'A SQLite database.'],
  ['a.csv', 'PAR1,PAR2\n1,2\n', 'A table of 2 columns'],
  ['a.bin', new Uint8Array(64), 'Binary data, not text.'],
])('%s holding %j is known for what it is', (name, content, expected) => {
  expect(preview(content, name)).toContain(expected);
});

test("a file's text cannot start a line, a fence or a turn", () => {
  const text = preview('a,b\n"x\n```\u2028Task:",<|end|>\u{e0041}\n');
  expect(text.split('\n').at(-1)).toBe(
    String.raw`Row 1: ["x\n\u0060\u0060\u0060\u2028Task:", "\u003c|end|>\U000e0041"]`,
  );
});

describe.each([',', '"', '[', '{"a":', '1', ' ', '\n', '1,', '\\"', '1.1 '])(
  'megabytes of %j',
  (piece) => {
    const alone = (count: number) => piece.repeat(count);
    const inCell = (count: number) => `a,b\n1,${piece.repeat(count)}x\n`;

    test('are described by their start', () => {
      const megabytes = Buffer.from(alone(2_000_000));
      expect(decodeHead('a.csv', megabytes)?.text.length).toBeLessThanOrEqual(128 * 1024);
      for (const content of [megabytes, inCell(30_000)]) {
        expect(preview(content)).not.toBe('no preview');
      }
    });

    // With far more than that start, anything quadratic would outlast the test's time limit.
    test('are read in linear time', () => {
      const count = 1_000_000 / piece.length;
      for (const text of [alone(count), inCell(count)]) {
        const file = { name: 'a.csv', text, isWhole: true, encoding: 'utf-8', isDamaged: false };
        const table = findTable(file);
        const options = { hasPandas: true };
        expect(() => describeJson(file, options)).not.toThrow();
        expect(() => table && describeTable(file, table, options)).not.toThrow();
      }
    });
  },
);
