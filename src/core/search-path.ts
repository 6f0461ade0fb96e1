import { delimiter, isAbsolute, join } from 'node:path';

/**
 * Where PATH says a program may be, in order. Relative entries are left out, so that the current
 * folder never supplies it.
 */
export function placesOnPath(name: string): string[] {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(isAbsolute);
  return folders.map((folder) => join(folder, name));
}
