import {
  ArrowDown,
  ArrowUp,
  ChevronFirst,
  ChevronLast,
  ChevronLeft,
  ChevronRight,
  Download,
} from 'lucide-preact';
import type { ComponentChildren } from 'preact';
import { useId, useMemo, useState } from 'preact/hooks';
import { printable, truncate } from '../../core/text.js';
import { formatCount, formatValue } from '../format.js';
import { Button, IconButton } from '../parts.js';
import { save } from './files.js';
import { type Cell, isOfNumbers, orderBy, type Rows, toCsv } from './rows.js';

const PAGE_ROWS = 15;
const MAX_CELL_CHARS = 1000;

interface TableProps {
  table: Rows;
  /** How the cells were written, if that is more than their values. */
  shown?: ComponentChildren[][];
}

/** Rows to sort and to download. Only one page of them is ever drawn. */
export function Table({ table, shown }: TableProps) {
  const { columns, rows } = table;
  const id = useId();
  const [sorting, setSorting] = useState<{ column: number; isDescending: boolean }>();
  const [page, setPage] = useState(0);
  const order = useMemo(
    () => (sorting ? orderBy(table, sorting.column, sorting.isDescending) : [...rows.keys()]),
    [table, sorting],
  );
  const kinds = useMemo(
    () => columns.map((_, column) => (isOfNumbers(table, column) ? 'number' : undefined)),
    [table],
  );

  /** Up, then down, then as it came. */
  function sortBy(column: number): void {
    const isSame = sorting?.column === column;
    setSorting(isSame && sorting.isDescending ? undefined : { column, isDescending: isSame });
    setPage(0);
  }
  function download(): void {
    const data = toCsv({ columns, rows: order.map((place) => rows[place] ?? []) });
    save('table.csv', new Blob([data], { type: 'text/csv' }));
  }

  const first = page * PAGE_ROWS;
  const direction = sorting?.isDescending ? 'descending' : 'ascending';
  const Arrow = sorting?.isDescending ? ArrowDown : ArrowUp;
  return (
    <div class="card table">
      <div class="scrolls">
        <table aria-describedby={id}>
          <thead>
            <tr>
              {columns.map((name, column) => (
                <th
                  key={column}
                  scope="col"
                  class={kinds[column]}
                  aria-sort={sorting?.column === column ? direction : undefined}
                >
                  <Button onClick={() => sortBy(column)}>
                    {name.trim() ? textOf(name) : <span class="hidden">Column {column + 1}</span>}
                    {sorting?.column === column && <Arrow />}
                  </Button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {order.slice(first, first + PAGE_ROWS).map((place) => (
              <tr key={place}>
                {rows[place]?.map((cell, column) => (
                  <td key={column} class={kinds[column]}>
                    <div>{shown?.[place]?.[column] ?? textOf(cell)}</div>
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <footer class="row">
        <span id={id} class="quiet grow">
          {rows.length > PAGE_ROWS &&
            `${(first + 1).toLocaleString()}–${Math.min(rows.length, first + PAGE_ROWS).toLocaleString()} of `}
          {formatCount(rows.length, 'row')}
        </span>
        <Pager page={page} last={Math.ceil(rows.length / PAGE_ROWS) - 1} onTurn={setPage} />
        <Button class="plain" onClick={download}>
          <Download /> CSV
        </Button>
      </footer>
    </div>
  );
}

function Pager({ page, last, onTurn }: { page: number; last: number; onTurn(page: number): void }) {
  if (last < 1) return null;
  const turns = [
    { label: 'First page', icon: ChevronFirst, to: 0 },
    { label: 'Previous page', icon: ChevronLeft, to: Math.max(0, page - 1) },
    { label: 'Next page', icon: ChevronRight, to: Math.min(last, page + 1) },
    { label: 'Last page', icon: ChevronLast, to: last },
  ];
  return (
    <span class="pager">
      {turns.map(({ to, ...button }) => (
        <IconButton
          key={button.label}
          {...button}
          aria-disabled={to === page}
          onClick={() => onTurn(to)}
        />
      ))}
    </span>
  );
}

function textOf(cell: Cell): string {
  if (typeof cell === 'string') return printable(truncate(cell, MAX_CELL_CHARS));
  return typeof cell === 'boolean' ? formatValue(cell) : String(cell ?? '');
}
