import type { AgentOptions } from '../agent/options.js';
import type { SandboxOptions } from '../backends/options.js';
import type { McpServerOptions } from '../mcp/options.js';
import type { ServerModel } from '../models/server-model.js';
import type { WorkshopOptions } from '../toolsmith/workshop.js';

/** A name from `models`, a string such as `openai/gpt-4o-mini`, or an OpenAI-compatible server. */
export type ModelConfig = string | ServerModel;

/** The path of a module that exports tools. `only` picks some by their names. */
export type ToolModule = string | { module: string; only?: readonly string[] };

/** What the top level sets for all agents, and each agent may set for itself. */
export interface SharedConfig {
  model?: ModelConfig;
  sandbox?: Omit<SandboxOptions, 'onProgress' | 'signal'>;
  /** Merged over `sandbox.policy`. */
  policy?: SandboxOptions['policy'];
}

type PlainOption =
  | 'description'
  | 'instructions'
  | 'language'
  | 'images'
  | 'createTools'
  | 'budget'
  | 'maxSteps'
  | 'maxObservationChars'
  | 'maxHandoffs'
  | 'maxHistoryTokens'
  | 'sleep';

/** One of a config's `agents`. */
export interface AgentConfig extends SharedConfig, Pick<AgentOptions, PlainOption> {
  tools?: readonly ToolModule[];
  /** The servers whose tools it has, by their names in the top-level `mcpServers`. */
  mcpServers?: readonly string[];
  /** Agents that it may pass the conversation to. */
  handoffs?: readonly string[];
  /** Agents that it may call as tools. */
  calls?: readonly string[];
  /** Whether it can find, call and add to the toolsmith's tools. */
  registry?: boolean;
}

/** A config's `toolsmith`, which agents can name among their `handoffs`. */
export interface ToolsmithConfig extends WorkshopOptions {
  /** The folder of its tools. Default: `.codewright/tools`. */
  registry?: string;
  description?: string;
  model?: ModelConfig;
  /** The host tools that its tools may call. */
  tools?: readonly ToolModule[];
}

/** What `codewright.yaml` holds. */
export interface Config extends SharedConfig {
  models?: Record<string, ModelConfig>;
  /** The first gets the task. Default: one plain agent. */
  agents?: Record<string, AgentConfig>;
  toolsmith?: ToolsmithConfig;
  /** An agent has those that it names. Without `agents`, the one agent has them all. */
  mcpServers?: Record<string, McpServerOptions>;
}
