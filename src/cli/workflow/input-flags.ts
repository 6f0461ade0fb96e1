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

/** An option whose value is kept under its field's key. */
class FieldOption extends Option {
  readonly #key: string;

  constructor(key: string, flag: string, description: string) {
    super(flag, printable(description));
    this.#key = key;
    this.helpGroup('Input:');
  }

  override attributeName(): string {
    return PREFIX + this.#key;
  }
}

/** A flag for each field of an object schema, added to a command. */
export class InputFlags {
  readonly #command: Command;
  readonly #schema: SchemaNode;
  readonly #taken: Set<string | undefined>;
  /** How an error names each field. */
  readonly #names = new Map<PropertyKey | undefined, string>();

  /** A field whose flag is among `reserved` becomes `--input-<name>`. */
  constructor(command: Command, schema: SchemaNode, reserved: readonly Option[]) {
    this.#command = command;
    this.#schema = schema;
    this.#taken = new Set(reserved.map(({ long }) => long));
    for (const field of fieldsOf(schema, schema)) this.#add(field);
  }

  /** What the parsed flags give. Defaults are left to the schema. */
  get input(): Record<string, unknown> {
    const given = Object.entries(this.#command.opts()).filter(([key]) => key.startsWith(PREFIX));
    return Object.fromEntries(given.map(([key, value]) => [key.slice(PREFIX.length), value]));
  }

  /** What a schema found wrong with that input, in terms of flags. */
  explain(issues: Issue[]): string {
    const { input } = this;
    const isMissing = (key: PropertyKey) => !Object.hasOwn(input, key);
    const named = issues.map(({ path, message }) => {
      // A plain JSON Schema blames the whole input for a field that is missing.
      const [key = /^does not have required property "(.*)"$/s.exec(message)?.[1], ...rest] = path;
      const name = this.#names.get(key);
      if (key === undefined || name === undefined) return { path, message };
      return isMissing(key)
        ? { path: [], message: `${name} is required` }
        : { path: [name, ...rest], message };
    });
    return describeIssues(named);
  }

  #add(field: Field): void {
    const { key, schema } = field;
    const syntax = syntaxOf(schema, this.#schema);
    const isSwitch = syntax.type === 'boolean';
    const isList = syntax.type === 'array' && syntax.items !== undefined;
    const item = isList && syntaxOf(syntax.items, this.#schema);
    const fallback = partWithDefault(schema, this.#schema);
    // Leaving out the flag of such a list does not give an empty one.
    const canEmpty = isList && (fallback ? listOf(fallback.default).length > 0 : field.required);
    const name = this.#claim(key, isSwitch || canEmpty);
    const note = this.#noteOn(field, [
      name !== kebabCase(key) && `sets ${JSON.stringify(key)}`,
      fallback ? `default: ${JSON.stringify(fallback.default)}` : field.required && 'required',
      isList && 'repeatable',
    ]);

    const option = new FieldOption(key, isSwitch ? `--${name}` : `--${name} <value>`, note);
    // Commander would take the flag of a field such as `noCache` for a negation.
    option.negate = false;
    if (!isSwitch) option.flags = printable(`--${name} <${(item || syntax).placeholder}>`);
    if (item) option.argParser((text, earlier: unknown[] = []) => [...earlier, item.parse(text)]);
    else if (!isSwitch) option.argParser(syntax.parse);

    this.#command.addOption(option);
    if (isSwitch) this.#command.addOption(new FieldOption(key, `--no-${name}`, 'the opposite'));
    if (canEmpty) {
      this.#command.addOption(new FieldOption(key, `--no-${name}`, 'an empty list'));
      this.#command.on(`option:no-${name}`, () => this.#command.setOptionValue(PREFIX + key, []));
    }
    this.#names.set(key, isSwitch || canEmpty ? `--${name} or --no-${name}` : `--${name}`);
  }

  #claim(key: string, hasOpposite: boolean): string {
    const flagsOf = (name: string) => (hasOpposite ? [`--${name}`, `--no-${name}`] : [`--${name}`]);
    let name = kebabCase(key) || 'input';
    while (flagsOf(name).some((flag) => this.#taken.has(flag))) name = `input-${name}`;
    for (const flag of flagsOf(name)) this.#taken.add(flag);
    return name;
  }

  #noteOn({ schema }: Field, facts: (string | false)[]): string {
    const ending = facts.filter(Boolean).join('; ');
    return `${noteOn(schema, this.#schema)} ${ending && `(${ending})`}`
      .trim()
      .replace(/\) \((?=[^()]*\)$)/, '; ');
  }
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
