/** What the writers of Python's and TypeScript's types share. */
import { toIdentifier } from './python-syntax.js';
import type { SchemaNode } from './schema-shape.js';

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
