/** Makes the agents and the toolsmith that a config describes. */

import { Agent } from '../agent/agent.js';
import type { AgentOptions } from '../agent/options.js';
import { loadSkills, withSkills } from '../agent/skills.js';
import { settingsOf } from '../backends/options.js';
import { isSandbox } from '../backends/sandbox.js';
import { normaliseLanguage } from '../core/language.js';
import { isPythonTool, type Tool } from '../tools/tool.js';
import { listTools } from '../tools/tools-option.js';
import { openRegistry, type Registry } from '../toolsmith/registry/registry.js';
import { Toolsmith, type ToolsmithOptions } from '../toolsmith/toolsmith.js';
import { chooseModel, entryNameOf } from './choose-model.js';
import type { AgentConfig, Config } from './config.js';
import { registryFolder } from './files.js';
import { mergeSandbox, overlay, sandboxOf } from './merge-sandbox.js';
import { blaming, invalidConfig, type Path, sentenceOf } from './mistakes.js';
import { McpPool, SandboxPool } from './pools.js';
import { loadToolModules } from './user-modules.js';

/** The agents of a config, ready to run. */
export interface Team {
  /** The one that gets the task. */
  readonly agent: Agent;
  /** It and all that it can reach, by name. A config without `agents` has one, `default`. */
  readonly agents: ReadonlyMap<string, Agent>;
  /** Closes the agents, their sandboxes and their MCP servers. Closing twice is fine. */
  close(): Promise<void>;
}

/**
 * What wins over a config; `undefined` means not given. `model`, `sandbox`, `store`, `onApproval`
 * and `onProgress` go to every agent, and the rest to the one that gets the task. `model` may be a
 * name from `models`, a sandbox's options are merged, and `tools` and `skills` are added. The
 * toolsmith gets those `tools` too, for the tools that it makes to call.
 */
export interface TeamOverrides extends Omit<AgentOptions, 'name' | 'handoffs' | 'registry'> {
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
  if (typeof config === 'string') {
    const { readConfig } = await import('./read-config.js');
    return buildTeam(await readConfig(config), overrides);
  }
  const mistakes = (await import('./check-config.js')).referenceMistakes(config);
  if (mistakes.length > 0) throw invalidConfig(mistakes.map(sentenceOf).join('\n'));
  return buildTeam(config, overrides);
}

/**
 * Makes the agent that gets the task and those that it can reach. Their MCP servers start now, and
 * no sandbox yet.
 */
async function buildTeam(config: Config, overrides: TeamOverrides): Promise<Team> {
  const { agent: named, registry: folder, tools: added = [], ...given } = overrides;
  const { model, sandbox = {}, store, onApproval, onProgress, ...forEntry } = given;
  const entry = entryNameOf(config, named);
  const declared = new Map(Object.entries(config.agents ?? {}));

  const agents = new Map<string, Agent>();
  const pool = new SandboxPool();
  const servers = new McpPool(config, onProgress);
  const reached = new Set([entry]);

  let madeSmith: Toolsmith | undefined;
  async function toolsmith(): Promise<Toolsmith> {
    const sandbox = await sandboxFor([], {});
    madeSmith ??= (await buildToolsmith(config, { ...overrides, sandbox })).toolsmith;
    return madeSmith;
  }

  async function build(name: string): Promise<Agent> {
    const built = agents.get(name);
    if (built) return built;

    const place = ['agents', name];
    const isEntry = name === entry;
    const own = declared.get(name) ?? { mcpServers: Object.keys(config.mcpServers ?? {}) };
    const { policy, mcpServers = [], handoffs = [], calls = [], registry, ...plain } = own;

    for (const target of handoffs) if (declared.has(target)) reached.add(target);
    const wantsSmith = handoffs.some((target) => !declared.has(target));
    const smith = wantsSmith && folder !== false && (await toolsmith());

    const tools = await loadToolModules(config, place, own.tools);
    tools.push(...(await servers.toolsOf(mcpServers)));
    for (const called of new Set(calls)) tools.push((await build(called)).asTool());

    const chosen = chooseModel(config, { place, own: own.model }, model);
    const skills = [...(own.skills ?? []), ...((isEntry && forEntry.skills) || [])];
    const options: AgentOptions = {
      ...overlay<Omit<AgentOptions, 'tools'>>(plain, isEntry ? forEntry : {}),
      name: declared.has(name) ? name : undefined,
      model: chosen.model,
      skills,
      sandbox: await sandboxFor(place, { ...own, skills }),
      tools: [...new Set([...tools, ...(isEntry ? listTools(added) : [])])],
      handoffs: () =>
        [...new Set(handoffs)].flatMap((target) => agents.get(target) ?? (smith || [])),
      store,
      onApproval,
      onProgress,
    };
    const isOffered = isEntry && folder && writesPython(options, own);
    if (folder !== false && (registry ?? isOffered)) {
      options.registry = config.toolsmith
        ? await toolsmith()
        : await openRegistry(registryFolder(config, folder));
    }
    const paths = [...(declared.has(name) ? [place] : []), ...chosen.paths];
    const agent = await blaming(config, paths, () => new Agent(options));
    agents.set(name, agent);
    return agent;
  }

  async function sandboxFor(place: Path, own: AgentConfig): Promise<AgentOptions['sandbox']> {
    if (typeof sandbox === 'function' || isSandbox(sandbox)) return sandbox;

    const merged = { onProgress, ...mergeSandbox(sandboxOf(config, own), sandbox) };
    const options = withSkills(merged, await loadSkills(own.skills));
    const paths = [own.sandbox && [...place, 'sandbox'], config.sandbox && ['sandbox']];
    const used = paths.filter((path) => path !== undefined);
    return blaming(config, used, () => pool.reserve(options));
  }

  /** A registry's tools are of use only to an agent that writes Python. */
  function writesPython({ language }: AgentOptions, own: AgentConfig): boolean {
    if (language || typeof sandbox === 'function') return language !== 'typescript';
    const { policy } = sandboxOf(config, own, { policy: sandbox.policy });
    return (
      settingsOf({ policy }).policy.languages?.map(normaliseLanguage).includes('python') ?? true
    );
  }

  async function close(): Promise<void> {
    try {
      await Promise.all([...agents.values(), madeSmith].map((each) => each?.close()));
    } finally {
      await Promise.all([pool.close(), servers.close()]);
    }
  }

  try {
    const agent = await build(entry);
    // The set grows while it is walked.
    for (const name of reached) await build(name);
    return { agent, agents, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** A config's toolsmith. Without `usesModel`, a missing key for its model is no error. */
export async function buildToolsmith(
  config: Config,
  overrides: Omit<TeamOverrides, 'sandbox'> & Pick<ToolsmithOptions, 'sandbox' | 'needsApproval'>,
  { usesModel = true } = {},
): Promise<{ toolsmith: Toolsmith; registry: Registry; hostTools: Tool[] }> {
  const { registry: _, model: own, tools: modules, ...plain } = config.toolsmith ?? {};
  const { sandbox, onApproval, onProgress, needsApproval = plain.needsApproval } = overrides;

  const found = listTools(overrides.tools).filter((each): each is Tool => !isPythonTool(each));
  found.push(...(await loadToolModules(config, ['toolsmith'], modules)));
  const hostTools = [...new Set(found)];
  const owner = { place: ['toolsmith'], own, isCalled: usesModel };
  const { model } = chooseModel(config, owner, overrides.model);

  const registry = await openRegistry(registryFolder(config, overrides.registry));
  const tools = hostTools.length > 0 ? hostTools : undefined;
  const options = { ...plain, model, sandbox, needsApproval, onApproval, onProgress };
  return { toolsmith: new Toolsmith({ ...options, registry, tools }), registry, hostTools };
}
