/** The errors that cells meet, and their tracebacks. */
import { truncate } from '../../../core/text.js';

/** A tool refused its arguments, was denied, or threw. */
export class ToolError extends Error {}
Object.defineProperty(ToolError.prototype, 'name', { value: 'ToolError', writable: true });

/** An error that has a name and no class of its own. */
export function namedError(name: string, message: string): Error {
  return Object.defineProperty(new Error(message), 'name', { value: name, writable: true });
}

/** Stands for `import` and `require`. */
export function refuseModule(name: unknown): never {
  throw namedError(
    'ModuleNotFoundError',
    `cannot import '${String(name)}': there are no modules here. Tools, final_answer, readFile and writeFile are globals`,
  );
}

function refusal(name: string) {
  // Not an arrow, so that `new Function` gets the same error.
  return function refuse(): never {
    throw namedError(
      'PolicyError',
      `the builtin '${name}' is not allowed. All builtins are allowed except: eval, Function`,
    );
  };
}

/** Takes away the ways to run text as code. It is a guard rail; the engine is the boundary. */
export function restrictBuiltins(): void {
  const kinds = [() => {}, async () => {}, function* () {}, async function* () {}];
  for (const prototype of kinds.map(Object.getPrototypeOf)) {
    const value = Object.assign(refusal('Function'), { prototype });
    Object.defineProperty(prototype, 'constructor', { value });
  }
  Object.assign(globalThis, { eval: refusal('eval'), Function: Function.prototype.constructor });
}

const FRAME = /^\s*at (?:(.*) \()?<cell (\d+)>:(\d+)/;
const MAX_LINE_CHARS = 200;
const MAX_CAUSES = 5;

const sources = new Map<number, string>();

/** Keeps a cell's text as it was written, for tracebacks to quote. */
export function rememberCell(number: number, source: string): void {
  sources.set(number, source);
}

/** An error and its causes, with the frames that are in cells and no others. */
export function tracebackOf(error: Error, causesLeft = MAX_CAUSES): string {
  const heading = [error.name, error.message].filter(Boolean).join(': ');
  const frames = String(error.stack ?? '')
    .split('\n')
    .flatMap(describeFrame)
    .filter((frame, index, all) => frame !== all[index - 1]);
  const cause =
    error.cause instanceof Error && causesLeft > 0
      ? [`Caused by ${tracebackOf(error.cause, causesLeft - 1)}`]
      : [];
  return [heading, ...frames, ...cause].join('\n');
}

// Columns are left out, since stripping types and rewriting declarations moves them.
function describeFrame(frame: string): string[] {
  const [, name, cell, line] = FRAME.exec(frame) ?? [];
  if (!cell) return [];

  const place = `<cell ${cell}>:${line}`;
  const where = name && !name.startsWith('<') ? `${name} (${place})` : place;
  const text = sources.get(Number(cell))?.split('\n', Number(line))[Number(line) - 1]?.trim();
  return [`    at ${where}${text ? `\n      ${truncate(text, MAX_LINE_CHARS)}` : ''}`];
}
