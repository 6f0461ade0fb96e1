/** A tool's Python signature, from its schemas. */
import { isRecord } from '../core/values.js';
import {
  type Field,
  fieldsOf,
  noteOn,
  partsOf,
  partWithDefault,
  type SchemaNode,
  type Shape,
  shapeOf,
} from './schema-shape.js';
import { toDocstring, toIdentifier, toLiteral, toPythonName } from './syntax.js';
import type { Tool } from './tool.js';
import { type Place, TypeWriter, type Vocabulary } from './type-writer.js';

/** What the runner needs to turn a Python call into a tool's input. */
export interface Binding {
  name: string;
  description: string;
  parameters: { name: string; key: string; required: boolean; nullable: boolean }[];
  takesAnyKeyword: boolean;
  shape: Shape;
  /** The `TypedDict`s that this tool's signature brought in. */
  typeNames: string[];
  /** Once a call has succeeded, the cell ends as if with an answer of null. */
  endsCell?: true;
  /** Its result is `{ value, define }`. */
  definesTools?: true;
}

/** A tool as Python sees it. */
export interface Signature {
  binding: Binding;
  /** The `def` that the model is shown, after any types that it needs. */
  source: string;
  /** Just `name(parameters) -> type`. */
  header: string;
}

/** Throws if the input is no object, or two of its keys share a Python name. */
export function signatureOf(
  tool: Tool,
  input: SchemaNode,
  output: SchemaNode | undefined,
  types: PythonTypes,
): Signature {
  const name = toPythonName(tool.name);
  const knownTypes = types.definitions.size;
  const parameters = parametersOf(name, input, types);
  const takesAnyKeyword = isOpen(input, parameters.length);
  const returns = types.write(output, output ?? {}, `${name} result`).join(' | ');
  const newTypes = [...types.definitions].slice(knownTypes);

  const list = [...parameters.map(({ text }) => text), ...(takesAnyKeyword ? ['**kwargs'] : [])];
  const notes = parameters.flatMap(({ name, note }) => (note ? `    ${name}: ${note}` : []));
  const returnNote = output && noteOn(output, output);
  const paragraphs = [
    tool.description.trim(),
    notes.length > 0 && ['Args:', ...notes].join('\n'),
    returnNote && `Returns: ${returnNote}`,
  ];
  const docstring = paragraphs.filter(Boolean).join('\n\n');
  const header = `${name}(${list.join(', ')}) -> ${returns}`;
  const definition = `def ${header}:\n${toDocstring(docstring)}`;

  return {
    header,
    source: [...newTypes.map(([, source]) => source), definition].join('\n\n'),
    binding: {
      name,
      description: docstring,
      parameters: parameters.map(({ text: _text, note: _note, ...parameter }) => parameter),
      takesAnyKeyword,
      shape: shapeOf(input, input),
      typeNames: newTypes.map(([typeName]) => typeName),
      ...(tool.endsCell && { endsCell: true }),
      ...(tool.definesTools && { definesTools: true }),
    },
  };
}

function parametersOf(toolName: string, input: SchemaNode, types: PythonTypes) {
  if (partsOf(input, input).some(({ type }) => type && ![type].flat().includes('object'))) {
    throw new Error('its input must be an object schema, with a property for each parameter');
  }

  const keysByName = new Map<string, string>();
  const fields = fieldsOf(input, input).sort((a, b) => Number(b.required) - Number(a.required));
  return fields.map(({ key, schema, required }) => {
    const name = toIdentifier(key);
    const rival = keysByName.get(name);
    if (rival !== undefined) {
      throw new Error(`"${rival}" and "${key}" are both \`${name}\` in Python; rename one`);
    }
    keysByName.set(name, key);

    const union = types.write(schema, input, `${toolName} ${key}`);
    const nullable = union.includes('None') || union.includes('Any');
    const fallback = partWithDefault(schema, input)?.default;
    const hint = !required && !nullable && (fallback ?? null) === null ? [...union, 'None'] : union;
    const text = `${name}: ${hint.join(' | ')}${required ? '' : ` = ${toLiteral(fallback)}`}`;
    return { name, key, required, nullable, text, note: noteOn(schema, input) };
  });
}

/** JSON Schema admits unlisted keys by default, but a model that passes one has made a typo. */
function isOpen(input: SchemaNode, parameterCount: number): boolean {
  const parts = partsOf(input, input);
  if (parts.some((part) => part.additionalProperties || part.patternProperties)) return true;
  const isClosed = parts.some(
    (part) => isRecord(part.properties) || part.additionalProperties === false,
  );
  return parameterCount === 0 && !isClosed;
}

/** Writes JSON Schemas as Python type hints, with a `TypedDict` for each object. */
export class PythonTypes extends TypeWriter {
  protected readonly vocabulary: Vocabulary = {
    anything: 'Any',
    scalars: { string: 'str', integer: 'int', number: 'float', boolean: 'bool', null: 'None' },
    reserved:
      /^(Any|Literal|NotRequired|TypedDict|Ellipsis|NotImplemented|Stop\w*Iteration|KeyboardInterrupt)$|(Error|Exception|ExceptionGroup|Exit|Warning)$/,
    suffix: 'Dict',
    literal: (value) => (value === null ? 'None' : `Literal[${toLiteral(value)}]`),
    dictionary: (values) => `dict[str, ${values}]`,
    tuple: (items) => `tuple[${items}]`,
    list: (types) => `list[${types.join(' | ')}]`,

    // `Literal["a"] | Literal["b"]` reads better as `Literal["a", "b"]`. `None` goes last.
    tidy(types) {
      const isLiteral = (type: string) => type.startsWith('Literal[');
      const values = types.filter(isLiteral).map((type) => type.slice('Literal['.length, -1));
      return [
        ...(values.length > 0 ? [`Literal[${values.join(', ')}]`] : []),
        ...types.filter((type) => !isLiteral(type) && type !== 'None'),
        ...types.filter((type) => type === 'None'),
      ];
    },
  };

  protected object(node: SchemaNode, fields: Field[], place: Place): string {
    const name = this.claimName(place.name);
    this.nameWithin(node, () => name);
    const isClass = fields.every(({ key }) => key === toIdentifier(key) && !key.startsWith('__'));
    const lines = fields.map(({ key, schema, required }) => {
      const type = this.union(schema, { ...place, name: `${name} ${key}` }).join(' | ');
      const hint = required ? type : `NotRequired[${type}]`;
      const note = noteOn(schema, place.root);
      const field = isClass ? `${key}: ${hint}` : `${toLiteral(key)}: ${hint},`;
      return `\n    ${field}${note && `  # ${note}`}`;
    });
    const body = lines.join('');
    const source = isClass
      ? `class ${name}(TypedDict):${body}`
      : `${name} = TypedDict("${name}", {${body}\n})`;
    this.definitions.set(name, source);
    return name;
  }
}
