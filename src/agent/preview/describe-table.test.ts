import { afterAll, expect, test } from 'vitest';
import { createSandbox } from '../../index.js';
import { previewFile } from './preview-file.js';

const sandbox = await createSandbox({ backend: 'wasm' });
const kernel = await sandbox.open();
afterAll(() => sandbox.close());

/** Runs the preview's own line on the file, then answers with `result`. */
async function read(content: string | Buffer, result = 'rows', name = 'data.csv') {
  const data = Buffer.from(content);
  const preview = previewFile({ name, data }, { hasPandas: false }) ?? '';
  const line = /^Read it with: (.*)$/m.exec(preview)?.[1];
  const number = /^Read a number with: (.*)$/m.exec(preview)?.[1] ?? 'float(text)';

  await kernel.reset();
  await kernel.writeFile(name, data);
  const cell = await kernel.run(
    `${line}\nnumber = lambda text: ${number}\nfinal_answer(${result})`,
  );
  expect(cell.error).toBeUndefined();
  return cell.answer?.value;
}

const ROWS = [
  { town: 'Köln', n: '1' },
  { town: 'Ulm', n: '2' },
];
const TEXT = 'town,n\nKöln,1\nUlm,2\n';
const utf16 = (text: string) => Buffer.from(text, 'utf16le');
const utf32 = (text: string) => utf16([...text].map((character) => `${character}\0`).join(''));

test.each<[string, string | Buffer]>([
  ['UTF-8', TEXT],
  ['a byte order mark', `\ufeff${TEXT}`],
  ['cp1252', Buffer.from(TEXT, 'latin1')],
  ['Latin-1', Buffer.from(`Title \x81\n${TEXT}`, 'latin1')],
  ['a mark and a bad byte', Buffer.concat([Buffer.from('efbbbfff0a', 'hex'), Buffer.from(TEXT)])],
  ['UTF-16', utf16(`\ufeff${TEXT}`)],
  ['big-endian UTF-16', utf16(`\ufeff${TEXT}`).swap16()],
  ['unmarked UTF-16', utf16(TEXT)],
  ['unmarked big-endian UTF-16', utf16(TEXT).swap16()],
  ['UTF-32', utf32(`\ufeff${TEXT}`)],
  ['semicolons', TEXT.replaceAll(',', ';')],
  ['tabs', TEXT.replaceAll(',', '\t')],
  ['pipes', TEXT.replaceAll(',', '|')],
  ['spaces after commas', 'town, n\nKöln, "1"\nUlm, 2'],
  ["Excel's sep line", `sep=;\n${TEXT.replaceAll(',', ';')}`],
  ['CRLF', `Title\n\n${TEXT}`.replaceAll('\n', '\r\n')],
  ['CR', `Title\n\n${TEXT}`.replaceAll('\n', '\r')],
  ['padded titles', `Title,\n,\n${TEXT}`],
  ['a title of two lines', `"One\ntwo",\n${TEXT}`],
  ['comments and blank lines', `\n# a,b\n\n${TEXT}\n\n`],
  ['empty rows', `${TEXT},\n  \n`],
])('a table saved with %s is read rightly', async (_, content) => {
  expect(await read(content)).toEqual(ROWS);
});

test('quoted cells keep their line breaks and quotes', async () => {
  expect(await read('a;n\r\n"x;\r\n""y""";1\r\n')).toEqual([{ a: 'x;\r\n"y"', n: '1' }]);
});

test('rows are lists where names are absent or repeated', async () => {
  expect(await read('1,2\n\n3,4\n', 'str(rows)')).toBe("[['1', '2'], ['3', '4']]");
  expect(await read('a,a\n1,2\n', '[*header, *rows[0]]')).toEqual(['a', 'a', '1', '2']);
});

test('one column keeps its commas', async () => {
  const rows = await read('name\nAnn\nLee, Bo\nCy\nDi\n', '[row["name"] for row in rows]');
  expect(rows).toEqual(['Ann', 'Lee, Bo', 'Cy', 'Di']);
});

test.each(['1234,5', '1.234,5', '1,234.5', '1\u202f234,5'])('%s becomes a number', async (text) => {
  expect(await read(`a;n\nx;${text}\n`, 'number(rows[0]["n"])')).toBe(1234.5);
});

test('an odd name is written exactly', async () => {
  expect(await read(TEXT, 'rows', 'a "b" `é`\u{e0041}.csv')).toEqual(ROWS);
});

test('JSON and JSON Lines are read rightly', async () => {
  expect(await read(`\ufeff${JSON.stringify(ROWS, null, 2)}`, 'data', 'a.json')).toEqual(ROWS);
  const lines = ROWS.map((row) => `${JSON.stringify(row)}\r\n\r\n`).join('');
  expect(await read(utf16(lines), 'rows', 'a.jsonl')).toEqual(ROWS);
});
