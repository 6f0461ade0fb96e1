/** The walk over a JSON Schema that Python's and TypeScript's types are both written by. */
import { isRecord } from '../core/values.js';
import {
  branchesOf,
  choicesOf,
  type Field,
  fieldsOf,
  listOf,
  resolveReference,
  type SchemaNode,
} from './schema-shape.js';
import { toIdentifier } from './syntax.js';

/** Past this depth a type is shown as anything at all. */
const MAX_DEPTH = 32;
/** And past this length. A few `$ref`s can describe a type of exponential size. */
const MAX_TYPE_CHARS = 8000;

/** Where in a schema a writer is. */
export interface Place {
  root: SchemaNode;
  /** What to call an object found here, if it has no name of its own. */
  name: string;
  depth: number;
  /** What the last `$ref` on the way here pointed to. */
  referenced?: SchemaNode;
}

/** How a language writes the types that are no objects, and names those that are. */
export interface Vocabulary {
  anything: string;
  /** By JSON Schema's names. */
  scalars: Record<string, string>;
  /** A new type whose name would match this gets `suffix` added. */
  reserved: RegExp;
  suffix: string;
  literal(value: unknown): string;
  dictionary(values: string): string;
  tuple(items: string): string;
  list(alternatives: string[]): string;
  /** Puts distinct alternatives in the form that reads best. */
  tidy?(alternatives: string[]): string[];
}

/** Writes schemas as types, each node once. A type is the list of its alternatives. */
export abstract class TypeWriter {
  /** The source of each type that has been given a name, by that name. */
  readonly definitions = new Map<string, string>();
  readonly #takenNames: Set<string>;
  readonly #written = new Map<SchemaNode, () => string[]>();

  constructor(takenNames: Iterable<string> = []) {
    this.#takenNames = new Set(takenNames);
  }

  /** `name` holds the words to make a name of, should the type need one. */
  write(schema: unknown, root: SchemaNode, name: string): string[] {
    return this.union(schema, { root, name, depth: 0 });
  }

  protected abstract readonly vocabulary: Vocabulary;
  protected abstract object(node: SchemaNode, fields: Field[], place: Place): string;

  /** Makes words into a name that no other type has. */
  protected claimName(words: string): string {
    const { reserved, suffix } = this.vocabulary;
    const joined = words.replace(/(?:^|[^\p{L}\p{N}]+)(.?)/gu, (_, first) => first.toUpperCase());
    const identifier = toIdentifier(joined || 'Item');
    const base = reserved.test(identifier) ? identifier + suffix : identifier;

    let name = base;
    for (let count = 2; this.#takenNames.has(name); count += 1) name = `${base}${count}`;
    this.#takenNames.add(name);
    return name;
  }

  /** Says what to call a node that is met inside itself. `name` is called only then. */
  protected nameWithin(node: SchemaNode, name: () => string): void {
    this.#written.set(node, () => [name()]);
  }

  protected union(node: unknown, place: Place): string[] {
    const { anything, tidy } = this.vocabulary;
    if (!isRecord(node) || place.depth > MAX_DEPTH) return [anything];
    const known = this.#written.get(node);
    if (known) return known();

    // Stands in while the node is written, for a recursive type that has no name.
    this.nameWithin(node, () => anything);
    const all = [...new Set(this.#alternatives(node, { ...place, depth: place.depth + 1 }))];
    const found = tidy?.(all) ?? all;
    const isLoose = found.length === 0 || found.includes(anything);
    const union = isLoose || found.join().length > MAX_TYPE_CHARS ? [anything] : found;
    this.#written.set(node, () => union);
    return union;
  }

  #alternatives(node: SchemaNode, place: Place): string[] {
    const choices = choicesOf(node);
    if (choices.length > 0) return choices.map(this.vocabulary.literal);

    const indirect = this.#indirect(node, place);
    if (indirect) return indirect;

    const { scalars, anything } = this.vocabulary;
    const implied = node.properties || node.allOf ? 'object' : node.items ? 'array' : [];
    const types = [node.type ?? implied].flat().map(String);
    return types.map((type) => {
      if (type === 'object') return this.#object(node, place);
      if (type === 'array') return this.#array(node, place);
      return (Object.hasOwn(scalars, type) && scalars[type]) || anything;
    });
  }

  /** The alternatives of a node that only points to others, by `$ref`, a union or `allOf`. */
  #indirect(node: SchemaNode, place: Place): string[] | undefined {
    if (isRecord(node.properties)) return undefined;
    if (typeof node.$ref === 'string') {
      const name = node.$ref.split('/').slice(1).at(-1) ?? place.name;
      const target = resolveReference(node.$ref, place.root);
      return this.union(target, { ...place, name, referenced: target });
    }

    const branches = branchesOf(node).flatMap((branch) => this.union(branch, place));
    if (branches.length > 0 && !branches.includes(this.vocabulary.anything)) return branches;

    const parts = listOf(node.allOf);
    const isFirstPart =
      parts.length === 1 || (parts.length > 0 && fieldsOf(node, place.root).length === 0);
    return isFirstPart ? this.union(parts[0], place) : undefined;
  }

  #object(node: SchemaNode, place: Place): string {
    const fields = fieldsOf(node, place.root);
    const name = typeof node.title === 'string' ? node.title : place.name;
    if (fields.length > 0) return this.object(node, fields, { ...place, name });

    const values = this.union(node.additionalProperties, { ...place, name: `${place.name} value` });
    return this.vocabulary.dictionary(values.join(' | '));
  }

  #array(node: SchemaNode, place: Place): string {
    const write = (item: unknown) => this.union(item, { ...place, name: `${place.name} item` });
    const fixed = listOf(node.prefixItems ?? node.items);
    if (fixed.length === 0) return this.vocabulary.list(write(node.items));
    return this.vocabulary.tuple(fixed.map((item) => write(item).join(' | ')).join(', '));
  }
}
