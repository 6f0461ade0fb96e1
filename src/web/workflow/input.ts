/** A workflow's input as a form has it: which control a JSON Schema takes, and the value of what was entered. */
import { isRecord } from '../../core/values.js';
import {
  branchesOf,
  choicesOf,
  fieldsOf,
  partsOf,
  type SchemaNode,
} from '../../tools/schema-shape.js';
import type { Issue } from '../client.js';

/** A place in the input. */
export interface Slot {
  schema: unknown;
  root: SchemaNode;
  isRequired: boolean;
}

/** What has been entered in one place. */
export interface Entry {
  text?: string;
  isNull?: boolean;
  /** Which of a union's forms has been chosen. */
  form?: number;
  items?: Entry[];
  /** An object that may be left out has none until it is added. */
  fields?: Record<string, Entry>;
}

/** One form that a value may take. What fits no other is typed as JSON. */
export type Form = { name: string } & (
  | { control: 'choice'; choices: unknown[] }
  | { control: 'list'; item: Slot }
  | { control: 'object'; fields: (Slot & { key: string })[] }
  | { control: 'text' | 'number' | 'date' | 'time' | 'json' }
);

const MAX_UNION_DEPTH = 5;

/** The forms that a place takes, and whether it takes null too. */
export function formsOf({ schema, root }: Slot): { forms: Form[]; isNullable: boolean } {
  const options = optionsOf(schema, root, 0);
  const listed = options.flatMap(({ node }) => choicesOf(node));
  const choices = listed.filter((choice) => choice !== null);
  const open = options.filter(({ node }) => choicesOf(node).length === 0);

  const forms = open
    .filter(({ node }) => node.type !== 'null')
    .map((option) => formOf(option, root));
  if (choices.length > 0) forms.unshift({ name: 'A choice', control: 'choice', choices });
  return {
    forms: forms.length > 0 ? forms : [{ name: 'JSON', control: 'json' }],
    isNullable: listed.includes(null) || open.some(({ node }) => node.type === 'null'),
  };
}

/** The value that a field always has, such as a union's tag. */
export function constantOf(slot: Slot): unknown {
  const {
    forms: [form, another],
    isNullable,
  } = formsOf(slot);
  const isFixed = slot.isRequired && !isNullable && !another && form?.control === 'choice';
  return isFixed && form.choices.length === 1 ? form.choices[0] : undefined;
}

/** Whether an object's fields are shown before anybody asks for them. A type may hold itself. */
export function isAlwaysOpen(slot: Slot): boolean {
  return slot.isRequired && !formsOf(slot).isNullable;
}

/** What is left empty is left out, so that its default holds. */
export function readEntry(slot: Slot, entry: Entry): { value: unknown; issues: Issue[] } {
  const issues: Issue[] = [];

  function read(slot: Slot, entry: Entry, path: string[]): unknown {
    const { forms, isNullable } = formsOf(slot);
    const form = forms[entry.form ?? 0] ?? forms[0];
    const refuse = (message: string) => void issues.push({ path, message });
    if (entry.isNull && isNullable) return null;
    const constant = constantOf(slot);
    if (constant !== undefined) return constant;

    if (form?.control === 'list' && (entry.items || isAlwaysOpen(slot))) {
      return (entry.items ?? []).map((item, index) => read(form.item, item, [...path, `${index}`]));
    }
    if (form?.control === 'object' && (entry.fields || isAlwaysOpen(slot))) {
      const given = new Map(Object.entries(entry.fields ?? {}));
      return Object.fromEntries(
        form.fields.map((field) => [
          field.key,
          read(field, given.get(field.key) ?? {}, [...path, field.key]),
        ]),
      );
    }

    const { text = '' } = entry;
    if (form && (form.control === 'text' ? text : text.trim())) return parse(form, text, refuse);
    if (!slot.isRequired) return undefined;
    return isNullable ? null : refuse('This is needed');
  }

  return { value: read(slot, entry, []), issues };
}

function parse({ control }: Form, text: string, refuse: (message: string) => void): unknown {
  if (control === 'text' || control === 'date') return text;
  if (control === 'time') return new Date(text).toJSON() ?? refuse('Give a date and a time');
  if (control === 'number') {
    const number = /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*$/i.test(text)
      ? Number(text)
      : Number.NaN;
    if (!Number.isFinite(number)) return refuse('Give a number, such as 12 or 3.5');
    const isRounded = /^[-+\d\s]+$/.test(text) && !Number.isSafeInteger(number);
    return isRounded ? { $cw: 'bigint', value: BigInt(text).toString(16) } : number;
  }
  try {
    return JSON.parse(text);
  } catch {
    return refuse('Give JSON, such as "text", [1, 2] or {"size": 3}');
  }
}

/** One alternative: its keywords together, and the schema that its fields are read from. */
type Option = { node: SchemaNode; schema: unknown };

function optionsOf(schema: unknown, root: SchemaNode, depth: number): Option[] {
  const node: SchemaNode = Object.assign({}, ...partsOf(schema, root).reverse());
  const branches = depth < MAX_UNION_DEPTH && !node.properties ? branchesOf(node) : [];
  if (branches.length > 0) return branches.flatMap((branch) => optionsOf(branch, root, depth + 1));
  if (choicesOf(node).length > 0) return [{ node, schema }];
  return [node.type].flat().map((type) => ({ node: { ...node, type }, schema }));
}

function formOf({ node, schema }: Option, root: SchemaNode): Form {
  const named = (name: string) => ({ name: typeof node.title === 'string' ? node.title : name });
  const { type, format, items } = node;
  if (type === 'boolean')
    return { ...named('Yes or no'), control: 'choice', choices: [true, false] };
  if (type === 'number' || type === 'integer') return { ...named('Number'), control: 'number' };
  if (type === 'string' && format === 'date') return { ...named('Date'), control: 'date' };
  if (type === 'string' && format === 'date-time') return { ...named('Time'), control: 'time' };
  if (type === 'string') return { ...named('Text'), control: 'text' };
  if (type === 'array' && isRecord(items) && !node.prefixItems) {
    return { ...named('List'), control: 'list', item: { schema: items, root, isRequired: true } };
  }
  if (!isRecord(node.properties)) return { ...named('JSON'), control: 'json' };

  const fields = fieldsOf(schema, root).map(({ key, schema, required }) => {
    const hasDefault = partsOf(schema, root).some((part) => 'default' in part);
    return { key, schema, root, isRequired: required && !hasDefault };
  });
  const tag = fields
    .flatMap(({ schema }) => partsOf(schema, root))
    .find((part) => choicesOf(part).length === 1);
  const name = tag ? String(choicesOf(tag)[0]) : fields.map(({ key }) => key).join(', ');
  return { ...named(name || 'Nothing'), control: 'object', fields };
}
