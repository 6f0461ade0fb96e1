import { isDeepStrictEqual } from 'node:util';
import { CodewrightError } from '../core/errors.js';
import { decodeValue, encodeValue, isRecord, type Json } from '../core/values.js';
import { describeIssues, type Issue, loadSchema } from '../tools/schema.js';
import { fieldsOf, partsOf } from '../tools/schema-shape.js';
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
 * once. If that is no plain data, a Date say, what was given is kept, and checked again on use.
 */
export async function packInput(definition: Definition, given: unknown): Promise<Json> {
  const value = await check(definition, given);
  try {
    const encoded = encodeValue(value);
    if (isDeepStrictEqual(decodeValue(encoded), value)) return { checked: encoded };
  } catch {
    // It holds a function, say.
  }
  return { given: encodeValue(given) };
}

/** The reverse of {@link packInput}. */
export async function unpackInput(definition: Definition, packed: Json): Promise<unknown> {
  const { checked, given } = Object(packed);
  return checked === undefined ? check(definition, decodeValue(given)) : decodeValue(checked);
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
    const holder = partsOf(field, schema).find((part) => 'default' in part);
    return holder && given[key] === undefined ? [[key, holder.default]] : [];
  });
  return { ...given, ...Object.fromEntries(defaults) };
}
