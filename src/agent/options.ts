import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { AGENT_LANGUAGES } from '../core/language.js';
import {
  callback,
  callbackOf,
  checkedAs,
  identifier,
  listOf,
  milliseconds,
  optionsObject,
  parseOptions,
} from '../core/options.js';
import type { ProgressListener } from '../core/progress.js';
import { isRecord } from '../core/values.js';
import type { ApprovalHandler, Decision } from '../kernel/call-handler.js';
import { type InputFile, inputFiles } from '../kernel/files.js';
import type { Traits } from '../models/model.js';
import type { ModelOption } from '../models/open-model.js';
import type { Memory } from '../runs/memory.js';
import { storeOption } from '../runs/store.js';
import { type JsonSchema, schemaOption } from '../tools/schema.js';
import type { Tool } from '../tools/tool.js';
import { toolsOption } from '../tools/tools-option.js';
import type { ToolLibrary } from './library.js';
import type { SandboxOption } from './sandbox-source.js';
import type { Delegate } from './team.js';

// Each handoff nests a run, and runs may be nested 32 deep.
const MAX_HANDOFFS = 24;

/** Checks an agent's options, and fills in their defaults. */
export const agentOptions = optionsObject({
  /**
   * The model that writes the code. Default: `CODEWRIGHT_MODEL`, else OpenAI if its key is set,
   * else the embedded model.
   */
  model: z.custom<ModelOption>().optional(),
  /**
   * How the model has code run: by native calls, or by writing it in its text. Default: `tool` for
   * hosted providers, AI SDK models and Ollama's models that have tools, and otherwise `text`.
   */
  calling: z.enum(['tool', 'text']).optional(),
  /** Settings for the model's provider, under its name, as the AI SDK takes them. */
  providerOptions: z.record(z.string(), z.record(z.string(), z.unknown())).optional(),
  /** Sent with each request to the model. */
  headers: z
    .record(
      z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'expected the name of a header'),
      z.string().regex(/^[\t -~]*$/, 'expected one line of ASCII'),
    )
    .optional(),
  /** What the model writes. Default: `python`, unless the policy allows only `typescript`. */
  language: z.enum(AGENT_LANGUAGES).optional(),
  /** The functions that its code may call: tools, AI SDK tool sets, or one such set. */
  tools: toolsOption().optional(),
  /** Saved tools that it can find, call and add to: a `Registry`, or a `Toolsmith`. */
  registry: z
    .custom<ToolLibrary>(
      (given) => isRecord(given) && isRecord(given.library),
      'expected a registry or a Toolsmith',
    )
    .optional(),
  /** Whether it may add to its registry. Default: true, but for the embedded model. */
  createTools: z.boolean().optional(),
  instructions: z
    .union(
      [z.string(), callbackOf<(context: unknown) => string | Promise<string>>()],
      'expected a string or a function',
    )
    .optional(),
  systemPrompt:
    callbackOf<(usual: string, context: unknown) => string | Promise<string>>().optional(),
  /** Folders in the Agent Skills format. Each is a skill, or holds several. */
  skills: listOf(z.string().min(1)).optional(),
  /** What other agents call it. It needs one to take a handoff or to be a tool. */
  name: z.string().optional(),
  /** What it is for, as other agents are told. */
  description: z.string().optional(),
  /** A sandbox to share, which the agent never closes, a function that gives one, or options. */
  sandbox: z
    .custom<SandboxOption>(
      (given) => isRecord(given) || typeof given === 'function',
      'expected a sandbox, or its options',
    )
    .optional(),
  /** Named agents that its code may pass the task to. A function lets agents name each other. */
  handoffs: z
    .union(
      [listOf(z.custom<Delegate>()), callbackOf<() => readonly Delegate[]>()],
      'expected an array of agents',
    )
    .optional(),
  /** How often one task may be handed on, among all the agents that get it. */
  maxHandoffs: z.int().min(0).max(MAX_HANDOFFS).default(8),
  /** Records its runs, so that they can be paused and resumed. The agent never closes it. */
  store: storeOption.optional(),
  /** Keeps its conversations. Default: the store's, or else one that lasts as long as the agent. */
  memory: checkedAs<Memory>(z.object({ load: callback, save: callback })).optional(),
  /**
   * How long the history may grow before its older part is summarised. With 0, earlier turns are
   * not shown at all. Default: 80,000, or half of a smaller context.
   */
  maxHistoryTokens: z.int().min(0).optional(),
  /** When the kernel of a conversation or a paused run is closed, to be woken from saved state. */
  sleep: optionsObject({
    /** How long a kernel may be unused. */
    afterMs: milliseconds.default(600_000),
    /** How much memory the unused kernels may take together. */
    memoryMb: z.number().min(0).default(512),
  }).prefault({}),
  /**
   * Decides calls to `needsApproval` tools. Without it a run pauses, or with no store is denied.
   */
  onApproval: callbackOf<ApprovalHandler>().optional(),
  /** Hears of downloads, installs and retries. Default: they are printed to stderr. */
  onProgress: callbackOf<ProgressListener>().optional(),
  /** Show the model attached images, and those that its code makes. Default: if it takes them. */
  images: z.boolean().optional(),
  /** The most replies in one run. Default: 30, or fewer for a small context. */
  maxSteps: z.int().min(1).optional(),
  /**
   * How much of a cell's output the model sees, as its head and tail. Default: 16,000, or less for
   * a small context.
   */
  maxObservationChars: z.int().min(100).optional(),
  /** Limits on a run together with those nested in it. Default: none. */
  budget: optionsObject({
    /** Tokens in and out, checked before each model call. */
    tokens: z.number().positive().optional(),
    /** The time of the whole run. It stops whatever is running. */
    timeMs: milliseconds.optional(),
  }).default({}),
});

/** The options of `new Agent`. */
export interface AgentOptions extends z.input<typeof agentOptions> {
  // Written as methods, so that a function may say which type of context it expects.
  /** Added to the system prompt. A function is given the run's `context`. */
  instructions?: string | { of(context: unknown): string | Promise<string> }['of'];
  /** Given the default system prompt and the run's `context`, it returns the prompt to send. */
  systemPrompt?: { of(usual: string, context: unknown): string | Promise<string> }['of'];
}

/** The limits whose defaults depend on the size of the model's context. */
export type Sizes = ReturnType<typeof sizesOf>;

/** An agent's own sizes, and for the rest what suits its model. */
export function sizesOf(options: AgentOptions, { contextTokens = Infinity }: Partial<Traits> = {}) {
  const scaled = (share: number, least: number, most: number) =>
    Math.round(Math.min(most, Math.max(least, contextTokens * share)));
  return {
    maxSteps: options.maxSteps ?? scaled(1 / 1000, 6, 30),
    maxObservationChars: options.maxObservationChars ?? scaled(1 / 4, 500, 16_000),
    maxHistoryTokens: options.maxHistoryTokens || scaled(1 / 2, 1, 80_000),
  };
}

/** Checks a `from` option. */
export const runPoint = optionsObject({
  /** The run to begin from. */
  runId: identifier,
  /** The last step to keep, counting from 1. Default: the run's last. */
  step: z.int().min(1).optional(),
  /** Begins where that run began, and so takes its place, as an edited message does. */
  before: z.boolean().optional(),
}).refine(({ step, before }) => !(step && before), 'give `step` or `before`, not both');

const runOptions = optionsObject({
  /** Copied into the kernel's working folder. A path keeps only its last part as its name. */
  files: checkedAs<readonly InputFile[]>(inputFiles).optional(),
  /** More tools, for this run alone. One takes the place of the agent's own of that name. */
  tools: toolsOption().optional(),
  /** A schema that types the answer. One of the wrong shape is sent back to the model. */
  output: schemaOption.optional(),
  /** Stops the run, which then throws the signal's reason. */
  signal: z.instanceof(AbortSignal).optional(),
  /** Runs with the same id take turns, and share their history, variables and files. */
  conversation: identifier.optional(),
  /**
   * Begins from the history, variables and files after that step, or at that run's end. With the
   * run's own `conversation` this rewinds it, and with a new one it branches.
   */
  from: runPoint.optional(),
  /** Given to tools, approval checks and `instructions`. It is stored with the run, so a resumed run has it. */
  context: z.unknown().optional(),
  /** The run's id in its events and in the store. Default: a new UUID. */
  runId: identifier.optional(),
});

/** The options of `agent.run` and `agent.stream`. */
export interface RunOptions<Answer = unknown> extends z.input<typeof runOptions> {
  output?: StandardSchemaV1<unknown, Answer> | JsonSchema;
}

/** Checks an `approvals` option. */
export const decisions: z.ZodType<Record<string, Decision>, Record<string, Decision>> = z.record(
  z.string(),
  optionsObject({ approved: z.boolean(), reason: z.string().optional() }),
);

/** Checks {@link ResumeOptions}. */
export const resumeOptions = optionsObject({
  /** Decisions, by the ids of the calls that wait. One that is left out is asked for again. */
  approvals: decisions.optional(),
  /** The run's own `tools` again, if it had any. */
  tools: toolsOption().optional(),
  /** The run's schema again. Without it the answer is checked against its JSON Schema form. */
  output: schemaOption.optional(),
  /** Stops the run, which then throws the signal's reason. */
  signal: z.instanceof(AbortSignal).optional(),
});

/** The options of `agent.resume` and `agent.resumeStream`. */
export interface ResumeOptions<Answer = unknown> extends z.input<typeof resumeOptions> {
  output?: RunOptions<Answer>['output'];
}

/** Checks {@link AgentToolOptions}. */
export const agentToolOptions = optionsObject({
  /** The tool's name. Default: the agent's. */
  name: z.string().min(1).optional(),
  /** The docstring that the calling model reads. Default: the agent's description. */
  description: z.string().optional(),
  /** A schema that the agent's answer must match. */
  output: checkedAs<RunOptions['output']>(schemaOption).optional(),
  /** Whether a call must pass the calling agent's `onApproval` first. */
  needsApproval: z.custom<Tool<{ task: string }>['needsApproval']>().optional(),
});

/** The options of `agent.asTool`. */
export interface AgentToolOptions extends z.input<typeof agentToolOptions> {}

/** Checks a task. */
export const taskText = z
  .string('give the task as a string')
  .trim()
  .min(1, 'the task is empty; say what to do');

/** An agent's options with their defaults, which its runs take their limits from. */
export type RunLimits = z.output<typeof agentOptions>;

/** Checks the arguments of a run. */
export function checkRun(task: string, options: RunOptions): void {
  parseOptions(taskText, task, 'agent.run');
  parseOptions(runOptions, options, 'agent.run');
}
