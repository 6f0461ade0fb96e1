import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { fieldOf } from '../core/unknown-values.js';
import { decodeValue, encodeValue, isRecord, type Json } from '../core/values.js';
import { describeIssues, type Issue, loadSchema } from '../tools/schema.js';
import { fieldsOf, partWithDefault } from '../tools/schema-shape.js';
import type { Definition } from './definition.js';

/** What {@link packInput} makes: `checked` with the path of each date in it, or else `given`. */
const packedInput = z.object({
  checked: z.custom<Json>().optional(),
  dates: z.array(z.array(z.string())).default([]),
  given: z.custom<Json>().optional(),
});

/** A workflow's input did not fit its schema. */
export class InputError extends CodewrightError {
  readonly issues: Issue[];

  constructor(workflow: string, issues: Issue[]) {
    super(
      'invalid-input',
      `The input of the workflow "${workflow}" is wrong: ${describeIssues(issues)}.`,
    );
    this.issues = issues;
  }
}

/**
 * Checks an input, and encodes what the schema gives, so that a default such as a new id is drawn
 * once. If that is more than data and dates, what was given is kept, and checked again on use.
 */
export async function packInput(definition: Definition, given: unknown): Promise<Json> {
  const value = await check(definition, given);
  try {
    const packed = { checked: encodeValue(value), dates: datesIn(value) };
    if (isDeepStrictEqual(revive(packed), value)) return packed;
  } catch {
    // It holds a function, say.
  }
  return { given: encodeValue(given) };
}

/**
 * The reverse of {@link packInput}. Each call of what it gives makes a new copy, if the input is
 * data.
 */
export async function unpackInput(definition: Definition, packed: Json): Promise<() => unknown> {
  const { checked, dates, given } = packedInput.parse(packed);
  if (checked !== undefined) return () => revive({ checked, dates });
  const value = await check(definition, decodeValue(given));
  return () => value;
}

/** A packed input as text, for a person to know the run by. */
export function describeInput(packed: Json): string {
  const { given = {}, checked = given } = packedInput.parse(packed);
  return JSON.stringify(checked);
}

/** The path of each. */
function datesIn(value: unknown): string[][] {
  if (value instanceof Date) return [[]];
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return [];
  return Object.entries(value).flatMap(([key, field]) =>
    datesIn(field).map((path) => [key, ...path]),
  );
}

function revive({ checked, dates }: { checked: Json; dates: string[][] }): unknown {
  return dates.reduce(withDateAt, decodeValue(checked));
}

/** Turns the text at that path back into a date, in place. */
function withDateAt(value: unknown, [key, ...rest]: string[]): unknown {
  if (key === undefined) return new Date(String(value));
  if (typeof value === 'object' && value !== null) {
    Reflect.set(value, key, withDateAt(fieldOf(value, key), rest));
  }
  return value;
}

async function check({ name, input }: Definition, given: unknown): Promise<unknown> {
  if (!input) return given ?? {};
  const schema = await loadSchema(input, 'input');
  const checked = await schema.check(
    '~standard' in input ? given : withDefaults(given, schema.json),
  );
  if (checked.issues) throw new InputError(name, checked.issues);
  return checked.value;
}

/** A plain JSON Schema only names its defaults. */
function withDefaults(given: unknown, schema: Record<string, unknown>): unknown {
  if (!isRecord(given)) return given;
  const defaults = fieldsOf(schema, schema).flatMap(({ key, schema: field }) => {
    const holder = partWithDefault(field, schema);
    return holder && given[key] === undefined ? [[key, holder.default]] : [];
  });
  return { ...given, ...Object.fromEntries(defaults) };
}
