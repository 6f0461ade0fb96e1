/** Finds what is wrong with a config's shape, and with the names that it refers to. */
import * as z from 'zod';
import { suggest } from '../core/options.js';
import { fieldOf } from '../core/unknown-values.js';
import { isRecord } from '../core/values.js';
import { adviceOnModel } from './choose-model.js';
import { type Config, configSchema } from './config.js';
import { type Mistake, type Path, quoteName } from './mistakes.js';

type Issue = z.core.$ZodIssue;
type JsonSchema = z.core.JSONSchema.JSONSchema;

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  integer: 'a whole number',
  boolean: 'true or false',
  array: 'a list, such as [a, b]',
  object: 'keys with values',
};

/** Whether data has the shape of a config. If not, why is added to `mistakes`, quoting no value. */
export function hasConfigShape(data: unknown, mistakes: Mistake[]): data is Config {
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

/** `custom` is how a form that only code can give refuses a value. */
const isOfAnotherType = ({ code, path }: Issue) =>
  (code === 'invalid_type' || code === 'custom') && path.length === 0;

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

/** The schema of a value that a file can hold, as data. */
export function jsonSchemaOf(schema: z.ZodType): JsonSchema {
  const whole = z.toJSONSchema(schema, { io: 'input', target: 'draft-7', unrepresentable: 'any' });
  // A form with no type is one that only code can give, such as a Backend.
  return JSON.parse(JSON.stringify(whole), (key, value: unknown) =>
    key === 'anyOf' && Array.isArray(value) ? value.filter(({ type }) => type) : value,
  );
}

let wholeSchema: JsonSchema | undefined;

/** The forms that a value at `path` may take. */
export function formsAt(path: Path): JsonSchema[] {
  wholeSchema ??= jsonSchemaOf(configSchema);
  let forms = [wholeSchema];
  for (const key of path) {
    forms = forms
      .map(({ items, properties, additionalProperties }) =>
        typeof key === 'number' ? items : (properties?.[key] ?? additionalProperties),
      )
      .filter((schema): schema is JsonSchema => isRecord(schema))
      .flatMap((schema) => schema.anyOf ?? [schema]);
  }
  return forms;
}

/**
 * Names that refer to no model, agent or server, and cycles of calls. The data may be of any shape,
 * so that these are reported beside other mistakes. `templateAt` gives what to show in place of a
 * name that came from a variable.
 */
export function referenceMistakes(
  data: unknown,
  templateAt: (path: Path) => string | undefined = () => undefined,
): Mistake[] {
  const valueAt = (path: Path) => path.reduce((value, key) => fieldOf(value, String(key)), data);
  const namesIn = (key: string) => {
    const value = valueAt([key]);
    return isRecord(value) ? Object.keys(value) : [];
  };
  const itemsOf = (agent: string, key: string): Path[] => {
    const list = valueAt(['agents', agent, key]);
    return Array.isArray(list) ? list.map((_, index) => ['agents', agent, key, index]) : [];
  };
  const [models, agents, servers] = [namesIn('models'), namesIn('agents'), namesIn('mcpServers')];
  const mistakes: Mistake[] = [];

  /** Notes a name that is not among `names`, unless `adviceOn` has nothing to say against it. */
  function check(what: string, path: Path, names: string[], adviceOn: typeof adviceOnModel) {
    const name = valueAt(path);
    if (typeof name !== 'string' || name === '' || names.includes(name)) return;
    const advice = adviceOn(name, names);
    const shown = quoteName(templateAt(path) ?? name);
    if (advice) mistakes.push({ path, message: `unknown ${what} ${shown}. ${advice}` });
  }

  const visited = new Set<string>();
  function checkCycles(agent: string, callers: string[]): void {
    if (visited.has(agent)) return;
    visited.add(agent);
    const chain = [...callers, agent];
    for (const path of itemsOf(agent, 'calls')) {
      const name = valueAt(path);
      if (typeof name !== 'string') continue;
      if (chain.includes(name)) {
        const cycle = [...chain.slice(chain.indexOf(name)), name].join(' → ');
        mistakes.push({ path, message: `calls form a cycle (${cycle}). Only handoffs may.` });
      } else checkCycles(name, chain);
    }
  }

  for (const name of models) check('model', ['models', name], [], adviceOnModel);
  for (const owner of [[], ['toolsmith'], ...agents.map((agent) => ['agents', agent])]) {
    check('model', [...owner, 'model'], models, adviceOnModel);
  }
  const targets = [...agents, 'toolsmith'];
  for (const agent of agents) {
    checkCycles(agent, []);
    for (const path of itemsOf(agent, 'mcpServers')) check('MCP server', path, servers, suggest);
    for (const path of itemsOf(agent, 'handoffs')) check('agent', path, targets, suggest);
    for (const path of itemsOf(agent, 'calls')) check('agent', path, agents, suggest);
  }
  return mistakes;
}
