/** Finds the decimal and thousands marks that a table uses. */
import { type Table, toColumns } from './find-table.js';

/** How a table writes its numbers. A mark is given only if the data shows it. */
export interface Numbers {
  decimal: string | undefined;
  thousands: string | undefined;
  /** A value such as `1,234`, if nothing in the table settles which mark it holds. */
  ambiguous: string | undefined;
  /** The positions of columns that pandas would spoil by making numbers of them. */
  textColumns: number[];
}

interface Notation {
  decimal: string;
  thousands: string | undefined;
  pattern: RegExp;
}

const GROUP_MARKS = [' ', '\u00a0', '\u202f', "'", '’'];
const POINT = notation('.');
const COMMA = notation(',');
const GROUPED_POINT = [',', ...GROUP_MARKS].map((mark) => notation('.', mark));
const GROUPED_COMMA = ['.', ...GROUP_MARKS].map((mark) => notation(',', mark));

const DIGITS_AND_MARKS = /^[-+]?[.,]?\d[\d.,'’\s]*(?:e[-+]?\d+)?$/i;
const MARK = /[.,'’\s]/;
const IP_ADDRESS = /^(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}$/;
/** A column of nothing else is more likely lists or phone numbers than amounts. */
const TRIPLES = /^\d{3}(?:[, ]\d{3}){2,}$/;
const ZERO_PADDED_CODE = /^0\d{2,}$/;

/** Picks the notation that reads the most columns in full, so one odd value decides nothing. */
export function findNumbers({ body, width, separator }: Table): Numbers {
  const columns = toColumns(body, width).map(numeralsIn);
  const marked = columns.filter(mayShowMarks);
  const readBy = ({ pattern }: Notation) =>
    marked.filter((column) => column.every((cell) => pattern.test(cell)));

  // A tie goes to the earlier one. Semicolons are what spreadsheets use where the comma is taken.
  const notations =
    separator === ';'
      ? [COMMA, POINT, ...GROUPED_COMMA, ...GROUPED_POINT]
      : [POINT, ...GROUPED_POINT, COMMA, ...GROUPED_COMMA];
  const best = notations.reduce((most, each) =>
    readBy(each).length > readBy(most).length ? each : most,
  );

  const read = readBy(best);
  const values = read.flat();
  const shown = (mark?: string) => mark && values.find((cell) => cell.includes(mark)) && mark;
  const isSpoiled = (column: string[]) =>
    column.some((cell) => ZERO_PADDED_CODE.test(cell)) ||
    // pandas drops a thousands mark wherever it stands, which turns 01.02.2024 into 1022024.
    (!read.includes(column) &&
      column.some((cell) => best.thousands && cell.includes(best.thousands)));

  const isUsual = best === POINT && separator !== ';';
  const hasRival = notations.some(
    ({ decimal, pattern }) =>
      decimal !== best.decimal && values.every((cell) => pattern.test(cell)),
  );
  return {
    decimal: shown(best.decimal),
    thousands: shown(best.thousands),
    ambiguous: hasRival && !isUsual ? values.find((cell) => /[.,]/.test(cell)) : undefined,
    textColumns: columns.flatMap((column, index) => (isSpoiled(column) ? [index] : [])),
  };
}

function notation(decimal: string, thousands?: string): Notation {
  const whole = thousands ? `(?:[1-9]\\d{0,2}(?:[${thousands}]\\d{3})+|\\d*)` : '\\d*';
  const pattern = new RegExp(`^[-+]?${whole}(?:[${decimal}]\\d+)?(?:e[-+]?\\d+)?$`, 'i');
  return { decimal, thousands, pattern };
}

/** The cells made of digits and marks, or none if the column is mostly words. */
function numeralsIn(column: readonly string[]): string[] {
  const numerals = column.filter((cell) => DIGITS_AND_MARKS.test(cell));
  const filledCount = column.filter((cell) => cell !== '').length;
  return numerals.length >= filledCount / 2 ? numerals : [];
}

function mayShowMarks(column: readonly string[]): boolean {
  const isAll = (pattern: RegExp) => column.every((cell) => pattern.test(cell));
  return column.some((cell) => MARK.test(cell)) && !isAll(IP_ADDRESS) && !isAll(TRIPLES);
}
