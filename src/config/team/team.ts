import type { Agent } from '../../agent/agent.js';
import type { AgentOptions } from '../../agent/options.js';
import type { Config } from '../config.js';

/** The agents of a config, ready to run. */
export interface Team {
  /** The one that gets the task. */
  readonly agent: Agent;
  /** It and all that it can reach, by name. A config without `agents` has one, `default`. */
  readonly agents: ReadonlyMap<string, Agent>;
  /** Closes the agents, their sandboxes and their MCP servers. Closing twice is fine. */
  close(): Promise<void>;
}

type ForAllAgents = 'model' | 'sandbox' | 'store' | 'onApproval' | 'onProgress';
type ForEntryAgent = 'tools' | 'instructions' | 'language' | 'maxSteps' | 'images';

/**
 * What wins over a config; `undefined` means not given. `model`, `sandbox`, `store`, `onApproval`
 * and `onProgress` go to every agent, and the rest to the one that gets the task. `model` may be a
 * name from `models`, a sandbox's options are merged, and `tools` are added. The toolsmith
 * gets those `tools` too, for the tools that it makes to call.
 */
export interface TeamOverrides extends Pick<AgentOptions, ForAllAgents | ForEntryAgent> {
  /** The name of the agent that gets the task. Default: the first. */
  agent?: string;
  /**
   * A registry's folder, which the agent that gets the task then has, or `false` for none at all.
   */
  registry?: string | false;
}

/**
 * Opens the agents of a config, or of the file at a path. Its tool modules and MCP servers run on
 * the host.
 */
export async function openTeam(
  config: Config | string,
  overrides: TeamOverrides = {},
): Promise<Team> {
  const { buildTeam } = await import('./build-team.js');
  if (typeof config !== 'string') return buildTeam(config, overrides);

  const { readConfig } = await import('../file/read-config.js');
  return buildTeam(await readConfig(config), overrides);
}
