/** Tools' TypeScript declarations, from their schemas. */
import { type Field, noteOn, partWithDefault, type SchemaNode } from './schema-shape.js';
import { toJsDoc, toScriptKey, toScriptLiteral } from './syntax.js';
import { scriptToolbox, type Toolbox } from './toolbox.js';
import { type Place, TypeWriter, type Vocabulary } from './type-writer.js';

/** A tool as TypeScript sees it. */
export interface Declaration {
  /** The `declare function` that the model is shown, after any types that it needs. */
  source: string;
  /** Just `name(input: type): Promise<type>`. */
  header: string;
}

/** The tools' declarations, which compile together as one file. */
export function declareTools(toolbox: Toolbox): Declaration[] {
  const types = new TypeScriptTypes();

  return [...scriptToolbox(toolbox).values()].map(({ tool, binding, input, output }) => {
    const { name, parameters, takesAnyKeyword } = binding;
    const knownTypes = types.definitions.size;
    const mark = parameters.some(({ required }) => required) ? '' : '?';
    const parameter =
      parameters.length > 0 || takesAnyKeyword
        ? `input${mark}: ${types.write(input.json, input.json, `${name} input`).join(' | ')}`
        : '';
    const returns = types.write(output, output ?? {}, `${name} result`).join(' | ');

    const returnNote = output && noteOn(output, output);
    const lines = [tool.description.trim(), returnNote && `@returns ${returnNote}`];
    const comment = lines.filter(Boolean).join('\n');
    const header = `${name}(${parameter}): Promise<${returns}>`;
    const declaration = `${comment && `${toJsDoc(comment)}\n`}declare function ${header};`;
    const newTypes = [...types.definitions.values()].slice(knownTypes);
    return { header, source: [...newTypes, declaration].join('\n\n') };
  });
}

// An object that is longer than this gets a name, and is written once.
const MAX_INLINE_CHARS = 600;

/** Writes JSON Schemas as TypeScript types. An object is inline, unless it is shared or long. */
export class TypeScriptTypes extends TypeWriter {
  protected readonly vocabulary: Vocabulary = {
    anything: 'unknown',
    scalars: {
      string: 'string',
      integer: 'number',
      number: 'number',
      boolean: 'boolean',
      null: 'null',
    },
    reserved:
      /^(Array|Boolean|Date|Function|Map|Number|Object|Promise|Record|Set|String|Symbol)$|Error$/,
    suffix: 'Data',
    literal: toScriptLiteral,
    dictionary: (values) => `Record<string, ${values}>`,
    tuple: (items) => `[${items}]`,
    list: (types) => (types.length > 1 ? `(${types.join(' | ')})[]` : `${types[0]}[]`),
  };

  protected object(node: SchemaNode, fields: Field[], place: Place): string {
    let name: string | undefined;
    const named = () => (name ??= this.claimName(place.name));
    this.nameWithin(node, named);

    const members = fields.map((field) => this.#member(field, place));
    if (node.additionalProperties) members.push('[key: string]: unknown');
    const body = members.some((member) => member.includes('\n'))
      ? `{\n${members.map((member) => `  ${member.replaceAll('\n', '\n  ')};\n`).join('')}}`
      : `{ ${members.join('; ')} }`;

    const isInline = !name && place.referenced !== node && body.length <= MAX_INLINE_CHARS;
    if (isInline) return body;
    this.definitions.set(named(), `type ${named()} = ${body};`);
    return named();
  }

  #member({ key, schema, required }: Field, place: Place): string {
    const type = this.union(schema, { ...place, name: `${place.name} ${key}` }).join(' | ');
    const withDefault = partWithDefault(schema, place.root);
    const usual = withDefault && `Default: ${toScriptLiteral(withDefault.default)}`;
    const note = [noteOn(schema, place.root), usual].filter(Boolean).join(' ');
    return `${note && `${toJsDoc(note)}\n`}${toScriptKey(key)}${required ? '' : '?'}: ${type}`;
  }
}
