import { isRecord } from '../core/values.js';
import {
  type Field,
  fieldsOf,
  listOf,
  noteOn,
  partsOf,
  resolveReference,
  type SchemaNode,
} from './schema-shape.js';
import { toJsDoc, toScriptKey, toScriptLiteral } from './script-syntax.js';
import {
  borrowedType,
  claimTypeName,
  kindsOf,
  MAX_DEPTH,
  MAX_TYPE_CHARS,
  type Place,
} from './type-writing.js';

// An object that is longer than this gets a name, and is written once.
const MAX_INLINE_CHARS = 600;

const SCALARS = new Map([
  ['string', 'string'],
  ['integer', 'number'],
  ['number', 'number'],
  ['boolean', 'boolean'],
  ['null', 'null'],
]);
const BUILT_IN_NAME =
  /^(Array|Boolean|Date|Function|Map|Number|Object|Promise|Record|Set|String|Symbol)$|Error$/;

/** Writes JSON Schemas as TypeScript types. An object is inline, unless it is shared or long. */
export class TypeScriptWriter {
  /** The source of each `type` so far. */
  readonly aliases: string[] = [];
  readonly #taken = new Set<string>();
  /** A function, so that an object claims a name only if it is met inside itself. */
  readonly #written = new Map<SchemaNode, () => string[]>();
  readonly #referenced = new Set<unknown>();

  write(schema: unknown, root: SchemaNode, name: string): string {
    return this.#union(schema, { root, name, depth: 0 }).join(' | ');
  }

  #union(node: unknown, place: Place): string[] {
    if (!isRecord(node) || place.depth > MAX_DEPTH) return ['unknown'];
    const known = this.#written.get(node);
    if (known) return known();

    // Stands in while the node is written, for a recursive type that has no name.
    this.#written.set(node, () => ['unknown']);
    const found = [...new Set(this.#alternatives(node, { ...place, depth: place.depth + 1 }))];
    const isLoose = found.length === 0 || found.includes('unknown');
    const union = isLoose || found.join().length > MAX_TYPE_CHARS ? ['unknown'] : found;
    this.#written.set(node, () => union);
    return union;
  }

  #alternatives(node: SchemaNode, place: Place): string[] {
    const choices = 'const' in node ? [node.const] : listOf(node.enum);
    if (choices.length > 0) return choices.map(toScriptLiteral);

    if (typeof node.$ref === 'string')
      this.#referenced.add(resolveReference(node.$ref, place.root));
    const borrowed = borrowedType(node, place, {
      anything: 'unknown',
      write: (inner, at) => this.#union(inner, at),
    });
    if (borrowed) return borrowed;

    return kindsOf(node).map((type) => {
      if (type === 'object') return this.#object(node, place);
      if (type === 'array') return this.#array(node, place);
      return SCALARS.get(String(type)) ?? 'unknown';
    });
  }

  #array(node: SchemaNode, place: Place): string {
    const write = (item: unknown) => this.#union(item, { ...place, name: `${place.name} item` });
    const fixed = listOf(node.prefixItems ?? node.items);
    if (fixed.length > 0) return `[${fixed.map((item) => write(item).join(' | ')).join(', ')}]`;

    const items = write(node.items);
    return items.length > 1 ? `(${items.join(' | ')})[]` : `${items[0]}[]`;
  }

  #object(node: SchemaNode, place: Place): string {
    const fields = fieldsOf(node, place.root);
    if (fields.length === 0) {
      const inner = { ...place, name: `${place.name} value` };
      return `Record<string, ${this.#union(node.additionalProperties, inner).join(' | ')}>`;
    }

    const words = typeof node.title === 'string' ? node.title : place.name;
    let name: string | undefined;
    const claimName = () => {
      name ??= claimTypeName(words, this.#taken, { reserved: BUILT_IN_NAME, suffix: 'Data' });
      return name;
    };
    this.#written.set(node, () => [claimName()]);

    const members = fields.map((field) => this.#member(field, { ...place, name: words }));
    if (node.additionalProperties) members.push('[key: string]: unknown');
    const body = members.some((member) => member.includes('\n'))
      ? `{\n${members.map((member) => `  ${member.replaceAll('\n', '\n  ')};\n`).join('')}}`
      : `{ ${members.join('; ')} }`;

    const isInline = !name && !this.#referenced.has(node) && body.length <= MAX_INLINE_CHARS;
    if (isInline) return body;
    this.aliases.push(`type ${claimName()} = ${body};`);
    return claimName();
  }

  #member({ key, schema, required }: Field, place: Place): string {
    const type = this.#union(schema, { ...place, name: `${place.name} ${key}` }).join(' | ');
    const withDefault = partsOf(schema, place.root).find((part) => 'default' in part);
    const note = [
      noteOn(schema, place.root),
      withDefault && `Default: ${toScriptLiteral(withDefault.default)}`,
    ]
      .filter(Boolean)
      .join(' ');
    return `${note && `${toJsDoc(note)}\n`}${toScriptKey(key)}${required ? '' : '?'}: ${type}`;
  }
}
