import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { isRecord } from '../core/values.js';

/** A plain JSON Schema object. */
// The first member admits a literal with any keys, and the second a library's own interface.
export type JsonSchema = ({ readonly [keyword: string]: unknown } | object) & {
  readonly '~standard'?: never;
};

/** One thing wrong with a value. */
export interface Issue {
  path: PropertyKey[];
  message: string;
}

/** The value as the schema gives it back, or what is wrong with it. */
export type Checked<Value> = { value: Value; issues?: undefined } | { issues: Issue[] };

/** A schema of either kind, ready to show and to check with. */
export interface Schema<Value = unknown> {
  json: Record<string, unknown>;
  check(value: unknown): Promise<Checked<Value>>;
}

const MAX_ISSUES_SHOWN = 8;

/** Accepts either kind of schema in an options object. */
export const schemaOption = z.custom(
  (value) => isStandardSchema(value) || (isRecord(value) && !holdsStandardSchemas(value)),
  'expected a Standard Schema, such as z.object({ … }), or a JSON Schema object',
);

/** `side` says which end of a transforming schema to show: what it takes, or what it gives. */
export async function loadSchema<Value>(
  source: StandardSchemaV1<unknown, Value> | JsonSchema,
  side: 'input' | 'output',
): Promise<Schema<Value>> {
  if (isStandardSchema(source)) {
    const { fromStandardSchema } = await import('./standard-schema.js');
    return fromStandardSchema(source, side);
  }
  const { fromJsonSchema } = await import('./json-schema.js');
  return fromJsonSchema(source);
}

/** Issues on one line, with paths as Python would write them. */
export function describeIssues(issues: Issue[]): string {
  const lines = issues.map(({ path: [first, ...rest], message }) => {
    if (first === undefined) return message;
    const steps = rest.map(
      (key) => `[${typeof key === 'string' ? JSON.stringify(key) : String(key)}]`,
    );
    return `${typeof first === 'number' ? `[${first}]` : String(first)}${steps.join('')}: ${message}`;
  });
  const distinct = [...new Set(lines)];
  const more = distinct.length - MAX_ISSUES_SHOWN;
  return distinct.slice(0, MAX_ISSUES_SHOWN).join('; ') + (more > 0 ? `; and ${more} more` : '');
}

function isStandardSchema(value: unknown): value is StandardSchemaV1 {
  return (isRecord(value) || typeof value === 'function') && '~standard' in value;
}

// `{ query: z.string() }` would otherwise pass for a JSON Schema that accepts anything.
function holdsStandardSchemas(value: Record<string, unknown>): boolean {
  const properties = isRecord(value.properties) ? Object.values(value.properties) : [];
  return [...Object.values(value), ...properties].some(isStandardSchema);
}
