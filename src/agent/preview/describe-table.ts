/** The preview of a table: its format, a line of Python that reads it, and its first rows. */
import { findNumbers, type Numbers } from './find-numbers.js';
import type { Table } from './find-table.js';
import {
  MAX_PREVIEW_CHARS,
  openCall,
  type PreviewOptions,
  pythonCall,
  quote,
  quoteList,
  type TextFile,
  toPythonString,
} from './text-file.js';

const SHOWN_ROWS = 3;
const TOTAL = /^(?:(?:grand |sub)?totals?|sum|summe|gesamt):?$/i;

/** The names matter more than the rows, so a wide table spends most of its room on them. */
const HEADER_SHARE = 0.5;

const MAX_DTYPE_CHARS = 120;

/** pandas would try to unpack a file with such a name. */
const ARCHIVE_NAME = /\.(?:gz|bz2|zip|xz|zst|tar)$/i;

/** The lines of a table's preview. The samples take whatever room the facts leave. */
export function describeTable(
  file: TextFile,
  table: Table,
  { hasPandas, python = 'all' }: PreviewOptions,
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
  return [...facts, ...samples(table, MAX_PREVIEW_CHARS - facts.join('\n').length)];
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

/** A line that reads a table into `df`. */
function pandasLine(file: TextFile, table: Table, numbers: Numbers): string {
  const { first, role, separator, width, body } = table;
  const { decimal, thousands } = numbers;
  // pandas would take the extra cell to mean that the first column is an index.
  const endsInSeparator =
    first.cells.length < width && body.every(({ cells }) => !cells[width - 1]);
  // Its default parser knows only one-byte marks, and miscounts skipped lines that end in CR.
  const hasWideMark = Buffer.byteLength(thousands ?? '') > 1;
  const skipsCrLines = first.index > 0 && /^[^\r\n]*\r(?!\n)/.test(file.text);

  const read = pythonCall('pd.read_csv', toPythonString(file.name), {
    compression: ARCHIVE_NAME.test(file.name) && 'None',
    encoding: file.encoding !== 'utf-8' && toPythonString(file.encoding),
    encoding_errors: file.isDamaged && '"replace"',
    sep: separator !== ',' && toPythonString(separator),
    skipinitialspace: table.isSpaced && 'True',
    skiprows: first.index > 0 && first.index,
    lineterminator: skipsCrLines && !hasWideMark && toPythonString('\r'),
    header: role === 'data' && 'None',
    index_col: endsInSeparator && 'False',
    decimal: (decimal === ',' || thousands === '.') && '","',
    thousands: thousands && toPythonString(thousands),
    dtype: dtypeOf(table, numbers),
    engine: hasWideMark && '"python"',
  });
  return `import pandas as pd; df = ${read}${table.hasEmptyRows ? '.dropna(how="all")' : ''}`;
}

/** A line that reads a table into `rows` with the standard library. */
function csvLine(file: TextFile, table: Table): string {
  const { first, role, separator, width, hasEmptyRows } = table;
  const skip = first.linesAbove > 0 ? `.readlines()[${first.linesAbove}:]` : '';
  const reader = (name: string) =>
    pythonCall(name, openCall(file, { newline: '""' }) + skip, {
      delimiter: separator !== ',' && toPythonString(separator),
      skipinitialspace: table.isSpaced && 'True',
    });

  const lists = `[row for row in ${reader('csv.reader')} if "".join(row).strip()]`;
  if (role === 'data') return `import csv; rows = ${lists}`;

  // A dict would lose a column that has no name of its own.
  const isNamedInFull = new Set(first.cells).size >= Math.max(width, first.cells.length);
  if (!isNamedInFull) return `import csv; header, *rows = ${lists}`;

  const dicts = reader('csv.DictReader');
  const isFilled = 'any(str(cell or "").strip() for cell in row.values())';
  const rows = hasEmptyRows ? `[row for row in ${dicts} if ${isFilled}]` : `list(${dicts})`;
  return `import csv; rows = ${rows}`;
}

/** An expression that makes a number of the cell `text`, if `float` alone would not. */
function floatCall({ decimal, thousands }: Numbers): string | undefined {
  const ungroup = thousands ? `.replace(${toPythonString(thousands)}, "")` : '';
  const point = decimal === ',' ? '.replace(",", ".")' : '';
  return ungroup || point ? `float(text${ungroup}${point})` : undefined;
}

function dtypeOf({ first, role }: Table, { textColumns }: Numbers): string | undefined {
  if (textColumns.length === 0) return undefined;

  const entries = textColumns.slice(0, MAX_DTYPE_CHARS).map((index) => {
    const name = role === 'data' ? undefined : first.cells[index];
    return `${name ? toPythonString(name) : index}: str`;
  });
  const dtype = `{${entries.join(', ')}}`;
  return dtype.length > MAX_DTYPE_CHARS ? 'str' : dtype;
}
