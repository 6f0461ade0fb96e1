import { writeLiteral } from './literal.js';
import { toIdentifier } from './python-syntax.js';

/** Reserved words, and the globals that the engine's own code cannot do without. */
const TAKEN = new Set(
  `arguments await break case catch class const continue debugger default delete do else enum eval
   export extends false finally for function if implements import in instanceof interface let new
   null package private protected public return static super switch this throw true try typeof var
   void while with yield undefined NaN Infinity globalThis console Array ArrayBuffer BigInt Boolean
   Date Error Function JSON Map Math Number Object Promise Reflect RegExp Set String Symbol
   TextDecoder TextEncoder TypeError Uint8Array`.split(/\s+/),
);

/** The name that Python uses, unless JavaScript has taken it: `delete` gives `delete_`. */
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

/** Whether JavaScript reserves the word, or cannot do without a global of that name. */
export function isReserved(word: string): boolean {
  return TAKEN.has(word);
}
