/** What a cell has shown: a picture, a page, a table or rich text. */
import { useMemo } from 'preact/hooks';
import { tryJson } from '../../core/unknown-values.js';
import type { Display } from '../../kernel/cell-result.js';
import { Code } from './code.js';
import { Frame, type RunFile, ShownFile } from './files.js';
import { Markdown } from './markdown.js';
import { rowsOfLists } from './rows.js';
import { Table } from './table.js';

const ROWS = 'application/vnd.codewright.rows+json';

/** Whether the console has a form for it that is better than its plain text. */
export function isRich({ file, data }: Display): boolean {
  return Boolean(file ?? data['text/html'] ?? data['text/markdown'] ?? data['application/json']);
}

/** `fileOf` says where one of the cell's files is. */
export function Shown({ display, fileOf }: { display: Display; fileOf(name: string): RunFile }) {
  const { 'text/html': html, 'text/markdown': markdown, 'application/json': json } = display.data;
  const table = useMemo(() => rowsOfLists(tryJson(display.data[ROWS] ?? '')), [display]);

  if (display.file) return <ShownFile file={fileOf(display.file)} />;
  if (table) return <Table table={table} />;
  if (html) return <Frame html={html} title="Output" />;
  if (markdown) return <Markdown text={markdown} />;
  return (
    <div class="card">
      <Code code={json ?? ''} language="json" />
    </div>
  );
}
