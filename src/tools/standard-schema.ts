import type { StandardSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';
import { importOptional } from '../core/optional-import.js';
import { isRecord } from '../core/values.js';
import type { Schema } from './schema.js';

type Side = 'input' | 'output';

/** A Zod, Valibot, ArkType or other Standard Schema, checked by its own library. */
export async function fromStandardSchema<Value>(
  source: StandardSchemaV1<unknown, Value>,
  side: Side,
): Promise<Schema<Value>> {
  const json = await jsonSchemaOf(source, side);
  return {
    json: isRecord(json) ? json : {},
    async check(value) {
      const result = await source['~standard'].validate(value);
      if (!result.issues) return { value: result.value };
      const issues = result.issues.map(({ path = [], message }) => ({
        path: Array.from(path, (step) => (typeof step === 'object' ? step.key : step)),
        message,
      }));
      return { issues };
    },
  };
}

/** Standard Schema alone says nothing of a shape, so an unknown library gives `undefined`. */
async function jsonSchemaOf(source: StandardSchemaV1, side: Side): Promise<unknown> {
  if (source instanceof z.core.$ZodType) return zodToJson(source, side);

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

function zodToJson(source: z.core.$ZodType, side: Side): unknown {
  return z.toJSONSchema(source, {
    io: side,
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      const { type } = zodSchema._zod.def;
      if (type === 'bigint') jsonSchema.type = 'integer';
      if (type === 'date') Object.assign(jsonSchema, { type: 'string', format: 'date-time' });
    },
  });
}
