/** Checks values against a plain JSON Schema. It is loaded only when there is such a schema. */
import { dereference, type OutputUnit, type SchemaDraft, Validator } from '@cfworker/json-schema';
import { systemCodeOf } from '../core/errors.js';
import { isRecord } from '../core/values.js';
import { keysOf } from './schema-shape.js';

// These only say that something beneath them failed, which its own error says better.
const WRAPPING_KEYWORDS = new Set(['$ref', 'allOf', 'false', 'items', 'prefixItems', 'properties']);

// The validator recurses, so a deeper schema could overflow the stack in the middle of a call.
const MAX_NESTING = 200;

// In Unicode mode, only a letter, a digit or a syntax character may follow a backslash.
const ESCAPE = /\\(.)/gs;
const MAY_BE_ESCAPED = /[\p{L}\p{N}^$\\.*+?()[\]{}|/]/u;

/** Checking fills in no defaults, so an omitted property stays omitted. */
export function compileJsonSchema(source: object) {
  checkNesting(source, 0);
  const json: Record<string, unknown> = JSON.parse(JSON.stringify(source), admitNullable);
  const validator = new Validator(forValidator(json), draftOf(json), false);

  return {
    json,
    /** Undefined if the value is valid. */
    issuesIn(value: unknown) {
      const { valid, errors } = validator.validate(asJson(value));
      return valid ? undefined : issuesOf(errors);
    },
  };
}

function checkNesting(node: unknown, depth: number): void {
  if (typeof node !== 'object' || node === null) return;
  if (depth > MAX_NESTING) {
    const problem = `the schema contains itself, or is nested over ${MAX_NESTING} deep`;
    throw new Error(`${problem}; put its parts in "$defs", and point to them with "$ref"`);
  }
  for (const inner of Object.values(node)) checkNesting(inner, depth + 1);
}

/** OpenAPI 3.0 writes `nullable: true` where JSON Schema lists the type `null`. */
function admitNullable(_key: string, node: unknown): unknown {
  const applies = isRecord(node) && node.nullable === true && typeof node.type === 'string';
  return applies ? { ...node, type: [node.type, 'null'] } : node;
}

/** A copy, since the validator marks what it is given. Throws now what a call would throw later. */
function forValidator(json: Record<string, unknown>): Record<string, unknown> {
  const copy = structuredClone(json);
  const known = nodesByAddress(copy);
  for (const node of Object.values(known)) {
    if (typeof node !== 'object') continue;
    if (node.__absolute_ref__ && !(node.__absolute_ref__ in known)) {
      throw new Error(`"$ref": "${node.$ref}" points to nothing in the schema`);
    }
    if (typeof node.pattern === 'string') node.pattern = toUnicodePattern(node.pattern);
  }
  return copy;
}

function nodesByAddress(schema: Record<string, unknown>): ReturnType<typeof dereference> {
  try {
    return dereference(schema);
  } catch (cause) {
    if (systemCodeOf(cause) !== 'ERR_INVALID_URL') throw cause;
    const problem = 'a "$ref" or an "$id" is no URL; point to a part as in "#/$defs/name"';
    throw new Error(problem, { cause });
  }
}

function draftOf({ $schema }: Record<string, unknown>): SchemaDraft {
  if (String($schema).includes('draft-04')) return '4';
  return /draft-0[67]/.test(String($schema)) ? '7' : '2020-12';
}

/** JSON Schema knows no bigint or bytes. With no prototype, "constructor" is no property. */
function asJson(value: unknown): unknown {
  if (typeof value === 'bigint') {
    return Math.max(-Number.MAX_VALUE, Math.min(Number(value), Number.MAX_VALUE));
  }
  if (value instanceof Uint8Array) return Buffer.from(value).toString('latin1');
  if (Array.isArray(value)) return value.map(asJson);
  if (!isRecord(value)) return value;

  const copy: Record<string, unknown> = Object.create(null);
  for (const [key, item] of Object.entries(value)) copy[key] = asJson(item);
  return copy;
}

function issuesOf(errors: OutputUnit[]) {
  // A known property that fails is also reported as an additional one.
  const failed = new Set(errors.filter(({ keyword }) => keyword === 'properties').map(propertyOf));
  const telling = errors.filter((error) =>
    error.keyword === 'additionalProperties'
      ? !failed.has(propertyOf(error))
      : !WRAPPING_KEYWORDS.has(error.keyword),
  );

  return (telling.length > 0 ? telling : errors).map(({ instanceLocation, error }) => ({
    path: keysOf(instanceLocation).map((key) => (/^\d+$/.test(key) ? Number(key) : key)),
    message: error.replace(/^Instance /, '').replace(/\.$/, ''),
  }));
}

function propertyOf({ instanceLocation, error }: OutputUnit): string {
  return `${instanceLocation} ${error.slice(0, error.lastIndexOf('"'))}`;
}

/**
 * A schema's `pattern` as the validator's Unicode mode reads it. Schemas written for other engines
 * often escape characters such as `_` and `-`. Throws if it is no regular expression even so.
 */
function toUnicodePattern(pattern: string): string {
  try {
    new RegExp(pattern, 'u');
    return pattern;
  } catch {
    const strict = pattern
      .replace(ESCAPE, (escaped, character: string) =>
        MAY_BE_ESCAPED.test(character) ? escaped : `\\u{${character.charCodeAt(0).toString(16)}}`,
      )
      // `[\w-.]` means three things, not a range.
      .replace(/(\\[wds])-(?=[^[\]]*\])/g, '$1\\u{2d}');
    return new RegExp(strict, 'u').source;
  }
}
