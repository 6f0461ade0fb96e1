import type { AgentOptions } from '../../agent/options.js';
import type { Config } from '../../config/config.js';
import { requireKey } from '../../config/mistakes/origins.js';
import { chooseModel } from '../../config/team/choose-model.js';
import { suggest } from '../../core/options.js';
import { UsageError } from '../exit.js';
import { type AgentFlags, agentOptionsOf } from '../flags.js';

/** What is known of the agent that would get a task, without opening its team. */
export interface EntryAgent {
  name: string;
  model: AgentOptions['model'];
  instructions: string | undefined;
}

/** That agent, with the flags over the config. Throws if its model's key is an unset variable. */
export function entryAgentOf(config: Config, flags: AgentFlags): EntryAgent {
  const { agents = {} } = config;
  const [first = 'default', ...others] = Object.keys(agents);
  const names = [first, ...others];
  const name = flags.agent ?? first;
  if (!names.includes(name)) {
    throw new UsageError(`There is no agent "${name}". ${suggest(name, names)}`);
  }

  const own = agents[name];
  const place = { place: ['agents', name], own: own?.model };
  const { model, paths } = chooseModel(config, place, agentOptionsOf(flags).model);
  for (const path of paths) requireKey(config, path);
  return { name, model, instructions: flags.instructions ?? own?.instructions };
}
