/** What the writers of Python's and TypeScript's types share. */
import { isRecord } from '../core/values.js';
import { toIdentifier } from './python-syntax.js';
import { branchesOf, fieldsOf, listOf, resolveReference, type SchemaNode } from './schema-shape.js';

/** Past this depth a type is shown as anything at all. */
export const MAX_DEPTH = 32;
/** And past this length. A few `$ref`s can describe a type of exponential size. */
export const MAX_TYPE_CHARS = 8000;

/** Where in a schema a writer is. */
export interface Place {
  root: SchemaNode;
  /** What to call an object found here, if it has no name of its own. */
  name: string;
  depth: number;
}

/** The alternatives of a node that only points to others, by `$ref`, a union or `allOf`. */
export function borrowedType(
  node: SchemaNode,
  place: Place,
  { anything, write }: { anything: string; write(node: unknown, place: Place): string[] },
): string[] | undefined {
  if (isRecord(node.properties)) return undefined;
  if (typeof node.$ref === 'string') {
    const name = node.$ref.split('/').slice(1).at(-1) ?? place.name;
    return write(resolveReference(node.$ref, place.root), { ...place, name });
  }

  const branches = branchesOf(node).flatMap((branch) => write(branch, place));
  if (branches.length > 0 && !branches.includes(anything)) return branches;

  const parts = listOf(node.allOf);
  const isFirstPart =
    parts.length === 1 || (parts.length > 0 && fieldsOf(node, place.root).length === 0);
  return isFirstPart ? write(parts[0], place) : undefined;
}

/** What a node's `type` lists, or else what its other keywords imply. */
export function kindsOf(node: SchemaNode): unknown[] {
  const implied = node.properties || node.allOf ? 'object' : node.items ? 'array' : [];
  return [node.type ?? implied].flat();
}

/** Makes a type's name from words, and adds it to `taken`. A `reserved` one gets the `suffix`. */
export function claimTypeName(
  words: string,
  taken: Set<string>,
  { reserved, suffix }: { reserved: RegExp; suffix: string },
): string {
  const joined = words.replace(/(?:^|[^\p{L}\p{N}]+)(.?)/gu, (_, first) => first.toUpperCase());
  const identifier = toIdentifier(joined || 'Item');
  const base = reserved.test(identifier) ? identifier + suffix : identifier;

  let name = base;
  for (let count = 2; taken.has(name); count += 1) name = `${base}${count}`;
  taken.add(name);
  return name;
}
