/** What a cell has shown: a picture, a page, a table or rich text. */
import { DomUtils, parseDocument } from 'htmlparser2';
import { useMemo } from 'preact/hooks';
import type { Display } from '../../kernel/cell-result.js';
import { Code } from './code.js';
import { Frame, type RunFile, ShownFile } from './files.js';
import { Markdown } from './markdown.js';
import { rowsOfTexts } from './rows.js';
import { Table } from './table.js';

/** Whether the console has a form for it that is better than its plain text. */
export function isRich({ file, data }: Display): boolean {
  return Boolean(file ?? data['text/html'] ?? data['text/markdown'] ?? data['application/json']);
}

/** `fileOf` says where one of the cell's files is. */
export function Shown({ display, fileOf }: { display: Display; fileOf(name: string): RunFile }) {
  const { 'text/html': html, 'text/markdown': markdown, 'application/json': json } = display.data;
  const found = useMemo(() => html && plainTableIn(html), [html]);

  if (display.file) return <ShownFile file={fileOf(display.file)} />;
  if (found) return <Table {...found} />;
  if (html) return <Frame html={html} title="Output" />;
  if (markdown) return <Markdown text={markdown} />;
  return (
    <div class="card">
      <Code code={json ?? ''} language="json" />
    </div>
  );
}

/** Undefined unless the HTML is just one whole grid. One with rows left out must not pass for all of them. */
function plainTableIn(html: string) {
  const { children } = parseDocument(html);
  const [table, another] = DomUtils.getElementsByTagName('table', children);
  const isStyled = DomUtils.existsOne(({ attribs }) => 'id' in attribs, children);
  if (!table || another || isStyled) return undefined;

  const cells = DomUtils.getElementsByTagName('tr', table).map((row) =>
    DomUtils.getElementsByTagName((name) => /^t[dh]$/.test(name), row),
  );
  const texts = cells.map((row) => row.map((cell) => DomUtils.textContent(cell).trim()));
  const [columns = [], ...shown] = texts;
  // pandas gives the name of its index a row of its own.
  const isNameOfIndex =
    cells[1]?.every(({ name }) => name === 'th') && !shown[0]?.slice(1).join('');
  if (isNameOfIndex && columns[0] === '') columns[0] = shown.shift()?.[0] ?? '';

  const isGrid =
    cells[0]?.every(({ name }) => name === 'th') &&
    cells.flat().every(({ attribs }) => !attribs.colspan && !attribs.rowspan) &&
    texts.every((row) => row.length === columns.length);
  const isWhole = !texts.flat().some((text) => text.endsWith('...') || text.endsWith('…'));

  DomUtils.removeElement(table);
  for (const style of DomUtils.getElementsByTagName('style', children))
    DomUtils.removeElement(style);
  const isAlone = /^(shape: \(.*\))?$/.test(DomUtils.textContent(children).trim());
  return isGrid && isWhole && isAlone ? { table: rowsOfTexts(columns, shown), shown } : undefined;
}
