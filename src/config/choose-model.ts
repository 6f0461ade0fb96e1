/** Which agent of a config gets the task, and which model it or the toolsmith uses. */
import type { AgentOptions } from '../agent/options.js';
import { CodewrightError } from '../core/errors.js';
import { suggest } from '../core/options.js';
import { PROVIDER_NAMES } from '../models/providers.js';
import type { Config, ModelConfig } from './config.js';
import { type Path, requireKey } from './mistakes.js';

const PREFIXES = [...PROVIDER_NAMES, 'local'];

/** The name of the agent that gets the task: the one given, or else the first. */
export function entryNameOf({ agents = {} }: Config, given: string | undefined): string {
  const [first = 'default', ...others] = Object.keys(agents);
  if (given === undefined || given === first || others.includes(given)) return given ?? first;
  const advice = suggest(given, [first, ...others]);
  throw new CodewrightError('invalid-option', `There is no agent "${given}". ${advice}`);
}

/** The model of the agent that gets the task. Throws if its key is an unset variable. */
export function entryModelOf(
  config: Config,
  given: { agent?: string; model?: AgentOptions['model'] },
): AgentOptions['model'] {
  const name = entryNameOf(config, given.agent);
  const owner = { place: ['agents', name], own: config.agents?.[name]?.model };
  return chooseModel(config, owner, given.model).model;
}

/**
 * The model of the agent or toolsmith at `place`, with any name looked up, and where it was set.
 * If it `isCalled`, a key that is an unset variable is an error.
 */
export function chooseModel(
  config: Config,
  { place, own, isCalled = true }: { place: Path; own?: ModelConfig; isCalled?: boolean },
  given: AgentOptions['model'],
): { model: AgentOptions['model']; paths: Path[] } {
  function setAt(path: Path, model: AgentOptions['model']) {
    if (isCalled) requireKey(config, path);
    return { model, paths: [path] };
  }

  const models = new Map(Object.entries(config.models ?? {}));
  const model = given ?? own ?? config.model;
  if (typeof model === 'string' && models.has(model))
    return setAt(['models', model], models.get(model));

  const advice = typeof model === 'string' && adviceOnModel(model, [...models.keys()]);
  if (advice && models.size > 0) {
    throw new CodewrightError('invalid-option', `There is no model "${model}". ${advice}`);
  }
  if (given !== undefined || model === undefined) return { model, paths: [] };
  return setAt(own ? [...place, 'model'] : ['model'], model);
}

/** What to write in place of a model string, if it names no provider. */
export function adviceOnModel(model: string, names: readonly string[]): string | undefined {
  const [prefix = '', rest] = model.split('/');
  if (model === 'local' || (PREFIXES.includes(prefix) && rest !== undefined)) return undefined;
  if (rest !== undefined) return `Its provider is not known. ${suggest(prefix, PREFIXES)}`;

  const form = 'A provider goes before its model, as in openai/gpt-6-luna.';
  return names.length > 0 ? `${suggest(model, names)} ${form}` : form;
}
