/** Loads a Standard Schema, a JSON Schema or an AI SDK schema, to show it to a model and to check values. */

import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { $ZodType, toJSONSchema } from 'zod/v4/core';
import { importOptional, messageOf } from '../core/errors.js';
import { isRecord } from '../core/values.js';
import { type AiSdkSchema, isAiSdkSchema, validateBy } from './ai-sdk-schema.js';
import { otherFormsOf } from './other-forms.js';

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
  /** `timeZone` is that of a time with no offset. Default: UTC. */
  check(value: unknown, timeZone?: string): Promise<Checked<Value>>;
}

/** Checks a value as it is. An issue may say which type was `expected`. */
type Judge<Value> = (
  value: unknown,
) => Promise<{ value: Value; issues?: undefined } | { issues: (Issue & { expected?: string })[] }>;

/** Which end of a transforming schema to show: what it takes, or what it gives. */
type Side = 'input' | 'output';

const MAX_ISSUES_SHOWN = 8;

/** Accepts either kind of schema in an options object. */
export const schemaOption = z.custom(
  (value) =>
    isStandardSchema(value) ||
    isAiSdkSchema(value) ||
    (isRecord(value) && !holdsStandardSchemas(value)),
  'expected a Standard Schema, such as z.object({ … }), or a JSON Schema object',
);

/** Throws if the schema cannot be used. */
export async function loadSchema<Value>(
  source: StandardSchemaV1<unknown, Value> | AiSdkSchema<Value> | JsonSchema,
  side: Side,
): Promise<Schema<Value>> {
  if (isAiSdkSchema(source) && !source.validate) return loadSchema(await source.jsonSchema, side);
  if (isAiSdkSchema(source) || isStandardSchema(source)) {
    const json = await (isAiSdkSchema(source) ? source.jsonSchema : jsonSchemaOf(source, side));
    return {
      json: isRecord(json) ? json : {},
      // A transform or a refinement may throw, and that too is the value's fault.
      check: (value, timeZone) =>
        checkInAnyForm(judgeBy(source), structuredClone(value), timeZone).catch(
          (error: unknown) => ({
            issues: [{ path: [], message: messageOf(error) }],
          }),
        ),
    };
  }

  const { compileJsonSchema } = await import('./json-schema.js');
  const { json, issuesIn } = compileJsonSchema(source);
  const judge: Judge<Value> = async (value) => {
    const issues = issuesIn(value);
    // A JSON Schema has no static type: `Value` is the user's word for what passes it.
    return issues ? { issues } : { value: value as Value };
  };
  return { json, check: (value, timeZone) => checkInAnyForm(judge, value, timeZone) };
}

/** Checks values that no model sees or writes, so they need no JSON form, and are not copied. */
export async function loadCheck(source: object): Promise<Schema['check']> {
  if (isStandardSchema(source)) return judgeBy(source);
  if (isAiSdkSchema(source) && source.validate) return judgeBy(source);
  return (await loadSchema(source, 'input')).check;
}

/** A schema that refuses nothing, and need not be sound. It still picks the form of a time. */
export async function loadAdvice(source: StandardSchemaV1 | JsonSchema): Promise<Schema> {
  const schema = await loadSchema(source, 'input').catch(() => undefined);
  return {
    json: schema?.json ?? { ...source },
    async check(value, timeZone) {
      const checked = await schema?.check(value, timeZone).catch(() => undefined);
      return checked && !checked.issues ? checked : { value };
    },
  };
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

/** Whether this is a schema of Zod, Valibot, ArkType or their like. */
export function isStandardSchema(value: unknown): value is StandardSchemaV1 {
  return (isRecord(value) || typeof value === 'function') && '~standard' in value;
}

// `{ query: z.string() }` would otherwise pass for a JSON Schema that accepts anything.
function holdsStandardSchemas(value: Record<string, unknown>): boolean {
  const properties = isRecord(value.properties) ? Object.values(value.properties) : [];
  return [...Object.values(value), ...properties].some(isStandardSchema);
}

/** Asks the schema's own library, such as Zod, Valibot or ArkType. */
function judgeBy<Value>(
  source: StandardSchemaV1<unknown, Value> | AiSdkSchema<Value>,
): Judge<Value> {
  return async (value) => {
    const result = await (isAiSdkSchema(source)
      ? validateBy(source, value)
      : source['~standard'].validate(value));
    if (!result.issues) return { value: result.value };
    return {
      issues: result.issues.map((issue) => ({
        path: Array.from(issue.path ?? [], (step) => (typeof step === 'object' ? step.key : step)),
        message: issue.message,
        expected: 'expected' in issue ? String(issue.expected).toLowerCase() : '',
      })),
    };
  };
}

/** Where a part of the value is refused, its other forms are tried in turn, on a copy. */
async function checkInAnyForm<Value>(
  judge: Judge<Value>,
  given: unknown,
  timeZone = 'UTC',
): Promise<Checked<Value>> {
  let checked = await judge(given);
  if (!checked.issues) return checked;
  const holder = { value: structuredClone(given) };
  const untried = new Map<string, unknown[]>();

  for (let isChanged = true; isChanged && checked.issues; ) {
    isChanged = false;
    const places = new Map(checked.issues.map((issue) => [JSON.stringify(issue.path), issue]));
    for (const [place, { path, expected = '' }] of places) {
      const steps = ['value', ...path];
      const key = steps.pop() ?? '';
      const parent = steps.reduce((node, step) => Object(Reflect.get(node, step)), holder);
      const value = Object.hasOwn(parent, key) ? Reflect.get(parent, key) : undefined;
      const forms = untried.get(place) ?? otherFormsOf(value, expected, timeZone);
      untried.set(place, forms);
      if (forms.length > 0) isChanged = Reflect.set(parent, key, forms.shift()) || isChanged;
    }
    if (isChanged) checked = await judge(holder.value);
  }
  return checked;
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
