/** How a language writes what is not a list or a record. */
export interface Notation {
  key(key: string): string;
  scalar(value: unknown): string;
}

/** A value as source text, for a model to read. A value inside itself is `...`. */
export function writeLiteral(value: unknown, notation: Notation): string {
  const enclosing = new Set<unknown>();
  const write = (item: unknown): string => {
    if (typeof item !== 'object' || item === null) return notation.scalar(item);
    if (item instanceof Uint8Array) return `<${item.length} bytes>`;
    if (item instanceof Date) return JSON.stringify(item);
    if (enclosing.has(item)) return '...';

    enclosing.add(item);
    const text = Array.isArray(item)
      ? `[${item.map(write).join(', ')}]`
      : `{${Object.entries(item)
          .map(([key, field]) => `${notation.key(key)}: ${write(field)}`)
          .join(', ')}}`;
    enclosing.delete(item);
    return text;
  };
  return write(value);
}
