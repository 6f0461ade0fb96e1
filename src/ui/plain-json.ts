import { fieldOf } from '../core/unknown-values.js';
import { decodeValue, isRecord, type Json } from '../core/values.js';
import { encodeEvent } from '../runs/stored-events.js';

/**
 * A value as JSON that a page can show with no decoder. What JSON lacks becomes text: a bigint its
 * digits, `NaN` and the infinities their names, and bytes base64.
 */
export function plainJson(value: unknown): Json {
  // As a store would give it back, so that a page is shown the same whichever it reads.
  const stored = decodeValue(JSON.parse(encodeEvent({ value })), -1);
  return plain(fieldOf(stored, 'value'));
}

function plain(value: unknown): Json {
  if (typeof value === 'string' || typeof value === 'boolean') return value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'bigint') return String(value);
  if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
  if (value instanceof File) return { name: value.name, size: value.size };
  if (Array.isArray(value)) return value.map(plain);
  if (!isRecord(value)) return null;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, plain(field)]));
}
