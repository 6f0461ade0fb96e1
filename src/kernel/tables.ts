/**
 * A large DataFrame leaves a kernel by columns, as guest/codewright_guest/tables.py writes it:
 * `{ "$cw": "table", "value": { names, columns } }`. A column is a list of encoded values, or
 * little-endian doubles in base64. Nothing beyond the protocol ever sees this form.
 */
import * as z from 'zod';
import { isRecord, MAX_DEPTH, MAX_SENT_BYTES, TAG } from '../core/values.js';

const table = z.object({
  names: z.array(z.string().refine((name) => name !== TAG && name !== '__proto__')).min(1),
  columns: z.array(z.union([z.string(), z.custom<unknown[]>(Array.isArray)])),
});

// Quotes, a colon, a digit and a comma.
const MIN_FIELD_BYTES = 5;
const DOUBLE_BYTES = 8;

/** Turns each table in a parsed value into its records, in place. Throws if one is malformed. */
export function expandTables(encoded: unknown): unknown {
  // A name is sent once and then is in every record, so a short message could otherwise be huge.
  let room = MAX_SENT_BYTES;

  function recordsOf(given: unknown): unknown[] {
    const { names, columns: packed } = table.parse(given);
    const columns = packed.map((each) => (typeof each === 'string' ? doublesIn(each) : each));
    const count = columns[0]?.length ?? 0;
    if (columns.length !== names.length || columns.some(({ length }) => length !== count)) {
      throw new Error('a table with uneven columns');
    }
    for (const name of names) room -= count * (name.length + MIN_FIELD_BYTES);
    if (room < 0) throw new Error('a table that is too large');

    // Copies of one object have their keys already, and so are quick to fill.
    const blank: Record<string, unknown> = Object.fromEntries(names.map((name) => [name, null]));
    const records = Array.from({ length: count }, () => ({ ...blank }));
    names.forEach((name, at) => {
      const column = columns[at] ?? [];
      records.forEach((record, row) => {
        record[name] = column[row];
      });
    });
    return records;
  }

  function expand(value: unknown, depth: number): unknown {
    // What is too deep is refused as it is decoded.
    if (typeof value !== 'object' || depth > MAX_DEPTH) return value;
    if (Array.isArray(value)) {
      for (let at = 0; at < value.length; at += 1) value[at] = expand(value[at], depth + 1);
    } else if (isRecord(value)) {
      if (value[TAG] === 'table') return recordsOf(value.value);
      const fields = value[TAG] === 'object' && isRecord(value.value) ? value.value : value;
      for (const key of Object.keys(fields)) fields[key] = expand(fields[key], depth + 1);
    }
    return value;
  }

  return expand(encoded, 0);
}

function doublesIn(base64: string): Float64Array {
  const bytes = Buffer.from(base64, 'base64');
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const doubles = new Float64Array(Math.floor(bytes.length / DOUBLE_BYTES));
  for (let at = 0; at < doubles.length; at += 1) {
    doubles[at] = view.getFloat64(at * DOUBLE_BYTES, true);
  }
  return doubles;
}
