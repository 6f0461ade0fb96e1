import { Agent } from '../../agent/agent.js';
import type { AgentOptions } from '../../agent/options.js';
import { type SandboxOptions, settingsOf } from '../../backends/options.js';
import { isSandbox } from '../../backends/sandbox.js';
import { normaliseLanguage } from '../../core/language.js';
import { suggest } from '../../core/options.js';
import { openRegistry } from '../../toolsmith/registry/registry.js';
import type { Toolsmith } from '../../toolsmith/toolsmith.js';
import type { AgentConfig, Config } from '../config.js';
import { mergeSandbox, overlay, sandboxOf } from '../merge-sandbox.js';
import { invalidConfig, sentenceOf } from '../mistakes/mistakes.js';
import { blaming, requireKey } from '../mistakes/origins.js';
import { referenceMistakes } from '../mistakes/reference-mistakes.js';
import { registryFolder } from '../registry-folder.js';
import { loadToolModules } from '../tool-modules.js';
import { buildToolsmith } from './build-toolsmith.js';
import { chooseModel } from './choose-model.js';
import { McpPool } from './mcp-pool.js';
import { SandboxPool } from './sandbox-pool.js';
import type { Team, TeamOverrides } from './team.js';

/**
 * Makes the agent that gets the task and those that it can reach. Their MCP servers start now, and
 * no sandbox yet.
 */
export async function buildTeam(config: Config, overrides: TeamOverrides): Promise<Team> {
  const mistakes = referenceMistakes(config);
  if (mistakes.length > 0) throw invalidConfig(mistakes.map(sentenceOf).join('\n'));

  const declared = new Map(Object.entries(config.agents ?? {}));
  const names = declared.size > 0 ? [...declared.keys()] : ['default'];
  const [first = ''] = names;
  const { agent: entry = first, store, onApproval, onProgress } = overrides;
  if (!names.includes(entry)) {
    throw invalidConfig(`There is no agent "${entry}". ${suggest(entry, names)}`);
  }

  const agents = new Map<string, Agent>();
  const pool = new SandboxPool();
  const servers = new McpPool(config, onProgress);
  const reached = new Set([entry]);

  let madeSmith: Toolsmith | undefined;
  async function toolsmith(): Promise<Toolsmith> {
    const sandbox = await sandboxFor('', {});
    madeSmith ??= (await buildToolsmith(config, { ...overrides, sandbox })).toolsmith;
    return madeSmith;
  }

  function policyFor(own: AgentConfig): SandboxOptions['policy'] {
    const { sandbox: given = {} } = overrides;
    return typeof given === 'function'
      ? {}
      : mergeSandbox(sandboxOf(config, own), { policy: given.policy }).policy;
  }

  async function build(name: string): Promise<Agent> {
    const built = agents.get(name);
    if (built) return built;

    const own = declared.get(name) ?? {};
    const {
      model,
      sandbox,
      policy,
      tools: modules,
      mcpServers = declared.has(name) ? [] : Object.keys(config.mcpServers ?? {}),
      handoffs = [],
      calls = [],
      registry,
      ...plain
    } = own;
    const {
      tools: added = [],
      instructions,
      language,
      maxSteps,
      images,
    }: TeamOverrides = name === entry ? overrides : {};
    for (const target of handoffs) if (declared.has(target)) reached.add(target);
    const wantsSmith = handoffs.some((target) => !declared.has(target));
    const smith = wantsSmith && overrides.registry !== false && (await toolsmith());

    const tools = await loadToolModules(config, ['agents', name], modules);
    tools.push(...(await servers.toolsOf(mcpServers)));
    for (const called of new Set(calls)) tools.push((await build(called)).asTool());

    const chosen = chooseModel(config, { place: ['agents', name], own: model }, overrides.model);
    for (const path of chosen.paths) requireKey(config, path);
    const options: AgentOptions = {
      ...overlay(plain, { instructions, language, maxSteps, images }),
      name: declared.has(name) ? name : undefined,
      model: chosen.model,
      sandbox: await sandboxFor(name, own),
      tools: [...new Set([...tools, ...added])],
      handoffs: () =>
        [...new Set(handoffs)].flatMap((target) => agents.get(target) ?? (smith || [])),
      store,
      onApproval,
      onProgress,
    };
    const isOffered = name === entry && overrides.registry && writesPython(options, policyFor(own));
    if (overrides.registry !== false && (registry ?? isOffered)) {
      options.registry = config.toolsmith
        ? await toolsmith()
        : await openRegistry(registryFolder(config, overrides.registry));
    }
    const paths = [...(declared.has(name) ? [['agents', name]] : []), ...chosen.paths];
    const agent = await blaming(config, paths, () => new Agent(options));
    agents.set(name, agent);
    return agent;
  }

  async function sandboxFor(name: string, own: AgentConfig): Promise<AgentOptions['sandbox']> {
    const { sandbox: given = {} } = overrides;
    if (typeof given === 'function' || isSandbox(given)) return given;

    const options = { onProgress, ...mergeSandbox(sandboxOf(config, own), given) };
    const paths = [own.sandbox && ['agents', name, 'sandbox'], config.sandbox && ['sandbox']];
    const used = paths.filter((path) => path !== undefined);
    return blaming(config, used, () => pool.reserve(options));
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

/** A registry's tools are of use only then. */
function writesPython({ language }: AgentOptions, policy: SandboxOptions['policy']): boolean {
  const allowed = settingsOf({ policy }).policy.languages?.map(normaliseLanguage);
  return language ? language === 'python' : (allowed?.includes('python') ?? true);
}
