import { distance } from 'fastest-levenshtein';

const fold = (name: string) =>
  name
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[\s_-]/g, '');

/** A sentence that gives the name nearest to `given`, or all of them if none is near. */
export function suggest(given: string, names: readonly string[]): string {
  if (names.length === 0) return 'There are none.';

  const typed = fold(given);
  const [nearest] = names
    .map((name) => ({ name, edits: editsBetween(typed, fold(name)) }))
    .filter(({ edits }) => edits <= Math.max(2, typed.length / 3))
    .sort((one, other) => one.edits - other.edits);
  return nearest ? `Did you mean "${nearest.name}"?` : `Use one of ${names.join(', ')}.`;
}

/** A part of a name is near it too, as `timeout` is to `timeoutMs`. */
function editsBetween(typed: string, name: string): number {
  const edits = distance(typed, name);
  return typed.length > 2 && name.includes(typed) ? Math.min(edits, 2) : edits;
}
