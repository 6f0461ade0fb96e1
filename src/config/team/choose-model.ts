import type { AgentOptions } from '../../agent/options.js';
import type { Config, ModelConfig } from '../config.js';
import { invalidConfig, type Path } from '../mistakes/mistakes.js';
import { adviceOnModel } from '../mistakes/reference-mistakes.js';

/**
 * The model of the agent or toolsmith at `place`, with any name looked up, and where it was set.
 */
export function chooseModel(
  config: Config,
  { place, own }: { place: Path; own: ModelConfig | undefined },
  given: AgentOptions['model'],
): { model: AgentOptions['model']; paths: Path[] } {
  const models = new Map(Object.entries(config.models ?? {}));
  const model = given ?? own ?? config.model;
  if (typeof model === 'string' && models.has(model)) {
    return { model: models.get(model), paths: [['models', model]] };
  }

  const advice = typeof model === 'string' && adviceOnModel(model, [...models.keys()]);
  if (advice && models.size > 0) throw invalidConfig(`There is no model "${model}". ${advice}`);
  if (given !== undefined || model === undefined) return { model, paths: [] };
  return { model, paths: [own ? [...place, 'model'] : ['model']] };
}
