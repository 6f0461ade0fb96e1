import { toIdentifier, toLiteral } from './python-syntax.js';
import { type Field, fieldsOf, noteOn, type SchemaNode } from './schema-shape.js';
import { claimTypeName, type Place, SchemaWriter } from './type-writing.js';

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
export class TypeWriter extends SchemaWriter {
  /** The source of each `TypedDict` so far, by its name. */
  readonly classes = new Map<string, string>();
  readonly #taken: Set<string>;

  constructor(takenNames: Iterable<string> = []) {
    super({ anything: 'Any', scalars: SCALARS });
    this.#taken = new Set(takenNames);
  }

  /** The alternatives of a type: `['str', 'None']` is `str | None`. */
  write(schema: unknown, root: SchemaNode, name: string): string[] {
    return this.union(schema, { root, name, depth: 0 });
  }

  protected literal(value: unknown): string {
    return value === null ? 'None' : `Literal[${toLiteral(value)}]`;
  }

  protected tuple(items: string[]): string {
    return `tuple[${items.join(', ')}]`;
  }

  protected list(alternatives: string[]): string {
    return `list[${alternatives.join(' | ')}]`;
  }

  /** `Literal["a"] | Literal["b"]` reads better as `Literal["a", "b"]`. `None` goes last. */
  protected override tidy(types: string[]): string[] {
    const isLiteral = (type: string) => type.startsWith('Literal[');
    const values = types.filter(isLiteral).map((type) => type.slice('Literal['.length, -1));
    return [
      ...(values.length > 0 ? [`Literal[${values.join(', ')}]`] : []),
      ...types.filter((type) => !isLiteral(type) && type !== 'None'),
      ...types.filter((type) => type === 'None'),
    ];
  }

  protected object(node: SchemaNode, place: Place): string {
    const fields = fieldsOf(node, place.root);
    if (fields.length === 0) {
      const values = this.union(node.additionalProperties, {
        ...place,
        name: `${place.name} value`,
      });
      return `dict[str, ${values.join(' | ')}]`;
    }

    const words = typeof node.title === 'string' ? node.title : place.name;
    const name = claimTypeName(words, this.#taken, { reserved: PYTHON_OWN_NAME, suffix: 'Dict' });
    this.nameWithin(node, () => name);
    const hints = fields.map((field) => {
      const inner = { ...place, name: `${name} ${field.key}` };
      const type = this.union(field.schema, inner).join(' | ');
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
