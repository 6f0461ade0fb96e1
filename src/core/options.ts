import * as z from 'zod';
import { CodewrightError } from './errors.js';

/** A time limit. `Infinity` means none. */
export const milliseconds = z.custom<number>(
  (value) => typeof value === 'number' && value > 0,
  'expected a number of milliseconds above 0',
);

/** The id of a run or a conversation. */
export const identifier = z
  .string()
  .regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u, 'expected 1 to 200 characters, with no control character');

/** A function that a user passes. */
export const callback = z.custom((value) => typeof value === 'function', 'expected a function');

/** An options object whose error for an unknown key lists the known ones. */
export function optionsObject<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `unknown option "${issue.keys[0]}"; the options are ${Object.keys(shape).join(', ')}`
        : undefined,
  });
}

/** Checks what a user passed to `caller`, and fills in the defaults. */
export function parseOptions<Parsed>(
  schema: z.ZodType<Parsed>,
  given: unknown,
  caller: string,
): Parsed {
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;

  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  );
  throw new CodewrightError('invalid-option', `${caller}: ${problems.join('. ')}.`);
}
