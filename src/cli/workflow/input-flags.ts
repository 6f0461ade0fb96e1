import { type Command, Option } from 'commander';
import { printable } from '../../core/text.js';
import { describeIssues, type Issue } from '../../tools/schema.js';
import {
  type Field,
  fieldsOf,
  listOf,
  noteOn,
  partWithDefault,
  type SchemaNode,
} from '../../tools/schema-shape.js';
import { syntaxOf } from './value-syntax.js';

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
