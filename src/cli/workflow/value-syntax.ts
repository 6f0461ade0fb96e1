/** How a value of some JSON Schema is written as a word of the command line. */
import { InvalidArgumentError } from 'commander';
import { messageOf } from '../../core/errors.js';
import { branchesOf, choicesOf, partsOf, type SchemaNode } from '../../tools/schema-shape.js';

/** A flag's value, as its help shows it and as it is read. */
export interface ValueSyntax {
  /** `boolean` and `array` decide the form of the flag. Undefined if there are several, or none. */
  type: string | undefined;
  placeholder: string;
  /** The schema of an array's items, unless it is a tuple. */
  items: unknown;
  /** Throws if the text is not of the type. All else is for the schema to check. */
  parse(text: string): unknown;
}

const SCALARS: Record<string, Pick<ValueSyntax, 'placeholder' | 'parse'>> = {
  string: { placeholder: 'text', parse: String },
  integer: { placeholder: 'integer', parse: parseInteger },
  number: { placeholder: 'number', parse: parseNumber },
  boolean: { placeholder: 'true|false', parse: (text) => choose([true, false], text) },
};

/** The syntax of a part of `root`. That it may be null makes no difference. */
export function syntaxOf(schema: unknown, root: SchemaNode): ValueSyntax {
  const forms = formsOf(schema, root);
  const types = new Set(forms.flatMap(({ type }) => [type ?? []].flat()).map(String));
  types.delete('null');
  const [type] = types.size === 1 ? types : [];
  const items = forms.some((form) => form.prefixItems || Array.isArray(form.items))
    ? undefined
    : (forms.find((form) => form.items)?.items ?? true);

  if (type !== 'boolean' && forms.length > 0 && forms.every((form) => choicesOf(form).length > 0)) {
    const choices = forms.flatMap(choicesOf);
    const placeholder = choices.map(wordFor).join('|');
    return { type, items: undefined, placeholder, parse: (text) => choose(choices, text) };
  }
  const scalar = SCALARS[type ?? ''];
  if (scalar) return { type, items, ...scalar };
  if (type) return { type, items, placeholder: 'json', parse: parseJson };
  return { type, items, placeholder: 'value', parse: (text) => parseEither(types, text) };
}

/** Each alternative of a schema, with its parts merged. */
function formsOf(schema: unknown, root: SchemaNode): SchemaNode[] {
  const alternatives = new Set([schema]);
  const forms: SchemaNode[] = [];
  // The set grows while it is walked.
  for (const alternative of alternatives) {
    const form: SchemaNode = Object.assign({}, ...partsOf(alternative, root).reverse());
    const branches = form.type ? [] : branchesOf(form);
    for (const branch of branches) alternatives.add(branch);
    if (branches.length === 0 && form.type !== 'null') forms.push(form);
  }
  return forms;
}

function wordFor(choice: unknown): string {
  return typeof choice === 'string' ? choice : JSON.stringify(choice);
}

function choose(choices: unknown[], text: string): unknown {
  const words = choices.map(wordFor);
  if (words.includes(text)) return choices[words.indexOf(text)];
  throw new InvalidArgumentError(`Give one of: ${words.join(', ')}.`);
}

function parseInteger(text: string): number | bigint {
  if (!/^[+-]?\d+$/.test(text)) throw new InvalidArgumentError('Give a whole number, such as 3.');
  return Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);
}

function parseNumber(text: string): number {
  if (text.trim() && Number.isFinite(Number(text))) return Number(text);
  throw new InvalidArgumentError('Give a number, such as 2.5.');
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InvalidArgumentError(`Give JSON, such as '{"size": 3}' (${messageOf(error)}).`);
  }
}

/** As JSON if that gives one of the types, and otherwise as text. */
function parseEither(types: Set<string>, text: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    const type = Array.isArray(value) ? 'array' : typeof value;
    const fits = types.has(type) || (Number.isInteger(value) && types.has('integer'));
    return fits || types.size === 0 ? value : text;
  } catch {
    return text;
  }
}
