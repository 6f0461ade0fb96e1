import type * as z from 'zod';
import { suggest } from '../../core/options.js';
import { formsAt } from '../file/json-schema.js';
import { configSchema } from '../file/schema.js';
import { type Mistake, type Path, quoteName } from './mistakes.js';

type Issue = z.core.$ZodIssue;

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  integer: 'a whole number',
  boolean: 'true or false',
  array: 'a list, such as [a, b]',
  object: 'keys with values',
};

/** Whether data has the shape of a config. If not, why is added to `mistakes`, quoting no value. */
export function hasConfigShape(
  data: unknown,
  mistakes: Mistake[],
): data is z.input<typeof configSchema> {
  const { error } = configSchema.safeParse(data, { reportInput: true });
  mistakes.push(...(error?.issues ?? []).flatMap((issue) => explain(issue, [])));
  return !error;
}

function explain(issue: Issue, parent: Path): Mistake[] {
  const path = [...parent, ...issue.path.filter((key) => typeof key !== 'symbol')];
  switch (issue.code) {
    case 'unrecognized_keys':
      return issue.keys.map((key) => ({
        path: [...path, key],
        message: `unknown key ${quoteName(key)}. ${adviceOnKey(key, path)}`,
        inKey: true,
      }));
    case 'invalid_key':
      return issue.issues.map(({ message }) => ({ path, message: `${message}.`, inKey: true }));
    case 'invalid_value': {
      const advice = suggest(String(issue.input), issue.values.map(String));
      return [{ path, message: `not a valid choice. ${advice}` }];
    }
    case 'invalid_union': {
      const meant = issue.errors.find((issues) => !issues.some(isOfAnotherType));
      return meant?.flatMap((each) => explain(each, path)) ?? [wrongType(issue.input, path)];
    }
    case 'invalid_type':
      return [wrongType(issue.input, path)];
    default:
      return [{ path, message: `${issue.message}.` }];
  }
}

const isOfAnotherType = ({ code, path }: Issue) => code === 'invalid_type' && path.length === 0;

function keysAt(path: Path): string[] {
  return formsAt(path).flatMap(({ properties = {} }) => Object.keys(properties));
}

function adviceOnKey(key: string, path: Path): string {
  if (/:\S/.test(key)) return 'Put a space after the colon.';

  const keys = keysAt(path);
  const home = keys.find((each) => keysAt([...path, each]).includes(key));
  if (path.length === 0 && keysAt(['agents', 'any']).includes(key)) {
    return 'It belongs to an agent, under "agents".';
  }
  return home ? `It belongs under "${home}".` : suggest(key, keys);
}

function wrongType(given: unknown, path: Path): Mistake {
  const types = formsAt(path).map(({ type }) => String(type));
  const expected = `expected ${types.map((type) => TYPE_NAMES[type]).join(', or ')}.`;

  if (given === undefined) return { path, message: `this is missing; ${expected}` };
  if (given === null) {
    const empty = types.includes('object') ? ' Write {} for none.' : '';
    return { path, message: `this has no value; ${expected}${empty}` };
  }
  const needsQuotes = types.includes('string') && typeof given !== 'object';
  return { path, message: needsQuotes ? `${expected} Put it in quotes.` : expected };
}
