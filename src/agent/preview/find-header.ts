import { countFilled, type Row, toColumns } from './split-rows.js';

/** Where a table starts, below any titles. */
export interface TableStart {
  first: Row;
  /** What `first` is. It is `assumed` to be a header when nothing sets it apart from the data. */
  role: 'header' | 'assumed' | 'data';
}

type Kind = 'missing' | 'number' | 'date' | 'text';

const MAX_TITLE_ROWS = 50;
const COMMENT = /^(?:#[ #]|\/\/)/;
const MISSING = /^(?:|-+|\?|#?n\/?a|nan|null|none)$/i;
const NUMBER = /^[-+−(]?\p{Sc}? ?[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?[%)\p{Sc}]?$/iu;
const DATE = /^\d{1,4}[-/:]\d[\d/:.+ TZ-]*(?:[AP]M)?$|^\d\d?\.\d\d?\.\d{4}\b/;
const YEAR = /^(?:19|20)\d\d$/;

/** Finds the first row of a table whose rows have `width` cells. `rows` holds no blank ones. */
export function findHeader(rows: readonly Row[], width: number): TableStart | undefined {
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
