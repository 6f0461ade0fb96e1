/** The config's schema as data: for editors, and for asking what belongs at a path. */
import * as z from 'zod';
import { milliseconds } from '../../core/options.js';
import type { Path } from '../mistakes/mistakes.js';
import { DESCRIPTIONS } from './descriptions.js';
import { configSchema } from './schema.js';

type Schema = z.core.JSONSchema.JSONSchema;

const isSchema = (given: unknown): given is Schema => typeof given === 'object' && given !== null;

const plainSchema = (): Schema =>
  z.toJSONSchema(configSchema, {
    io: 'input',
    target: 'draft-7',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      delete jsonSchema.readOnly;
      if (Object.is(zodSchema, milliseconds)) {
        Object.assign(jsonSchema, { type: 'number', exclusiveMinimum: 0 });
      }
    },
  });

const root = plainSchema();

/** The forms that a value at `path` may take. */
export function formsAt(path: Path): Schema[] {
  let forms = [root];
  for (const key of path) {
    forms = forms
      .map(({ items, properties, additionalProperties }) =>
        typeof key === 'number' ? items : (properties?.[key] ?? additionalProperties),
      )
      .filter(isSchema)
      .flatMap((schema) => schema.anyOf ?? [schema]);
  }
  return forms;
}

/** The contents of `codewright.schema.json`. */
export function editorSchema(): Schema {
  return { title: 'codewright.yaml', ...forEditors(plainSchema()) };
}

// Defaults are left out: an agent's come from the top level, and `cpus` from the machine.
function forEditors({ default: _, ...schema }: Schema): Schema {
  const { properties, items, additionalProperties, anyOf, type } = schema;
  if (anyOf) schema.anyOf = anyOf.map(forEditors);
  if (isSchema(items)) schema.items = forEditors(items);
  if (isSchema(additionalProperties)) {
    schema.additionalProperties = forEditors(additionalProperties);
  }
  if (properties) {
    const described = Object.entries(properties).map(([key, each]) => [
      key,
      isSchema(each) ? { description: DESCRIPTIONS[key], ...forEditors(each) } : each,
    ]);
    schema.properties = Object.fromEntries(described);
  }

  const orText = (pattern: string): Schema => ({ anyOf: [schema, { type: 'string', pattern }] });
  if (type === 'number' || type === 'integer' || type === 'boolean') {
    return orText(String.raw`^\$\{[^{}]+\}$`);
  }
  return schema.enum || schema.pattern ? orText(String.raw`\$\{[^{}]+\}`) : schema;
}
