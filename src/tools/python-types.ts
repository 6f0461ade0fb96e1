import { isRecord } from '../core/values.js';
import { toIdentifier, toLiteral } from './python-syntax.js';
import { type Field, fieldsOf, listOf, noteOn, type SchemaNode } from './schema-shape.js';
import {
  borrowedType,
  claimTypeName,
  kindsOf,
  MAX_DEPTH,
  MAX_TYPE_CHARS,
  type Place,
} from './type-writing.js';

const SCALARS = new Map([
  ['string', 'str'],
  ['integer', 'int'],
  ['number', 'float'],
  ['boolean', 'bool'],
  ['null', 'None'],
]);
const PYTHON_OWN_NAME =
  /^(Any|Literal|NotRequired|TypedDict|Ellipsis|NotImplemented|Stop\w*Iteration|KeyboardInterrupt)$|(Error|Exception|ExceptionGroup|Exit|Warning)$/;

/** Writes JSON Schemas as Python type hints, with a `TypedDict` for each object. */
export class TypeWriter {
  /** The source of each `TypedDict` so far, by its name. */
  readonly classes = new Map<string, string>();
  readonly #taken: Set<string>;
  readonly #written = new Map<SchemaNode, string[]>();

  constructor(takenNames: Iterable<string> = []) {
    this.#taken = new Set(takenNames);
  }

  /** The alternatives of a type: `['str', 'None']` is `str | None`. */
  write(schema: unknown, root: SchemaNode, name: string): string[] {
    return this.#union(schema, { root, name, depth: 0 });
  }

  #union(node: unknown, place: Place): string[] {
    if (!isRecord(node) || place.depth > MAX_DEPTH) return ['Any'];
    const known = this.#written.get(node);
    if (known) return known;

    // Stands in while the node is written, for a recursive type that has no name.
    this.#written.set(node, ['Any']);
    const found = mergeLiterals(this.#alternatives(node, { ...place, depth: place.depth + 1 }));
    const isLoose = found.length === 0 || found.includes('Any');
    const union = isLoose || found.join().length > MAX_TYPE_CHARS ? ['Any'] : found;
    this.#written.set(node, union);
    return union;
  }

  #alternatives(node: SchemaNode, place: Place): string[] {
    const choices = 'const' in node ? [node.const] : listOf(node.enum);
    if (choices.length > 0) {
      return choices.map((value) => (value === null ? 'None' : `Literal[${toLiteral(value)}]`));
    }

    const borrowed = borrowedType(node, place, {
      anything: 'Any',
      write: (inner, at) => this.#union(inner, at),
    });
    if (borrowed) return borrowed;

    return kindsOf(node).map((type) => {
      if (type === 'object') return this.#object(node, place);
      if (type === 'array') return this.#array(node, place);
      return SCALARS.get(String(type)) ?? 'Any';
    });
  }

  #array(node: SchemaNode, place: Place): string {
    const write = (item: unknown) =>
      this.#union(item, { ...place, name: `${place.name} item` }).join(' | ');
    const fixed = listOf(node.prefixItems ?? node.items);
    return fixed.length > 0
      ? `tuple[${fixed.map(write).join(', ')}]`
      : `list[${write(node.items)}]`;
  }

  #object(node: SchemaNode, place: Place): string {
    const fields = fieldsOf(node, place.root);
    if (fields.length === 0) {
      const values = this.#union(node.additionalProperties, {
        ...place,
        name: `${place.name} value`,
      });
      return `dict[str, ${values.join(' | ')}]`;
    }

    const words = typeof node.title === 'string' ? node.title : place.name;
    const name = claimTypeName(words, this.#taken, { reserved: PYTHON_OWN_NAME, suffix: 'Dict' });
    this.#written.set(node, [name]);
    const hints = fields.map((field) => {
      const inner = { ...place, name: `${name} ${field.key}` };
      const type = this.#union(field.schema, inner).join(' | ');
      const note = noteOn(field.schema, place.root);
      return { ...field, hint: field.required ? type : `NotRequired[${type}]`, note };
    });
    this.classes.set(name, typedDict(name, hints));
    return name;
  }
}

function typedDict(name: string, fields: (Field & { hint: string; note: string })[]): string {
  const line = (text: string, note: string) => `    ${text}${note && `  # ${note}`}`;
  if (fields.every(({ key }) => key === toIdentifier(key) && !key.startsWith('__'))) {
    const lines = fields.map(({ key, hint, note }) => line(`${key}: ${hint}`, note));
    return [`class ${name}(TypedDict):`, ...lines].join('\n');
  }
  const lines = fields.map(({ key, hint, note }) => line(`${toLiteral(key)}: ${hint},`, note));
  return [`${name} = TypedDict("${name}", {`, ...lines, '})'].join('\n');
}

/** `Literal["a"] | Literal["b"]` reads better as `Literal["a", "b"]`. `None` goes last. */
function mergeLiterals(types: string[]): string[] {
  const distinct = [...new Set(types)];
  const isLiteral = (type: string) => type.startsWith('Literal[');
  const values = distinct.filter(isLiteral).map((type) => type.slice('Literal['.length, -1));
  return [
    ...(values.length > 0 ? [`Literal[${values.join(', ')}]`] : []),
    ...distinct.filter((type) => !isLiteral(type) && type !== 'None'),
    ...distinct.filter((type) => type === 'None'),
  ];
}
