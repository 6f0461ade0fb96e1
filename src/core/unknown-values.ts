/** Reading from a value of a user's or a library's, of which no type is known. */

/** A property of an object or a function, its own or inherited. Any other value has none. */
export function fieldOf(value: unknown, key: string): unknown {
  const hasFields = typeof value === 'function' || (typeof value === 'object' && value !== null);
  return hasFields ? Reflect.get(value, key) : undefined;
}

/** Calls a method with no arguments, if the value has it. */
export async function callIfThere(value: unknown, name: string): Promise<unknown> {
  const method = fieldOf(value, name);
  return typeof method === 'function' ? method.call(value) : undefined;
}

/** The value that `text` holds, or `undefined` if it is not JSON. */
export function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
