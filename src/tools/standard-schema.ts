import type { StandardSchemaV1 } from '@standard-schema/spec';
import { $ZodType, toJSONSchema } from 'zod/v4/core';
import { importOptional, messageOf } from '../core/errors.js';
import { isRecord } from '../core/values.js';
import type { Checked, Schema } from './schema.js';

type Side = 'input' | 'output';

/** A Zod, Valibot, ArkType or other Standard Schema, checked by its own library. */
export async function fromStandardSchema<Value>(
  source: StandardSchemaV1<unknown, Value>,
  side: Side,
): Promise<Schema<Value>> {
  const json = await jsonSchemaOf(source, side);
  return {
    json: isRecord(json) ? json : {},
    // A transform or a refinement may throw, and that too is the value's fault.
    check: (value) =>
      check(source, value).catch((error: unknown) => ({
        issues: [{ path: [], message: messageOf(error) }],
      })),
  };
}

async function check<Value>(
  source: StandardSchemaV1<unknown, Value>,
  given: unknown,
): Promise<Checked<Value>> {
  const holder = { value: structuredClone(given) };
  for (;;) {
    const result = await source['~standard'].validate(holder.value);
    if (!result.issues) return { value: result.value };

    const issues = result.issues.map((issue) => ({
      path: Array.from(issue.path ?? [], (step) => (typeof step === 'object' ? step.key : step)),
      message: issue.message,
      expected: 'expected' in issue ? String(issue.expected).toLowerCase() : '',
    }));
    const converted = issues.filter(({ path, expected }) =>
      convertAt(holder, ['value', ...path], expected),
    );
    if (converted.length === 0) return { issues };
  }
}

/** Python can send no Date, and no small bigint, so they are made where a schema asks for one. */
function convertAt(root: object, path: PropertyKey[], expected: string): boolean {
  const parent = path.slice(0, -1).reduce((node, step) => Object(Reflect.get(node, step)), root);
  const key = path.at(-1) ?? '';
  const value = Object.hasOwn(parent, key) ? Reflect.get(parent, key) : undefined;

  if (expected === 'bigint' && Number.isInteger(value))
    return Reflect.set(parent, key, BigInt(value));
  if (expected !== 'date' || typeof value !== 'string' || !/^\d{4}-\d\d-\d\d/.test(value))
    return false;
  // A kernel's clock is UTC, so a time with no offset is too.
  const date = new Date(/[T ][\d:.]+$/.test(value) ? `${value}Z` : value);
  return !Number.isNaN(date.getTime()) && Reflect.set(parent, key, date);
}

/** Standard Schema alone says nothing of a shape, so an unknown library gives `undefined`. */
async function jsonSchemaOf(source: StandardSchemaV1, side: Side): Promise<unknown> {
  if (source instanceof $ZodType) return zodToJson(source, side);

  const standard: StandardSchemaV1.Props & { jsonSchema?: unknown } = source['~standard'];
  const convert = isRecord(standard.jsonSchema) ? standard.jsonSchema[side] : undefined;
  if (typeof convert === 'function') return convert({ target: 'draft-2020-12' });

  // These converters are typed for their own libraries' schemas, which `vendor` vouches for.
  if (standard.vendor === 'zod') {
    const { zodToJsonSchema } = await import('zod-to-json-schema');
    const options = { pipeStrategy: side, removeAdditionalStrategy: 'passthrough' };
    return Reflect.apply(zodToJsonSchema, undefined, [source, options]);
  }
  if (standard.vendor === 'valibot') {
    const { toJsonSchema } = await importOptional(() => import('@valibot/to-json-schema'), {
      install: '@valibot/to-json-schema',
      neededBy: 'Showing a Valibot schema to the model',
    });
    return Reflect.apply(toJsonSchema, undefined, [
      source,
      { typeMode: side, errorMode: 'ignore' },
    ]);
  }
  return undefined;
}

function zodToJson(source: $ZodType, side: Side): unknown {
  return toJSONSchema(source, {
    io: side,
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      const { type } = zodSchema._zod.def;
      if (type === 'bigint') jsonSchema.type = 'integer';
      if (type === 'date') Object.assign(jsonSchema, { type: 'string', format: 'date-time' });
    },
  });
}
