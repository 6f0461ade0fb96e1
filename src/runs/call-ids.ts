import { createHash } from 'node:crypto';
import { encodeValue, isRecord } from '../core/values.js';
import type { CheckedCall } from '../kernel/call-handler.js';

/**
 * Names a cell's calls by their tool, their arguments and how many like them came before. The same
 * call has the same id when the cell is run again, and an approval is for one id.
 */
export function callNamer(
  runId: string,
  seed: number,
  cell: number,
): (call: Pick<CheckedCall, 'tool' | 'given' | 'input'>) => string {
  const counts = new Map<string, number>();
  return ({ tool, given, input }) => {
    // Both, since a schema may add to what the code gave, or turn it into something that is no data.
    const key = digestOf([runId, seed, cell, tool.name, canonical(given), canonical(input)]);
    const occurrence = (counts.get(key) ?? 0) + 1;
    counts.set(key, occurrence);
    return digestOf([key, occurrence]);
  };
}

/** A short name for a JSON value. */
export function digestOf(value: unknown): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 24);
}

/** A value as text that is the same whatever the order of its keys. Empty if it is no data. */
export function canonical(value: unknown): string {
  const sortKeys = (_: string, item: unknown) =>
    isRecord(item)
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item;
  try {
    return JSON.stringify(encodeValue(value), sortKeys);
  } catch {
    return '';
  }
}
