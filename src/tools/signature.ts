import { isRecord } from '../core/values.js';
import { toDocstring, toIdentifier, toLiteral } from './python-syntax.js';
import type { TypeWriter } from './python-types.js';
import { fieldsOf, noteOn, partsOf, partWithDefault, type SchemaNode } from './schema-shape.js';

/** What the runner needs to turn a Python call into a tool's input. */
export interface Binding {
  name: string;
  description: string;
  parameters: { name: string; key: string; required: boolean; nullable: boolean }[];
  takesAnyKeyword: boolean;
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

interface Described {
  name: string;
  description: string;
  input: SchemaNode;
  output: SchemaNode | undefined;
}

/** Throws if the input is no object, or two of its keys share a Python name. */
export function signatureOf(tool: Described, types: TypeWriter): Signature {
  const { name, description, input, output } = tool;
  const knownTypes = types.classes.size;
  const parameters = parametersOf(tool, types);
  const takesAnyKeyword = isOpen(input, parameters.length);
  const returns = types.write(output, output ?? {}, `${name} result`).join(' | ');
  const newTypes = [...types.classes].slice(knownTypes);

  const list = [...parameters.map(({ text }) => text), ...(takesAnyKeyword ? ['**kwargs'] : [])];
  const notes = parameters
    .filter(({ note }) => note)
    .map((each) => `    ${each.name}: ${each.note}`);
  const returnNote = output && noteOn(output, output);
  const paragraphs = [
    description.trim(),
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
      typeNames: newTypes.map(([typeName]) => typeName),
    },
  };
}

function parametersOf({ name: toolName, input }: Described, types: TypeWriter) {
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
