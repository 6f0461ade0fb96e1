import { isDeepStrictEqual } from 'node:util';
import { CodewrightError } from '../core/errors.js';
import { decodeValue, encodeValue, isRecord, type Json } from '../core/values.js';
import { describeIssues, type Issue, loadSchema } from '../tools/schema.js';
import { fieldsOf, partWithDefault } from '../tools/schema-shape.js';
import type { Definition } from './definition.js';

/** A workflow's input did not fit its schema. */
export class InputError extends CodewrightError {
  readonly issues: Issue[];

  constructor(workflow: string, issues: Issue[]) {
    super(
      'invalid-option',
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
  const { checked, dates, given } = Object(packed);
  if (checked !== undefined) return () => revive({ checked, dates });
  const value = await check(definition, decodeValue(given));
  return () => value;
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
  const root = { value: decodeValue(checked) };
  for (const path of dates.map((each) => ['value', ...each])) {
    const key = String(path.pop());
    const holder = path.reduce((within, step) => within[step], Object(root));
    holder[key] = new Date(holder[key]);
  }
  return root.value;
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
