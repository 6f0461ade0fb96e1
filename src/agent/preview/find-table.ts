import { extname } from 'node:path';
import type { TextHead } from './decode-head.js';
import { findHeader, type TableStart } from './find-header.js';
import { countFilled, type Dialect, type Row, splitRows } from './split-rows.js';

/** The layout of a delimited file, as far as its head shows it. */
export interface Table extends Dialect, TableStart {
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
export function findTable(name: string, head: TextHead): Table | undefined {
  const extension = extname(name);
  if (SOURCE_EXTENSION.test(extension)) return undefined;

  const declared = EXCEL_SEPARATOR_LINE.exec(head.text)?.[1];
  const separators = declared ? [declared] : SEPARATORS;
  const isExpected = declared !== undefined || TABLE_EXTENSION.test(extension);

  const [best] = separators
    .flatMap((separator) => readColumns(head, separator) ?? [])
    .filter(isExpected ? isPlausible : isUnmistakable)
    .sort((one, other) => scoreOf(other) - scoreOf(one));
  if (best && !isSplitAtDecimalComma(best)) return best;
  return isExpected ? readOneColumn(head) : undefined;
}

function readColumns(head: TextHead, separator: string): Table | undefined {
  if (!head.text.includes(separator)) return undefined;

  const readAs = (dialect: Dialect) => {
    const rows = splitRows(head, dialect);
    const width = commonWidth(rows);
    return width > 1 ? layOut(rows, dialect, width) : undefined;
  };
  const plain = readAs({ separator, isSpaced: false });

  const isPadded = ({ cells }: Row) => cells[1]?.startsWith(' ') ?? true;
  const isSpaced = plain && [plain.first, ...plain.body.slice(-3)].every(isPadded);
  return isSpaced ? readAs({ separator, isSpaced }) : plain;
}

/** The separator is one that splits no row, so that a comma in a value does no harm. */
function readOneColumn(head: TextHead): Table | undefined {
  for (const separator of [',', ';', '\t', '|']) {
    const dialect = { separator, isSpaced: false };
    const rows = splitRows(head, dialect);
    const table = layOut(rows, dialect, 1);
    if (table && rowsOf(table).every(({ cells }) => cells.length === 1)) return table;
  }
  return undefined;
}

function layOut(rows: Row[], dialect: Dialect, width: number): Table | undefined {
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
    ...dialect,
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
