/**
 * Checking what users pass. An option is declared once, as a property of a zod schema: its doc
 * comment is its description, `.default()` its default, and `z.input` its public type. The
 * reference, the help of its flag and codewright.schema.json follow by `npm run reference`.
 */

import { distance } from 'fastest-levenshtein';
import * as z from 'zod';
import { CodewrightError, type ErrorCode } from './errors.js';

/** A time limit. `Infinity` means none. */
export const milliseconds = z
  .custom<number>(
    (value) => typeof value === 'number' && value > 0,
    'expected a number of milliseconds above 0',
  )
  .meta({ type: 'number', exclusiveMinimum: 0 });

/** The id of a run or a conversation. */
export const identifier = z
  .string()
  .regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u, 'expected 1 to 200 characters, with no control character');

/** A function that a user passes, of the type that is named. */
export function callbackOf<Callback>(): z.ZodCustom<Callback, Callback> {
  return z.custom<Callback>((value) => typeof value === 'function', 'expected a function');
}

/** A function whose type is declared elsewhere. */
export const callback = callbackOf<unknown>();

/** A list, which a user may pass as a `readonly` array. */
export function listOf<Item extends z.ZodType>(item: Item): z.ZodReadonly<z.ZodArray<Item>> {
  return z.array(item).readonly();
}

/** A value of the named type, which `schema` checks but does not copy, so that its methods work. */
export function checkedAs<Type>(schema: z.ZodType): z.ZodCustom<Type, Type> {
  return z.custom<Type>().superRefine((value, context) => {
    for (const { path, message } of schema.safeParse(value).error?.issues ?? []) {
      context.addIssue({ code: 'custom', path, message });
    }
  });
}

/** An options object whose error for an unknown key lists the known ones. */
export function optionsObject<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error(issue) {
      if (issue.code !== 'unrecognized_keys') return undefined;
      // A schema that was picked or extended from this one has other keys.
      const known = Object.keys(issue.inst instanceof z.ZodObject ? issue.inst.shape : shape);
      return `unknown option "${issue.keys[0]}"; the options are ${known.join(', ')}`;
    },
  });
}

/** Checks what a user passed to `caller`, and fills in the defaults. */
export function parseOptions<Parsed>(
  schema: z.ZodType<Parsed>,
  given: unknown,
  caller: string,
  code: ErrorCode = 'invalid-option',
): Parsed {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;

  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  );
  throw new CodewrightError(code, `${caller}: ${problems.join('. ')}.`);
}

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
