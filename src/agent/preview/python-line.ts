import type { TextHead } from './decode-head.js';
import type { Numbers } from './find-numbers.js';
import type { Table } from './find-table.js';
import { toPythonString } from './quote.js';

/** A text file that Python is to read. */
export interface TextFile extends TextHead {
  name: string;
}

type Arguments = Record<string, string | number | false | undefined>;

const MAX_DTYPE_CHARS = 120;

/** pandas would try to unpack a file with such a name. */
const ARCHIVE_NAME = /\.(?:gz|bz2|zip|xz|zst|tar)$/i;

/** A call to `open`. It always names the encoding, since the default depends on the locale. */
export function openCall({ name, encoding, isDamaged }: TextFile, more?: Arguments): string {
  return call('open', toPythonString(name), {
    encoding: toPythonString(encoding),
    errors: isDamaged && '"replace"',
    ...more,
  });
}

/** A line that reads a table into `df`. */
export function pandasLine(file: TextFile, table: Table, numbers: Numbers): string {
  const { first, role, separator, width, body } = table;
  const { decimal, thousands } = numbers;
  // pandas would take the extra cell to mean that the first column is an index.
  const endsInSeparator =
    first.cells.length < width && body.every(({ cells }) => !cells[width - 1]);
  // Its default parser knows only one-byte marks, and miscounts skipped lines that end in CR.
  const hasWideMark = Buffer.byteLength(thousands ?? '') > 1;
  const skipsCrLines = first.index > 0 && /^[^\r\n]*\r(?!\n)/.test(file.text);

  const read = call('pd.read_csv', toPythonString(file.name), {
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
export function csvLine(file: TextFile, table: Table): string {
  const { first, role, separator, width, hasEmptyRows } = table;
  const skip = first.linesAbove > 0 ? `.readlines()[${first.linesAbove}:]` : '';
  const reader = (name: string) =>
    call(name, openCall(file, { newline: '""' }) + skip, {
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
export function floatCall({ decimal, thousands }: Numbers): string | undefined {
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

function call(name: string, subject: string, keywords: Arguments): string {
  const given = Object.entries(keywords).filter(
    ([, value]) => value !== false && value !== undefined,
  );
  return `${name}(${[subject, ...given.map(([key, value]) => `${key}=${value}`)].join(', ')})`;
}
