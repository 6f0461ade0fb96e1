/**
 * The tagged JSON that carries values between Python and TypeScript. Plain JSON stands for itself.
 * Anything else is `{ "$cw": kind, "value": … }`:
 *
 *   bigint   hexadecimal digits, with any sign
 *   number   "NaN", "Infinity", "-Infinity", "-0", or a whole number too large to be exact
 *   bytes    base64
 *   file     the `name` and `data` of a file that a tool has returned
 *   object   a user's own object that has a "$cw" key, so that it cannot pass for a tag
 */
import { CodewrightError } from './errors.js';

/** What JSON can hold. */
export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** The most that a value may hold, once encoded, on its way to or from a kernel. */
export const MAX_SENT_BYTES = 32 * 1024 * 1024;

// In base64, this leaves room in a message.
const MAX_SENT_FILE_BYTES = 20 * 1024 * 1024;

/** The key that marks a value as more than plain JSON. */
export const TAG = '$cw';

/** How deep a value may be nested. */
export const MAX_DEPTH = 100;

const NUMBER = /^(?:NaN|-?Infinity|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)$/;
const NOT_BASE64 = /[^A-Za-z0-9+/=]|=[^=]|===/;
// A digit and a comma.
const MIN_ITEM_BYTES = 2;

/** What an encoding does with the parts that it meets. */
interface Visitor {
  /** Hears the least that a part will add, before that part is copied. */
  spend(bytes: number): void;
  encodeFile(file: File): Json;
}

/** The bytes of the files that have been read, which a `File` gives only asynchronously. */
const contents = new WeakMap<File, Uint8Array>();

/** Whether `value` is an object that is not an array. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Encodes a value. Beyond JSON, a Set becomes an array, a Map an object, and a Date ISO text. */
export function encodeValue(value: unknown, depth = 0): Json {
  return encode(value, depth, { spend() {}, encodeFile });
}

/** Gives a file's bytes. From then on it can be encoded. */
export async function readWhole(file: File): Promise<Uint8Array> {
  if (file.size > MAX_SENT_FILE_BYTES) {
    const message = `${file.name} is over ${MAX_SENT_FILE_BYTES / 2 ** 20} MB; mount its folder instead`;
    throw new CodewrightError('limit-exceeded', message);
  }
  const data = contents.get(file) ?? new Uint8Array(await file.arrayBuffer());
  contents.set(file, data);
  return data;
}

function encodeFile(file: File): Json {
  const data = contents.get(file);
  if (!data) throw invalid("a File can be only a tool's result; give its bytes");
  return tagged('file', { name: file.name, data: encodeValue(data) });
}

/** Like {@link encodeValue}, but gives up as soon as the value is sure to be too large to send. */
export function encodeToSend(value: unknown, ownEncodeFile = encodeFile): Json {
  let room = MAX_SENT_BYTES;
  const spend = (bytes: number) => {
    room -= bytes;
    if (room >= 0) return;
    const message = `the value is over ${MAX_SENT_BYTES / 2 ** 20} MB; write it to a file instead`;
    throw new CodewrightError('limit-exceeded', message);
  };
  return encode(value, 0, { spend, encodeFile: ownEncodeFile });
}

function encode(value: unknown, depth: number, visitor: Visitor): Json {
  checkDepth(depth);
  switch (typeof value) {
    case 'undefined':
      return null;
    case 'string':
      visitor.spend(value.length);
      return value;
    case 'boolean':
      return value;
    case 'number':
      // Its list or object has paid for one digit.
      visitor.spend(String(value).length - 1);
      return encodeNumber(value);
    case 'bigint':
      return tagged('bigint', encode(value.toString(16), depth, visitor));
    case 'object':
      return value === null ? null : encodeObject(value, depth, visitor);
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
  if (kind === 'file' && isRecord(value) && typeof File === 'function') {
    const data = decodeValue(value.data, depth + 1);
    if (data instanceof Uint8Array && typeof value.name === 'string') {
      const file = new File([new Uint8Array(data)], value.name);
      contents.set(file, data);
      return file;
    }
  }
  if (typeof value === 'string') {
    if (kind === 'number' && NUMBER.test(value)) return Number(value);
    // `Buffer` skips what it cannot read, and would give other bytes than were meant.
    if (kind === 'bytes' && value.length % 4 === 0 && !NOT_BASE64.test(value)) {
      return new Uint8Array(Buffer.from(value, 'base64'));
    }
    if (kind === 'bigint' && /^-?[0-9a-f]+$/.test(value)) {
      return value.startsWith('-') ? -BigInt(`0x${value.slice(1)}`) : BigInt(`0x${value}`);
    }
  }
  const kinds = 'a bigint in hexadecimal, a number as text, bytes in padded base64, or an object';
  throw invalid(`the value has a malformed tag; "${TAG}" marks ${kinds}`);
}

function encodeNumber(value: number): Json {
  if (Object.is(value, -0)) return tagged('number', '-0');
  // JSON would print 2 ** 60 with rounded digits, which Python would take for an exact int.
  const isInexact = Number.isInteger(value) && !Number.isSafeInteger(value);
  return Number.isFinite(value) && !isInexact ? value : tagged('number', String(value));
}

function encodeObject(value: object, depth: number, visitor: Visitor): Json {
  if (value instanceof ArrayBuffer) return encodeObject(new Uint8Array(value), depth, visitor);
  if (value instanceof Uint8Array) {
    visitor.spend((value.length * 4) / 3);
    const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
    return tagged('bytes', bytes.toString('base64'));
  }
  if (typeof Blob === 'function' && value instanceof Blob) {
    if (value instanceof File) return visitor.encodeFile(value);
    throw invalid('a Blob has no name; give new File([blob], name)');
  }
  if (value instanceof Promise) throw invalid('the value holds a promise; await it first');
  if (value instanceof Error) {
    visitor.spend(String(value.message).length);
    return { name: value.name, message: value.message };
  }
  if (value instanceof Map) return encodeFields([...value], depth, visitor);
  if ('toJSON' in value && typeof value.toJSON === 'function') {
    return encode(value.toJSON(), depth + 1, visitor);
  }
  if (!isList(value)) return encodeFields(Object.entries(value), depth, visitor);

  visitor.spend(MIN_ITEM_BYTES * (value instanceof Set ? value.size : value.length));
  return Array.from(value, (item) => encode(item, depth + 1, visitor));
}

function isList(value: object): value is Set<unknown> | (Iterable<unknown> & { length: number }) {
  const isTypedArray = ArrayBuffer.isView(value) && Symbol.iterator in value;
  return Array.isArray(value) || value instanceof Set || isTypedArray;
}

function encodeFields(entries: [unknown, unknown][], depth: number, visitor: Visitor): Json {
  const fields = Object.fromEntries(
    entries
      .filter(([, item]) => item !== undefined)
      .map(([key, item]) => {
        const name = String(key);
        visitor.spend(name.length + MIN_ITEM_BYTES);
        return [name, encode(item, depth + 1, visitor)];
      }),
  );
  return Object.hasOwn(fields, TAG) ? tagged('object', fields) : fields;
}

// A spread defines its keys, so "__proto__" stays an ordinary one.
function decodeFields(fields: Record<string, unknown>, depth: number): unknown {
  const decoded = { ...fields };
  for (const key of Object.keys(decoded)) {
    const item = decoded[key];
    if (typeof item === 'object') decoded[key] = decodeValue(item, depth + 1);
    else checkDepth(depth + 1);
  }
  return decoded;
}

function tagged(kind: string, value: Json): Json {
  return { [TAG]: kind, value };
}

function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) {
    throw invalid(`the value contains itself, or is nested over ${MAX_DEPTH} deep; flatten it`);
  }
}

function invalid(message: string): CodewrightError {
  return new CodewrightError('invalid-value', message);
}
