/**
 * The tagged JSON that carries values between Python and TypeScript. Plain JSON stands for itself.
 * Anything else is `{ "$cw": kind, "value": … }`:
 *
 *   bigint   hexadecimal digits, with any sign
 *   number   "NaN", "Infinity", "-Infinity", "-0", or a whole number too large to be exact
 *   bytes    base64
 *   object   a user's own object that has a "$cw" key, so that it cannot pass for a tag
 */
import { CodewrightError } from './errors.js';

/** What JSON can hold. */
export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

const TAG = '$cw';
const MAX_DEPTH = 100;

/** Whether `value` is an object that is not an array. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Encodes a value. Beyond JSON, a Set becomes an array, a Map an object, and a Date ISO text. */
export function encodeValue(value: unknown, depth = 0): Json {
  checkDepth(depth);
  switch (typeof value) {
    case 'undefined':
      return null;
    case 'string':
    case 'boolean':
      return value;
    case 'number':
      return encodeNumber(value);
    case 'bigint':
      return tagged('bigint', value.toString(16));
    case 'object':
      return value === null ? null : encodeObject(value, depth);
    default:
      throw invalid(`a ${typeof value} cannot be sent as data`);
  }
}

/** The reverse of {@link encodeValue}. The input is untrusted. */
export function decodeValue(encoded: unknown, depth = 0): unknown {
  checkDepth(depth);
  if (Array.isArray(encoded)) return encoded.map((item) => decodeValue(item, depth + 1));
  if (!isRecord(encoded)) return encoded;
  if (!Object.hasOwn(encoded, TAG)) return decodeFields(encoded, depth);

  const { [TAG]: kind, value } = encoded;
  if (kind === 'object' && isRecord(value)) return decodeFields(value, depth);
  if (typeof value === 'string') {
    if (kind === 'number') return Number(value);
    if (kind === 'bytes') return new Uint8Array(Buffer.from(value, 'base64'));
    if (kind === 'bigint' && /^-?[0-9a-f]+$/.test(value)) {
      return value.startsWith('-') ? -BigInt(`0x${value.slice(1)}`) : BigInt(`0x${value}`);
    }
  }
  throw invalid('the value has a malformed tag');
}

function encodeNumber(value: number): Json {
  if (Object.is(value, -0)) return tagged('number', '-0');
  // JSON would print 2 ** 60 with rounded digits, which Python would take for an exact int.
  const isInexact = Number.isInteger(value) && !Number.isSafeInteger(value);
  return Number.isFinite(value) && !isInexact ? value : tagged('number', String(value));
}

function encodeObject(value: object, depth: number): Json {
  if (value instanceof ArrayBuffer) return encodeObject(new Uint8Array(value), depth);
  if (value instanceof Uint8Array) {
    const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
    return tagged('bytes', bytes.toString('base64'));
  }
  if (value instanceof Promise) throw invalid('the value holds a promise; await it first');
  if (value instanceof Error) return { name: value.name, message: value.message };
  if (value instanceof Map) return encodeFields([...value], depth);
  if ('toJSON' in value && typeof value.toJSON === 'function') {
    return encodeValue(value.toJSON(), depth + 1);
  }
  if (isList(value)) return Array.from(value, (item) => encodeValue(item, depth + 1));
  return encodeFields(Object.entries(value), depth);
}

function isList(value: object): value is Iterable<unknown> {
  const isTypedArray = ArrayBuffer.isView(value) && Symbol.iterator in value;
  return Array.isArray(value) || value instanceof Set || isTypedArray;
}

function encodeFields(entries: [unknown, unknown][], depth: number): Json {
  const fields = Object.fromEntries(
    entries
      .filter(([, item]) => item !== undefined)
      .map(([key, item]) => [String(key), encodeValue(item, depth + 1)]),
  );
  return Object.hasOwn(fields, TAG) ? tagged('object', fields) : fields;
}

// `fromEntries` defines its keys, so "__proto__" stays an ordinary one.
function decodeFields(fields: Record<string, unknown>, depth: number): unknown {
  return Object.fromEntries(
    Object.entries(fields).map(([key, item]) => [key, decodeValue(item, depth + 1)]),
  );
}

function tagged(kind: string, value: Json): Json {
  return { [TAG]: kind, value };
}

function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) {
    throw invalid(`the value contains itself, or is nested over ${MAX_DEPTH} deep`);
  }
}

function invalid(message: string): CodewrightError {
  return new CodewrightError('invalid-value', message);
}
