/** Finds a table in a text file: its separator, its rows and its header. */
import { extname } from 'node:path';
import type { TextFile } from './text-file.js';

/** How a table's lines divide into cells. */
interface Delimiter {
  separator: string;
  /** Spaces after a separator belong to it, as in `a, b`. */
  isSpaced: boolean;
}

/** A record of a delimited file. A blank line is a row with one empty cell. */
interface Row {
  cells: string[];
  /** How many rows come before it. This is what pandas counts. */
  index: number;
  /** How many lines come before it: more than `index` once a quoted cell has held a line break. */
  linesAbove: number;
  /** A quote stands inside a cell, which suggests that the separator is the wrong one. */
  hasStrayQuote: boolean;
}

/** Where a table starts, below any titles. */
interface TableStart {
  first: Row;
  /** What `first` is. It is `assumed` to be a header when nothing sets it apart from the data. */
  role: 'header' | 'assumed' | 'data';
}

/** The layout of a delimited file, as far as its head shows it. */
export interface Table extends Delimiter, TableStart {
  /** How many cells most rows have. */
  width: number;
  /** The rows above the table that are not blank. */
  titles: Row[];
  /** The rows of data that are not blank. */
  body: Row[];
  /** Some rows hold only separators or spaces, which readers do not skip by themselves. */
  hasEmptyRows: boolean;
}

/** A tie goes to the earlier one, as the less likely to occur in a value. */
const SEPARATORS = ['\t', ';', '|', ','];

const TABLE_EXTENSION = /^\.(?:csv|tsv|tab|psv)$/i;
const SOURCE_EXTENSION =
  /^\.(?:md|rst|py|[cm]?[jt]s|c|h|java|sql|sh|css|html?|xml|ya?ml|toml|ini)$/i;
const EXCEL_SEPARATOR_LINE = /^"?sep=([\t;|,])"?\1*[\r\n]/i;

/** Reads a file as a table. One that is not named as a table must clearly be one. */
export function findTable(file: TextFile): Table | undefined {
  const extension = extname(file.name);
  if (SOURCE_EXTENSION.test(extension)) return undefined;

  const declared = EXCEL_SEPARATOR_LINE.exec(file.text)?.[1];
  const separators = declared ? [declared] : SEPARATORS;
  const isExpected = declared !== undefined || TABLE_EXTENSION.test(extension);

  const [best] = separators
    .flatMap((separator) => readColumns(file, separator) ?? [])
    .filter(isExpected ? isPlausible : isUnmistakable)
    .sort((one, other) => scoreOf(other) - scoreOf(one));
  if (best && !isSplitAtDecimalComma(best)) return best;
  return isExpected ? readOneColumn(file) : undefined;
}

function readColumns(file: TextFile, separator: string): Table | undefined {
  if (!file.text.includes(separator)) return undefined;

  const readAs = (delimiter: Delimiter) => {
    const rows = splitRows(file, delimiter);
    const width = commonWidth(rows);
    return width > 1 ? layOut(rows, delimiter, width) : undefined;
  };
  const plain = readAs({ separator, isSpaced: false });

  const isPadded = ({ cells }: Row) => cells[1]?.startsWith(' ') ?? true;
  const isSpaced = plain && [plain.first, ...plain.body.slice(-3)].every(isPadded);
  return isSpaced ? readAs({ separator, isSpaced }) : plain;
}

/** The separator is one that splits no row, so that a comma in a value does no harm. */
function readOneColumn(file: TextFile): Table | undefined {
  for (const separator of [',', ';', '\t', '|']) {
    const delimiter = { separator, isSpaced: false };
    const rows = splitRows(file, delimiter);
    const table = layOut(rows, delimiter, 1);
    if (table && rowsOf(table).every(({ cells }) => cells.length === 1)) return table;
  }
  return undefined;
}

function layOut(rows: Row[], delimiter: Delimiter, width: number): Table | undefined {
  const filled = rows.filter((row) => countFilled(row) > 0);
  const isSeparatorLine = ({ index, cells }: Row) => index === 0 && /^sep=/i.test(cells[0] ?? '');
  const start = findHeader(
    filled.filter((row) => !isSeparatorLine(row)),
    width,
  );
  if (!start) return undefined;

  const { index } = start.first;
  const bodyIndex = start.role === 'data' ? index : index + 1;
  return {
    ...delimiter,
    ...start,
    width,
    titles: filled.filter((row) => row.index < index),
    body: filled.filter((row) => row.index >= bodyIndex),
    hasEmptyRows: rows
      .slice(index)
      .some((row) => countFilled(row) === 0 && row.cells.join() !== ''),
  };
}

/** The width that accounts for the most cells, so that many short notes do not outvote a table. */
function commonWidth(rows: readonly Row[]): number {
  const rowCounts = new Map<number, number>();
  for (const { cells } of rows) {
    if (cells.length > 1) rowCounts.set(cells.length, (rowCounts.get(cells.length) ?? 0) + 1);
  }
  const weigh = ([width, count]: [number, number]) => width * (count - 0.9);
  const [commonest] = [...rowCounts].sort((one, other) => weigh(other) - weigh(one));
  return commonest?.[0] ?? 1;
}

function rowsOf({ first, role, body }: Table): Row[] {
  return role === 'data' ? body : [first, ...body];
}

function evenRowsOf(table: Table): Row[] {
  return rowsOf(table).filter((row) => row === table.first || row.cells.length === table.width);
}

/** Rewards rows of the right width, and a header that the data confirms. */
function scoreOf(table: Table): number {
  const even = evenRowsOf(table);
  const strayCount = even.filter((row) => row.hasStrayQuote).length;
  const unevenCount = rowsOf(table).length - even.length;
  return even.length - strayCount / 2 - unevenCount / 2 + (table.role === 'header' ? 1 : 0);
}

function isPlausible(table: Table): boolean {
  const rows = rowsOf(table);
  const splitCount = rows.filter(({ cells }) => cells.length > 1).length;
  const outweighsTitles = table.role === 'header' || rows.length >= table.titles.length;
  return splitCount > rows.length / 2 && outweighsTitles;
}

function isUnmistakable(table: Table): boolean {
  const evenCount = evenRowsOf(table).length;
  const mayBeProse = table.isSpaced && table.role !== 'header';
  const isEven = evenCount >= 3 && evenCount >= rowsOf(table).length * 0.9;
  return isEven && isPlausible(table) && !mayBeProse;
}

/** One name above rows such as `1,5` is one column, and not a title above two. */
function isSplitAtDecimalComma({ separator, role, titles, first, body }: Table): boolean {
  const isDecimal = ({ cells }: Row) => /^-?[\d.]+(?:,\d+)?$/.test(cells.join(','));
  const isNamed = titles.some(({ index }) => index === first.index - 1);
  return separator === ',' && role === 'data' && isNamed && body.every(isDecimal);
}

type Kind = 'missing' | 'number' | 'date' | 'text';

const MAX_TITLE_ROWS = 50;
const COMMENT = /^(?:#[ #]|\/\/)/;
const MISSING = /^(?:|-+|\?|#?n\/?a|nan|null|none)$/i;
const NUMBER = /^[-+−(]?\p{Sc}? ?[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[%)\p{Sc}]?$/iu;
const DATE = /^\d{1,4}[-/:]\d[\d/:.+ TZ-]*(?:[AP]M)?$|^\d\d?\.\d\d?\.\d{4}\b/;
const YEAR = /^(?:19|20)\d\d$/;

/** Finds the first row of a table whose rows have `width` cells. `rows` holds no blank ones. */
function findHeader(rows: readonly Row[], width: number): TableStart | undefined {
  const body = surelyData(rows, width);
  const columns = toColumns(body, width);
  const roleOf = roleJudge(columns);
  const mayStart = startJudge(body, columns);

  const top = rows.slice(0, MAX_TITLE_ROWS);
  const first = top.find(mayStart);
  if (!first) return undefined;

  // Notes such as `Year;2024` can be as wide as the table, but a gap parts them from its header.
  const afterGap = top.findLast((row, position) => {
    const [above, below] = [rows[position - 1], rows[position + 1]];
    if (!above || !below || row.index <= first.index) return false;

    const followsGap = above.index < row.index - 1;
    const isHeader = mayStart(row) && isAllText(row) && roleOf(row) === 'header';
    return followsGap && isHeader && roleOf(below) === 'data';
  });
  if (afterGap) return { first: afterGap, role: 'header' };

  // A header may look like a title: behind a `#`, mostly empty, or with no name for an index.
  const above = top[top.indexOf(first) - 1];
  const mayName = above && above.cells.length >= width - 1 && countFilled(above) > 1;
  if (mayName && roleOf(first) === 'data' && roleOf(above) === 'header') {
    return { first: above, role: 'header' };
  }
  return { first, role: roleOf(first) };
}

/** The rows least likely to be titles: the later ones, from the first with a number or a date. */
function surelyData(rows: readonly Row[], width: number): Row[] {
  const fitting = rows.filter(
    (row) => row.cells.length === width && countFilled(row) >= Math.min(2, width),
  );
  const later = fitting.slice(Math.min(MAX_TITLE_ROWS, Math.ceil(fitting.length / 2)));
  const firstTyped = later.findIndex((row) => !isAllText(row));
  return later.slice(Math.max(0, firstTyped));
}

/** Tells a table's rows from comments, sentences and titles that are padded with separators. */
function startJudge(body: readonly Row[], columns: string[][]): (row: Row) => boolean {
  const lastUsed = columns.findLastIndex((column) => column.some((cell) => cell !== ''));
  const usedWidth = lastUsed < 0 ? columns.length : lastUsed + 1;
  const isSpaced = ({ cells }: Row) =>
    cells.length > 1 && cells.slice(1).every((cell) => cell.startsWith(' '));
  const hasSpacedData = body.length === 0 || body.some(isSpaced);

  return (row) => {
    const [firstCell = ''] = row.cells;
    if (COMMENT.test(firstCell) || (isSpaced(row) && !hasSpacedData)) return false;
    // An index column often has no name.
    const filled = countFilled(row) + (firstCell === '' ? 1 : 0);
    return row.cells.length >= usedWidth && filled > usedWidth / 2;
  };
}

/** Tells a header from data, by how a row compares with the columns beneath it. */
function roleJudge(columns: string[][]): (row: Row) => TableStart['role'] {
  const kinds = columns.map(kindOfColumn);

  return (row) => {
    const cells = row.cells.slice(0, columns.length).map((cell) => cell.trim());
    const typed = cells
      .map((cell, index) => ({ cell, kind: kinds[index], column: columns[index] ?? [] }))
      .filter(({ cell, kind }) => kind !== 'text' && kindOf(cell) !== 'missing');

    if (typed.length === 0) {
      const recurs = cells.every((cell, index) => columns[index]?.includes(cell));
      return recurs ? 'data' : 'assumed';
    }
    const namesYears = typed.every(
      ({ cell, column }) => YEAR.test(cell) && !column.some((each) => YEAR.test(each)),
    );
    if (namesYears && typed.length > 1) return 'header';
    return typed.some(({ cell, kind }) => kindOf(cell) !== kind) ? 'header' : 'data';
  };
}

function isAllText({ cells }: Row): boolean {
  return cells.every((cell) => cell === '' || kindOf(cell.trim()) === 'text');
}

function kindOfColumn(column: readonly string[]): Kind {
  const present = column.map(kindOf).filter((kind) => kind !== 'missing');
  const prevails = (kind: Kind) =>
    present.filter((each) => each === kind).length > present.length * 0.7;
  return (['number', 'date'] as const).find(prevails) ?? 'text';
}

function kindOf(cell: string): Kind {
  if (MISSING.test(cell)) return 'missing';
  if (DATE.test(cell)) return 'date';
  return NUMBER.test(cell) ? 'number' : 'text';
}

const MAX_ROWS = 1000;

/**
 * Splits the head of a file as Python's `csv` module would, leaving out a row that was cut.
 * csv-parse and Papa Parse read stray quotes otherwise, so would show cells that Python never sees.
 */
function splitRows({ text, isWhole }: TextFile, { separator, isSpaced }: Delimiter): Row[] {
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
function countFilled({ cells }: Row): number {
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
