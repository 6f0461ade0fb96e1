/** Reads JSON Schema for display. What it cannot follow is shown loosely, and checked all the same. */
import { isRecord } from '../core/values.js';

/** A schema, or a part of one. */
export type SchemaNode = Record<string, unknown>;

/** One property of an object schema. */
export interface Field {
  key: string;
  schema: unknown;
  required: boolean;
}

const CONSTRAINTS = `format pattern minimum exclusiveMinimum maximum exclusiveMaximum minLength
  maxLength minItems maxItems`.split(/\s+/);

/** The keys along a JSON Pointer, such as `#/$defs/name`. */
export function keysOf(pointer: string): string[] {
  const decode = (hex: string) => Buffer.from(hex.replaceAll('%', ''), 'hex').toString();
  const steps = pointer.split('/').slice(1);
  return steps.map((step) =>
    step
      .replace(/(%[0-9a-f]{2})+/gi, decode)
      .replaceAll('~1', '/')
      .replaceAll('~0', '~'),
  );
}

/** The node that a local `$ref` points to. */
export function resolveReference(reference: string, root: SchemaNode): SchemaNode | undefined {
  if (reference !== '#' && !reference.startsWith('#/')) return undefined;

  let node: unknown = root;
  for (const key of keysOf(reference)) {
    node = typeof node === 'object' && node !== null ? Reflect.get(node, key) : undefined;
  }
  return isRecord(node) ? node : undefined;
}

/** The alternatives of `anyOf` or `oneOf`. */
export function branchesOf(node: SchemaNode): unknown[] {
  return listOf(node.anyOf ?? node.oneOf);
}

/** `value` if it is an array, else an empty one. */
export function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

/** The values that a node lists, as a `const` or an `enum`. */
export function choicesOf(node: SchemaNode): unknown[] {
  return 'const' in node ? [node.const] : listOf(node.enum);
}

/** The part of a node that holds its `default`, if any does. */
export function partWithDefault(node: unknown, root: SchemaNode): SchemaNode | undefined {
  return partsOf(node, root).find((part) => 'default' in part);
}

/** A node, and every node that it takes in through `$ref` and `allOf`. */
export function partsOf(node: unknown, root: SchemaNode): SchemaNode[] {
  const parts = new Set<SchemaNode>(isRecord(node) ? [node] : []);
  for (const part of parts) {
    const target = typeof part.$ref === 'string' && resolveReference(part.$ref, root);
    for (const next of [target, ...listOf(part.allOf)]) if (isRecord(next)) parts.add(next);
  }
  return [...parts];
}

/** An object's properties. One of a union is required only if every alternative requires it. */
export function fieldsOf(node: unknown, root: SchemaNode): Field[] {
  const parts = partsOf(node, root);
  const fields = new Map(ownFields(parts).map((field) => [field.key, field]));
  const required = requiredKeys(parts);

  const branches = parts.flatMap(branchesOf).map((branch) => partsOf(branch, root));
  const alternatives = branches.flatMap(ownFields);
  for (const { key } of alternatives) {
    if (fields.has(key)) continue;
    const schemas = alternatives.filter((field) => field.key === key).map(({ schema }) => schema);
    fields.set(key, {
      key,
      schema: schemas.length === 1 ? schemas[0] : { anyOf: schemas },
      required: required.has(key) || branches.every((branch) => requiredKeys(branch).has(key)),
    });
  }
  return [...fields.values()];
}

/**
 * What a schema has room for, which decides the form of a table's labels. With `items` it takes a
 * list, with `fields` an object, and with `others` keys that it does not list. It `wants` a
 * time with its offset, or a number where Python has a decimal. Null takes anything.
 */
export type Shape = {
  items?: Shape;
  fields?: Record<string, Shape>;
  others?: Shape;
  wants?: 'time' | 'number';
} | null;

const MAX_SHAPE_DEPTH = 5;

/** Of several alternatives that are lists or objects, the first of each counts. */
export function shapeOf(node: unknown, root: SchemaNode, depth = 0): Shape {
  const outer = partsOf(node, root);
  const parts = [...outer, ...outer.flatMap(branchesOf).flatMap((each) => partsOf(each, root))];
  if (depth > MAX_SHAPE_DEPTH || !parts.some((part) => part.type || part.properties)) return null;
  const inner = (schema: unknown) => shapeOf(schema, root, depth + 1);
  const takes = (type: string) => parts.find((part) => [part.type].flat().includes(type));

  const list = takes('array');
  const object = takes('object') ?? parts.find((part) => part.properties);
  const listed = object ? fieldsOf(object, root) : [];
  const rest = object?.additionalProperties ?? listed.length === 0;
  const wantsNumber = takes('number') && !takes('string');
  return {
    ...(parts.some(({ format }) => format === 'date-time') && { wants: 'time' }),
    ...(wantsNumber && { wants: 'number' }),
    ...(list && { items: list.prefixItems ? null : inner(list.items) }),
    ...(object && {
      fields: Object.fromEntries(listed.map((each) => [each.key, inner(each.schema)])),
    }),
    ...(object && rest !== false && { others: inner(rest) }),
  };
}

/** A schema's description and the constraints that a type hint cannot show, on one line. */
export function noteOn(schema: unknown, root: SchemaNode): string {
  const parts = partsOf(schema, root);
  const read = (keyword: string) => parts.find((part) => keyword in part)?.[keyword];

  const constraints = CONSTRAINTS.flatMap((keyword) => {
    const value = read(keyword);
    // Zod bounds every integer, and gives each format its whole pattern.
    const isNoise =
      Math.abs(Number(value)) === Number.MAX_SAFE_INTEGER ||
      (keyword === 'pattern' && read('format'));
    return value === undefined || isNoise ? [] : [`${keyword} ${String(value)}`];
  });
  const note = [read('description'), constraints.length > 0 && `(${constraints.join(', ')})`];
  return note
    .filter(Boolean)
    .join(' ')
    .replace(/[\s\0]+/g, ' ')
    .trim();
}

function ownFields(parts: SchemaNode[]): Field[] {
  const required = requiredKeys(parts);
  const schemas = new Map<string, unknown>();
  for (const { properties } of parts) {
    for (const [key, schema] of Object.entries(isRecord(properties) ? properties : {})) {
      if (!schemas.has(key)) schemas.set(key, schema);
    }
  }
  for (const key of required) if (!schemas.has(key)) schemas.set(key, true);
  return [...schemas].map(([key, schema]) => ({ key, schema, required: required.has(key) }));
}

function requiredKeys(parts: SchemaNode[]): Set<string> {
  return new Set(parts.flatMap((part) => listOf(part.required).map(String)));
}
