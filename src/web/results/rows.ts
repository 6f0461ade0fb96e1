/** Tables as data: found in values and in text, put in order, and written as CSV. */
import Papa from 'papaparse';
import { fieldOf } from '../../core/unknown-values.js';
import { isRecord, TAG } from '../../core/values.js';
import { formatValue } from '../format.js';

/** What a table holds in one place. */
export type Cell = string | number | bigint | boolean | null;

/** Named columns, and rows that have a cell for each. */
export interface Rows {
  columns: string[];
  rows: Cell[][];
}

// Records with few keys in common would make a table that is nearly all gaps.
const MAX_COLUMNS = 200;
/** Such as `-$1,200.50` or `12%`. */
const WRITTEN_NUMBER = /^[-+−]?[$€£]?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?(e[-+]?\d+)? ?%?$/i;
/** What a spreadsheet would run. A negative number is not among those. */
const FORMULA = /^(?!-\d[\d,.]*$)(\s*[=+\-@]|[\t\r])/;

const collator = new Intl.Collator(undefined, { numeric: true });

/** The fields of an object in the value encoding. Undefined for any other value. */
export function fieldsIn(value: unknown): Record<string, unknown> | undefined {
  if (!isRecord(value)) return undefined;
  if (!Object.hasOwn(value, TAG)) return value;
  return value[TAG] === 'object' && isRecord(value.value) ? value.value : undefined;
}

/** The table that an encoded list of records makes. Undefined for any other value. */
export function rowsOfRecords(value: unknown): Rows | undefined {
  if (!Array.isArray(value)) return undefined;
  const records: Record<string, unknown>[] = [];
  const names = new Set<string>();
  for (const item of value) {
    const fields = fieldsIn(item);
    if (!fields) return undefined;
    records.push(fields);
    for (const name of Object.keys(fields)) names.add(name);
    if (names.size > MAX_COLUMNS) return undefined;
  }
  if (names.size === 0) return undefined;

  // JavaScript has moved keys such as years to the front, where a table's labels belong.
  const columns = [...names].sort((a, b) => Number(/^\d+$/.test(a)) - Number(/^\d+$/.test(b)));
  const rows = records.map((fields) =>
    columns.map((name) => (Object.hasOwn(fields, name) ? cellOf(fields[name]) : null)),
  );
  return { columns, rows };
}

/** An encoded value as a cell. A list or an object becomes text. */
export function cellOf(value: unknown): Cell {
  if (typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean')
    return value;
  if (value === null) return null;
  const text = formatValue(value).replace(/\n */g, ' ');
  const tag = fieldOf(value, TAG);
  return tag === 'bigint' ? BigInt(text) : tag === 'number' ? Number(text) : text;
}

/** The table that encoded lists make, the first of which names the columns. */
export function rowsOfLists(value: unknown): Rows | undefined {
  if (!Array.isArray(value) || !value.every(Array.isArray)) return undefined;
  const [heading, ...rows] = value;
  const columns = heading?.slice(0, MAX_COLUMNS + 1).map(String) ?? [];
  if (columns.length === 0 || columns.length > MAX_COLUMNS) return undefined;
  return { columns, rows: rows.map((row) => columns.map((_, at) => cellOf(row[at] ?? null))) };
}

/** Whether a column is of numbers, perhaps written with units. */
export function isOfNumbers({ rows }: Rows, column: number): boolean {
  return rows.every(({ [column]: cell = null }) => isEmpty(cell) || numberIn(cell) !== undefined);
}

/** The rows' places, in the order of one column. Numbers come before text, and gaps are always last. */
export function orderBy(table: Rows, column: number, isDescending: boolean): number[] {
  const cells = table.rows.map((row) => row[column] ?? null);
  const readsText = isOfNumbers(table, column);
  const keys = cells.map((cell) =>
    typeof cell === 'string' && !readsText ? cell : (numberIn(cell) ?? String(cell)),
  );
  const places = [...cells.keys()];
  const compare = (one: number, other: number) => {
    const [a = '', b = ''] = isDescending ? [keys[other], keys[one]] : [keys[one], keys[other]];
    if (a === b) return 0;
    if (typeof a === 'string') return typeof b === 'string' ? collator.compare(a, b) : 1;
    return typeof b === 'string' || a < b ? -1 : Number(a > b);
  };
  const isGap = (place: number) => isEmpty(cells[place] ?? null);
  return [...places.filter((place) => !isGap(place)).sort(compare), ...places.filter(isGap)];
}

/** Text is quoted, and any that a spreadsheet would run gets a `'` first. The mark says that it is UTF-8. */
export function toCsv({ columns, rows }: Rows): string {
  const filled = rows.map((row) => row.map((cell) => (Number.isNaN(cell) ? null : cell)));
  const quotes = (cell: unknown) => typeof cell === 'string';
  return `${Papa.BYTE_ORDER_MARK}${Papa.unparse([columns, ...filled], { quotes, escapeFormulae: FORMULA })}\r\n`;
}

function isEmpty(cell: Cell): boolean {
  return cell === null || cell === '' || Number.isNaN(cell);
}

function numberIn(cell: Cell): number | bigint | undefined {
  if (typeof cell === 'number' || typeof cell === 'bigint') return cell;
  if (typeof cell !== 'string' || !WRITTEN_NUMBER.test(cell)) return undefined;
  return Number(cell.replace('−', '-').replace(/[$€£,% ]/g, ''));
}
