import { type Field, fieldsOf, noteOn, partWithDefault, type SchemaNode } from './schema-shape.js';
import { toJsDoc, toScriptKey, toScriptLiteral } from './script-syntax.js';
import { claimTypeName, type Place, SchemaWriter } from './type-writing.js';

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
export class TypeScriptWriter extends SchemaWriter {
  /** The source of each `type` so far. */
  readonly aliases: string[] = [];
  readonly #taken = new Set<string>();

  constructor() {
    super({ anything: 'unknown', scalars: SCALARS });
  }

  write(schema: unknown, root: SchemaNode, name: string): string {
    return this.union(schema, { root, name, depth: 0 }).join(' | ');
  }

  protected literal(value: unknown): string {
    return toScriptLiteral(value);
  }

  protected tuple(items: string[]): string {
    return `[${items.join(', ')}]`;
  }

  protected list(alternatives: string[]): string {
    return alternatives.length > 1 ? `(${alternatives.join(' | ')})[]` : `${alternatives[0]}[]`;
  }

  protected object(node: SchemaNode, place: Place): string {
    const fields = fieldsOf(node, place.root);
    if (fields.length === 0) {
      const inner = { ...place, name: `${place.name} value` };
      return `Record<string, ${this.union(node.additionalProperties, inner).join(' | ')}>`;
    }

    const words = typeof node.title === 'string' ? node.title : place.name;
    let name: string | undefined;
    const claimName = () => {
      name ??= claimTypeName(words, this.#taken, { reserved: BUILT_IN_NAME, suffix: 'Data' });
      return name;
    };
    this.nameWithin(node, claimName);

    const members = fields.map((field) => this.#member(field, { ...place, name: words }));
    if (node.additionalProperties) members.push('[key: string]: unknown');
    const body = members.some((member) => member.includes('\n'))
      ? `{\n${members.map((member) => `  ${member.replaceAll('\n', '\n  ')};\n`).join('')}}`
      : `{ ${members.join('; ')} }`;

    const isInline = !name && place.referenced !== node && body.length <= MAX_INLINE_CHARS;
    if (isInline) return body;
    this.aliases.push(`type ${claimName()} = ${body};`);
    return claimName();
  }

  #member({ key, schema, required }: Field, place: Place): string {
    const type = this.union(schema, { ...place, name: `${place.name} ${key}` }).join(' | ');
    const withDefault = partWithDefault(schema, place.root);
    const note = [
      noteOn(schema, place.root),
      withDefault && `Default: ${toScriptLiteral(withDefault.default)}`,
    ]
      .filter(Boolean)
      .join(' ');
    return `${note && `${toJsDoc(note)}\n`}${toScriptKey(key)}${required ? '' : '?'}: ${type}`;
  }
}
