import { expect, test } from 'vitest';
import type { Bench } from '../../support/backends.js';

const SET_UP = `class Table:
    def __repr__(self): return "a table"
    def _repr_html_(self): return "<table></table>"
class Shown:
    def __init__(self, bundle): self.bundle = bundle
    def _repr_mimebundle_(self, include=None, exclude=None): return self.bundle, {}
`;

export function displays({ fresh }: Bench): void {
  test('displays come in order with the text, as events and in the result', async () => {
    const code = `${SET_UP}for n in range(50):
    print(n)
    display(Table())
display(Shown({"image/svg+xml": "<svg/>"}), [1])`;
    let seen = '';
    const cell = await (await fresh()).run(code, {
      onOutput: ({ text }) => {
        seen += text;
      },
      onDisplay: ({ file }) => {
        seen += `<${file ?? 'rich'}>`;
      },
    });

    const rounds = Array.from({ length: 50 }, (_, n) => `${n}\na table\n<rich>`);
    expect(seen).toBe(`${rounds.join('')}<figure-1.svg>[1]\n`);
    expect(cell.displays?.map(({ start, end }) => cell.stdout.slice(start, end))).toEqual([
      ...rounds.map(() => 'a table\n'),
      '',
    ]);
    expect(cell.displays?.[0]?.data).toEqual({ 'text/html': '<table></table>' });
    expect(cell.files).toEqual([{ name: 'figure-1.svg', size: 6, mediaType: 'image/svg+xml' }]);
  });

  test.each([
    ['{"image/png": "AQID", "text/plain": "a dot"}', 'figure-1.png', '\x01\x02\x03'],
    ['{"image/jpeg": b"abc"}', 'figure-1.jpg', 'abc'],
    ['{"text/html": "<p>Köln</p>"}', 'figure-1.html', '\ufeff<p>Köln</p>'],
    [
      '{"text/html": "<script></script>", "text/plain": "map"}',
      'figure-1.html',
      '<script></script>',
    ],
  ])('a last expression with %s is a file', async (bundle, file, content) => {
    const kernel = await fresh();
    expect(await kernel.run(`${SET_UP}Shown(${bundle})`)).toMatchObject({ displays: [{ file }] });
    expect(Buffer.from(await kernel.readFile(file)).toString()).toBe(content);
  });

  test('a last expression keeps its value, and a form that fails costs no other', async () => {
    const code = `${SET_UP}Table._repr_png_ = lambda self: 1 / 0\ndisplay(Table)\nTable()`;
    expect(await (await fresh()).run(code)).toMatchObject({
      stdout: "<class '__main__.Table'>\n",
      stderr: expect.stringContaining('Table._repr_png_ failed: ZeroDivisionError'),
      value: 'a table',
      displays: [{ data: { 'text/html': '<table></table>' } }],
      files: [],
    });
  });

  test.each([
    ['{"text/markdown": "total **42**"}', 'total **42**'],
    [
      '{"text/html": "<style>a{}</style><tr><th>a</th> <td>1 &lt; 2</td></tr><p>b</p>"}',
      'a | 1 < 2\nb',
    ],
    ['{"text/plain": "plain", "image/png": 5}', 'plain'],
    ['{"application/vnd.chart+json": {"a": 1}}', '{"a": 1}'],
  ])('what has %s and no repr can still be read', async (bundle, text) => {
    const cell = await (await fresh()).run(`${SET_UP}display(Shown(${bundle}))\nShown(${bundle})`);
    expect([cell.stdout, cell.value]).toEqual([`${text}\n`, text]);
  });

  test('a flood of displays is bounded, and all their text is kept', async () => {
    const cell = await (await fresh()).run(`${SET_UP}for _ in range(1100): display(Table())`);
    expect([cell.displays?.length, cell.stdout]).toEqual([1000, 'a table\n'.repeat(1100)]);
  });
}
