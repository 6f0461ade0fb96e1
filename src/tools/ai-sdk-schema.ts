/** The AI SDK's own kind of schema, which its `jsonSchema` and `zodSchema` make. */
import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { messageOf } from '../core/errors.js';
import { isRecord } from '../core/values.js';

type Validation<Value> = { success: true; value: Value } | { success: false; error: unknown };

/** A JSON Schema, which may be yet to come, and any function that checks values in its place. */
export interface AiSdkSchema<Value = unknown> {
  readonly jsonSchema: object | PromiseLike<object>;
  readonly validate?: (value: unknown) => Validation<Value> | PromiseLike<Validation<Value>>;
}

const MARK = Symbol.for('vercel.ai.schema');

const withIssues = z.object({
  issues: z
    .array(z.looseObject({ message: z.string(), path: z.array(z.union([z.string(), z.number()])) }))
    .min(1),
});

/** Whether this has the mark that every copy of the AI SDK gives its schemas. */
export function isAiSdkSchema(given: unknown): given is AiSdkSchema {
  return isRecord(given) && MARK in given;
}

/** Asks a schema's `validate`, and keeps the places of the faults if its error has them, as Zod's does. */
export async function validateBy<Value>(
  schema: AiSdkSchema<Value>,
  value: unknown,
): Promise<StandardSchemaV1.Result<Value>> {
  const result = await schema.validate?.(value);
  if (result?.success) return { value: result.value };
  return (
    withIssues.safeParse(result?.error).data ?? { issues: [{ message: messageOf(result?.error) }] }
  );
}
