import type { TextHead } from './decode-head.js';

/** How a table's lines divide into cells. */
export interface Dialect {
  separator: string;
  /** Spaces after a separator belong to it, as in `a, b`. */
  isSpaced: boolean;
}

/** A record of a delimited file. A blank line is a row with one empty cell. */
export interface Row {
  cells: string[];
  /** How many rows come before it. This is what pandas counts. */
  index: number;
  /** How many lines come before it: more than `index` once a quoted cell has held a line break. */
  linesAbove: number;
  /** A quote stands inside a cell, which suggests that the separator is the wrong one. */
  hasStrayQuote: boolean;
}

const MAX_ROWS = 1000;

/** Splits the head of a file as Python's `csv` module would, leaving out a row that was cut. */
export function splitRows({ text, isWhole }: TextHead, { separator, isSpaced }: Dialect): Row[] {
  const padding = isSpaced ? ' *' : '';
  const quoted = '(?:"((?:[^"]|"")*)"?)?';
  const bare = `([^${separator}\\r\\n]*)`;
  const cellPattern = new RegExp(`${padding}${quoted}${bare}([${separator}]|\\r\\n?|\\n|$)`, 'gy');

  const rows: Row[] = [];
  let row: Row = { cells: [], index: 0, linesAbove: 0, hasStrayQuote: false };
  let lines = 0;

  for (const [whole, inside = '', outside = '', end] of text.matchAll(cellPattern)) {
    if (whole === '' && row.cells.length === 0) break;
    row.cells.push(inside ? inside.replaceAll('""', '"') + outside : outside);
    row.hasStrayQuote ||= outside.includes('"');
    if (inside) lines += inside.match(/\r\n?|\n/g)?.length ?? 0;
    if (end === separator) continue;

    lines += 1;
    if (end !== '' || isWhole) rows.push(row);
    if (end === '' || rows.length === MAX_ROWS) break;
    row = { cells: [], index: rows.length, linesAbove: lines, hasStrayQuote: false };
  }
  return rows;
}

/** How many of a row's cells hold more than spaces. */
export function countFilled({ cells }: Row): number {
  return cells.filter((cell) => cell.trim() !== '').length;
}

/** The first `width` columns of the rows, trimmed. A short row adds nothing to those it lacks. */
export function toColumns(rows: readonly Row[], width: number): string[][] {
  const columns = Array.from({ length: width }, (): string[] => []);
  for (const { cells } of rows) {
    for (const [index, cell] of cells.entries()) columns[index]?.push(cell.trim());
  }
  return columns;
}
