/**
 * What codewright.yaml holds. An option of an agent, a sandbox, the toolsmith or an MCP server is a
 * key of the file too, unless it is left out here.
 */
import * as z from 'zod';
import { type AgentOptions, agentOptions } from '../agent/options.js';
import { networkOr, sandboxOptions } from '../backends/options.js';
import { listOf } from '../core/options.js';
import { policySchema } from '../kernel/limits.js';
import { networkOptions } from '../kernel/network/options.js';
import { type McpServerOptions, mcpServerOptions } from '../mcp/options.js';
import { type ServerModel, serverSchema } from '../models/server-model.js';
import { type ToolMakingOptions, toolMakingOptions } from '../toolsmith/options.js';

const name = z.string().min(1);

/** A name from `models`, a string such as `openai/gpt-6-luna`, or an OpenAI-compatible server. */
export type ModelConfig = string | ServerModel;

const model: z.ZodType<ModelConfig, ModelConfig> = z.union([name, serverSchema]);

const toolModule = z.union([
  name,
  z.strictObject({
    /** The path of a TypeScript or JavaScript module. */
    module: name,
    /** The names of the tools to take. Default: all. */
    only: listOf(name).optional(),
  }),
]);

/** The path of a module that exports tools, and which of them to take. */
export type ToolModule = z.input<typeof toolModule>;

const sharedKeys = z.strictObject({
  /** A name from `models`, a string such as `openai/gpt-6-luna`, or a server. */
  model: model.optional(),
  /** Where code runs. An agent's is merged over the top-level one. */
  sandbox: sandboxOptions
    .omit({ onProgress: true, signal: true })
    .extend({
      /** The hosts that code may reach, as `{ allow }`. Or for `docker`, `true` or a network's name. */
      network: networkOr(networkOptions.omit({ resolve: true })),
    })
    .optional(),
  /** Guard rails that keep a model on course, merged over `sandbox.policy`. */
  policy: policySchema.optional(),
});

/** What the top level sets for all agents, and each agent may set for itself. */
export interface SharedConfig extends z.input<typeof sharedKeys> {}

const ONLY_IN_CODE = {
  name: true,
  store: true,
  memory: true,
  onApproval: true,
  onProgress: true,
  systemPrompt: true,
} as const;

const agentKeys = sharedKeys.extend({
  /** Added to the system prompt. */
  instructions: z.string().optional(),
  /** Modules that export tools, relative to this file. They run on the host. */
  tools: listOf(toolModule).optional(),
  /** The servers whose tools it has, by their names in the top-level `mcpServers`. */
  mcpServers: listOf(name).optional(),
  /** Agents that it may pass the conversation to. */
  handoffs: listOf(name).optional(),
  /** Agents that it may call as tools. */
  calls: listOf(name).optional(),
  /** Whether it can find, call and add to the toolsmith's tools. */
  registry: z.boolean().optional(),
});

/** One of a config's `agents`. */
export interface AgentConfig
  extends Omit<AgentOptions, keyof typeof ONLY_IN_CODE | keyof typeof agentKeys.shape>,
    z.input<typeof agentKeys> {}

const agent: z.ZodType<unknown, AgentConfig> = agentOptions
  .omit(ONLY_IN_CODE)
  .extend(agentKeys.shape);

const toolsmithKeys = z.strictObject({
  /** The folder of its tools. Default: `.codewright/tools`. */
  registry: name.optional(),
  /** What it is for, as agents are told. */
  description: z.string().optional(),
  /** The model that writes the tools. Default: the top-level one. */
  model: model.optional(),
  /** Modules with the host tools that its tools may call. */
  tools: listOf(toolModule).optional(),
});

/** A config's `toolsmith`. */
export interface ToolsmithConfig extends ToolMakingOptions, z.input<typeof toolsmithKeys> {}

const toolsmith: z.ZodType<unknown, ToolsmithConfig> = toolMakingOptions.extend(
  toolsmithKeys.shape,
);

// An object puts keys that are numbers first, which would change who gets the task.
const agentName = z.string().regex(/\D/, 'a name cannot be only digits');

const mcpServer: z.ZodType<unknown, McpServerOptions> = mcpServerOptions;

/** Checks a config file. Keep its input: the defaults in its output would spoil merging. */
export const configSchema = z.strictObject({
  /** Models by name, for `model` and `--model` to refer to. */
  models: z.record(name, model).optional(),
  ...sharedKeys.shape,
  /** Agents by name. The first gets the task. Default: one plain agent. */
  agents: z.record(agentName, agent).optional(),
  /** Writes, tests and saves Python tools. Agents can name it among their `handoffs`. */
  toolsmith: toolsmith.optional(),
  /** MCP servers by name. An agent has those that it names. Without `agents`, the one has all. */
  mcpServers: z.record(name, mcpServer).optional(),
});

/** What `codewright.yaml` holds. */
export interface Config extends z.input<typeof configSchema> {}
