/** Names, values and doc comments, as Python and JavaScript write them. */

const KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally
   for from global if import in is lambda nonlocal not or pass raise return try while with yield
   __debug__`.split(/\s+/),
);

/** Whether Python reserves the word. */
export function isKeyword(word: string): boolean {
  return KEYWORDS.has(word);
}

/** `get-user` gives `get_user`, `from` gives `from_`, and `2fa` gives `_2fa`. */
export function toIdentifier(name: string): string {
  // Python reads identifiers in this normal form. Node may know newer letters than Python does,
  // and those lie past U+FFFF.
  const word = name.normalize('NFKC').replace(/\P{XID_Continue}|[\u{10000}-\u{10ffff}]/gu, '_');
  if (isKeyword(word)) return `${word}_`;
  return /^[\p{XID_Start}_]/u.test(word) ? word : `_${word}`;
}

/** The built-in functions that ordinary code counts on. Not `input`, `help` and the like. */
const BUILTINS = new Set(
  `abs aiter all anext any ascii bin bool bytearray bytes callable chr classmethod compile complex
   delattr dict dir divmod enumerate eval exec filter float format frozenset getattr globals hasattr
   hash hex id int isinstance issubclass iter len list locals map max memoryview min next object oct
   open ord pow print property range repr reversed round set setattr slice sorted staticmethod str
   sum super tuple type vars zip Exception`.split(/\s+/),
);

/** The name by which Python calls a host's tool. It hides no builtin: `list` gives `list_`. */
export function toPythonName(name: string): string {
  const identifier = toIdentifier(name);
  return BUILTINS.has(identifier) ? `${identifier}_` : identifier;
}

/** A value as Python would write it. A value inside itself is `...`. */
export function toLiteral(value: unknown): string {
  return writeLiteral(value, { key: pythonScalar, scalar: pythonScalar });
}

function pythonScalar(value: unknown): string {
  if (value === null || value === undefined) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  return typeof value === 'string' ? JSON.stringify(value) : String(value);
}

/** An indented docstring that no text can close early. */
export function toDocstring(text: string): string {
  const escaped = text
    .replaceAll('\\', '\\\\')
    .replace(/"(?=""|$)/g, '\\"')
    .replaceAll('\0', '');
  const lines = escaped.split(/\r\n?|\n/);
  if (lines.length === 1) return `    """${escaped}"""`;

  const body = lines.map((line, index) => (line && index > 0 ? `    ${line}` : line)).join('\n');
  return `    """${body}\n    """`;
}

/** Reserved words, and the globals that the engine's own code cannot do without. */
const RESERVED = new Set(
  `arguments await break case catch class const continue debugger default delete do else enum eval
   export extends false finally for function if implements import in instanceof interface let new
   null package private protected public return static super switch this throw true try typeof var
   void while with yield undefined NaN Infinity globalThis console Array ArrayBuffer BigInt Boolean
   Date Error Function JSON Map Math Number Object Promise Reflect RegExp Set String Symbol
   TextDecoder TextEncoder TypeError Uint8Array`.split(/\s+/),
);

/** Whether JavaScript reserves the word, or cannot do without a global of that name. */
export function isReserved(word: string): boolean {
  return RESERVED.has(word);
}

/** The name by which JavaScript calls a tool: `get-user` gives `get_user`, and `delete` `delete_`. */
export function toScriptName(name: string): string {
  const identifier = toIdentifier(name);
  return isReserved(identifier) ? `${identifier}_` : identifier;
}

/** A property's key, quoted if it has to be. */
export function toScriptKey(key: string): string {
  return /^[a-z_$][\w$]*$/i.test(key) ? key : JSON.stringify(key);
}

/** A value as JavaScript would write it. A value inside itself is `...`. */
export function toScriptLiteral(value: unknown): string {
  return writeLiteral(value, {
    key: toScriptKey,
    scalar(item) {
      if (typeof item === 'bigint') return `${item}n`;
      return typeof item === 'string' ? JSON.stringify(item) : String(item);
    },
  });
}

/** A JSDoc comment that no text can close early. */
export function toJsDoc(text: string): string {
  const lines = text
    .replaceAll('\0', '')
    .replaceAll('*/', '*\\/')
    .split(/\r\n?|[\n\u2028\u2029]/);
  if (lines.length === 1) return `/** ${lines[0]} */`;
  return ['/**', ...lines.map((line) => ` * ${line}`.trimEnd()), ' */'].join('\n');
}

/** How a language writes what is not a list or a record. */
interface Notation {
  key(key: string): string;
  scalar(value: unknown): string;
}

function writeLiteral(value: unknown, notation: Notation): string {
  const enclosing = new Set<unknown>();
  const write = (item: unknown): string => {
    if (typeof item !== 'object' || item === null) return notation.scalar(item);
    if (item instanceof Uint8Array) return `<${item.length} bytes>`;
    if (typeof File === 'function' && item instanceof File) return notation.scalar(item.name);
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
