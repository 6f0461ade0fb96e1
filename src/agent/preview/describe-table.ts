import { findNumbers, type Numbers } from './find-numbers.js';
import type { Table } from './find-table.js';
import type { Style } from './options.js';
import { csvLine, floatCall, pandasLine, type TextFile } from './python-line.js';
import { quote, quoteList } from './quote.js';

const SHOWN_ROWS = 3;
const TOTAL = /^(?:(?:grand |sub)?totals?|sum|summe|gesamt):?$/i;

/** The names matter more than the rows, so a wide table spends most of its room on them. */
const HEADER_SHARE = 0.5;

/** The lines of a table's preview. The samples take whatever room the facts leave. */
export function describeTable(
  file: TextFile,
  table: Table,
  { hasPandas, python, maxChars }: Style,
): string[] {
  const numbers = findNumbers(table);
  const read = hasPandas
    ? python !== 'none' && pandasLine(file, table, numbers)
    : python === 'all' && csvLine(file, table);
  const conversion = !hasPandas && python !== 'none' && floatCall(numbers);
  const facts = [
    [describeFormat(file, table, numbers), describeStart(table), ...cautions(table, numbers)].join(
      ' ',
    ),
    ...(read ? [`Read it with: ${read}`] : []),
    ...(conversion ? [`Read a number with: ${conversion}`] : []),
  ];
  return [...facts, ...samples(table, maxChars - facts.join('\n').length)];
}

function describeFormat({ encoding }: TextFile, table: Table, numbers: Numbers) {
  const width = Math.max(table.width, table.first.cells.length);
  const marks = [
    `encoding ${encoding}`,
    width > 1 && `separator ${quote(table.separator)}`,
    numbers.decimal && `decimal mark ${quote(numbers.decimal)}`,
    numbers.thousands && `thousands mark ${quote(numbers.thousands)}`,
  ];
  const columns = width > 1 ? `${width} columns` : '1 column';
  return `A table of ${columns}: ${marks.filter(Boolean).join(', ')}.`;
}

function describeStart({ first, role, titles: [title] }: Table): string {
  const line = `line ${first.linesAbove + 1}`;
  const place = title ? `${line}, below ${quote(title.cells[0] ?? '')}` : line;
  if (role === 'data') return `There is no header, and the data starts on ${place}.`;
  return `The header ${role === 'header' ? 'is' : 'seems to be'} on ${place}.`;
}

function cautions({ body, width }: Table, { ambiguous }: Numbers): string[] {
  const uneven = body.find(({ cells }) => cells.length !== width);
  const total = body.find(({ cells }) => TOTAL.test(cells[0] ?? ''));
  return [
    ambiguous && `The mark in ${quote(ambiguous)} could be for decimals or thousands.`,
    uneven &&
      `Line ${uneven.linesAbove + 1} has a different number of cells (${uneven.cells.length}).`,
    total && `Line ${total.linesAbove + 1} looks like a total.`,
  ].filter((caution) => typeof caution === 'string');
}

function samples({ first, role, body }: Table, maxChars: number): string[] {
  const lines: string[] = [];
  let room = maxChars;

  function add(label: string, cells: string[], share: number): void {
    const line = label + quoteList(cells, Math.floor(room * share) - label.length - 1);
    lines.push(line);
    room -= line.length + 1;
  }

  const rows = body.slice(0, SHOWN_ROWS);
  if (role !== 'data') add('Columns: ', first.cells, rows.length > 0 ? HEADER_SHARE : 1);
  for (const [index, { cells }] of rows.entries()) {
    add(`Row ${index + 1}: `, cells, 1 / (rows.length - index));
  }
  return lines;
}
