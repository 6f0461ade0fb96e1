import { type Command, InvalidArgumentError, Option } from 'commander';
import { messageOf } from '../../core/errors.js';
import { printable } from '../../core/text.js';
import { describeIssues, type Issue } from '../../tools/schema.js';
import {
  branchesOf,
  choicesOf,
  type Field,
  fieldsOf,
  listOf,
  noteOn,
  partsOf,
  partWithDefault,
  type SchemaNode,
} from '../../tools/schema-shape.js';

// No name that Commander derives from a flag has a space, so these meet none of the command's own.
const PREFIX = 'input ';

/**
 * Gives a command a flag for each field of an object schema. A field whose flag is among `reserved`
 * gets `--input-<name>`.
 */
export function addInputFlags(command: Command, schema: SchemaNode, reserved: readonly Option[]) {
  const taken = new Set(reserved.map(({ long }) => long));
  /** How an error names each field. */
  const names = new Map<PropertyKey | undefined, string>();
  for (const field of fieldsOf(schema, schema)) {
    const flags = addField(command, field, { root: schema, taken });
    for (const flag of flags) taken.add(flag);
    names.set(field.key, flags.join(' or '));
  }

  /** What the parsed flags give. Defaults are left to the schema. */
  function read(): Record<string, unknown> {
    const given = Object.entries(command.opts()).filter(([key]) => key.startsWith(PREFIX));
    return Object.fromEntries(given.map(([key, value]) => [key.slice(PREFIX.length), value]));
  }

  function inTermsOfFlags({ path, message }: Issue): Issue {
    // A plain JSON Schema blames the whole input for a field that is missing.
    const [key = /^does not have required property "(.*)"$/s.exec(message)?.[1], ...rest] = path;
    const name = names.get(key);
    if (key === undefined || name === undefined) return { path, message };
    if (Object.hasOwn(read(), key)) return { path: [name, ...rest], message };
    return { path: [], message: `${name} is required` };
  }
  return { read, explain: (issues: Issue[]) => describeIssues(issues.map(inTermsOfFlags)) };
}

/** Adds a field's flag, and its opposite if it has one. Gives their names. */
function addField(
  command: Command,
  { key, schema, required }: Field,
  { root, taken }: { root: SchemaNode; taken: Set<string | undefined> },
): string[] {
  const syntax = syntaxOf(schema, root);
  const isSwitch = syntax.type === 'boolean';
  const item =
    syntax.type === 'array' && syntax.items !== undefined && syntaxOf(syntax.items, root);
  const fallback = partWithDefault(schema, root);
  // Leaving out the flag of such a list does not give an empty one.
  const canEmpty = item && (fallback ? listOf(fallback.default).length > 0 : required);

  let name = kebabCase(key) || 'input';
  const flags = () => (isSwitch || canEmpty ? [`--${name}`, `--no-${name}`] : [`--${name}`]);
  while (flags().some((flag) => taken.has(flag))) name = `input-${name}`;

  const facts = [
    name !== kebabCase(key) && `sets ${JSON.stringify(key)}`,
    fallback ? `default: ${JSON.stringify(fallback.default)}` : required && 'required',
    item && 'repeatable',
  ];
  const ending = facts.filter(Boolean).join('; ');
  const help = `${noteOn(schema, root)} ${ending && `(${ending})`}`.trim();

  const usage = isSwitch ? `--${name}` : `--${name} <value>`;
  const option = fieldOption(key, usage, help.replace(/\) \((?=[^()]*\)$)/, '; '));
  // Commander would take the flag of a field such as `noCache` for a negation.
  option.negate = false;
  if (!isSwitch) option.flags = printable(`--${name} <${(item || syntax).placeholder}>`);
  if (item) option.argParser((text, earlier: unknown[] = []) => [...earlier, item.parse(text)]);
  else if (!isSwitch) option.argParser(syntax.parse);

  command.addOption(option);
  if (isSwitch) command.addOption(fieldOption(key, `--no-${name}`, 'the opposite'));
  if (canEmpty) {
    command.addOption(fieldOption(key, `--no-${name}`, 'an empty list'));
    command.on(`option:no-${name}`, () => command.setOptionValue(PREFIX + key, []));
  }
  return flags();
}

/** An option whose value is kept under its field's key. */
function fieldOption(key: string, usage: string, help: string): Option {
  const option = new Option(usage, printable(help)).helpGroup('Input:');
  option.attributeName = () => PREFIX + key;
  return option;
}

function kebabCase(key: string): string {
  return key
    .replace(/([\p{Ll}\p{N}])(\p{Lu})/gu, '$1-$2')
    .replace(/(\p{Lu})(\p{Lu}\p{Ll}{2})/gu, '$1-$2')
    .replace(/[^\p{L}\p{N}]+/gu, '-')
    .replace(/^-|-$/g, '')
    .toLowerCase();
}

/** How a value of some JSON Schema is written as a word: as the help shows it, and as it is read. */
interface ValueSyntax {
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
function syntaxOf(schema: unknown, root: SchemaNode): ValueSyntax {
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
