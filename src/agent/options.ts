import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { AGENT_LANGUAGES } from '../core/language.js';
import {
  callback,
  identifier,
  milliseconds,
  optionsObject,
  parseOptions,
} from '../core/options.js';
import type { ProgressListener } from '../core/progress.js';
import { type InputFile, inputFiles } from '../kernel/kernel-files.js';
import type { ApprovalHandler, Decision } from '../kernel/mediator.js';
import type { ModelOption } from '../models/open-model.js';
import type { Memory } from '../runs/memory.js';
import type { RunPoint } from '../runs/records.js';
import { type Store, storeOption } from '../runs/store.js';
import type { AnyTool } from '../tools/python-tool.js';
import { type JsonSchema, schemaOption } from '../tools/schema.js';
import type { Tool } from '../tools/tool.js';
import type { AgentLanguage } from './dialects/dialect.js';
import type { SleepLimits } from './idle-kernels.js';
import { LIBRARY, type ToolLibrary } from './library.js';
import type { SandboxOption } from './sandbox-source.js';
import type { HandoffTarget } from './team/specialist.js';

// Each handoff nests a run, and runs may be nested 32 deep.
const MAX_HANDOFFS = 24;

/** The options of `new Agent`. */
export interface AgentOptions {
  /** Default: `CODEWRIGHT_MODEL`, else OpenAI if its key is set, else the embedded model. */
  model?: ModelOption;
  /** What the model writes. Default: `python`, unless the policy allows only `typescript`. */
  language?: AgentLanguage;
  tools?: readonly AnyTool[];
  /** Saved tools that it can find, call and add to. */
  registry?: ToolLibrary;
  /** Whether it may add to its registry. Default: true, but for the embedded model. */
  createTools?: boolean;
  /** Added to the system prompt. */
  instructions?: string;
  name?: string;
  description?: string;
  /** A sandbox to share, which the agent never closes, a function that gives one, or options. */
  sandbox?: SandboxOption;
  /** Named agents that its code may pass the task to. A function lets agents name each other. */
  handoffs?: readonly HandoffTarget[] | (() => readonly HandoffTarget[]);
  /** How often one task may be handed on, among all the agents that get it. Default: 8. */
  maxHandoffs?: number;
  /** Records its runs, so that they can be paused and resumed. The agent never closes it. */
  store?: Store;
  /** Keeps its conversations. Default: the store's, or else one that lasts as long as the agent. */
  memory?: Memory;
  /** How much of a conversation's earlier turns the model is shown. Default: 8,000. */
  maxHistoryTokens?: number;
  /**
   * When the kernel of a conversation or a paused run is closed, to be woken from its saved state:
   * after `afterMs` unused, by default ten minutes, or once such kernels together take more than
   * `memoryMb`, by default 512.
   */
  sleep?: { afterMs?: number; memoryMb?: number };
  /**
   * Decides calls to `needsApproval` tools. Without it a run pauses, or with no store is denied.
   */
  onApproval?: ApprovalHandler;
  /** Hears of downloads, installs and retries. Default: they are printed to stderr. */
  onProgress?: ProgressListener;
  /** Shows the model the pictures that its code makes, such as plots. It must take images. */
  images?: boolean;
  /** The most replies in one run. Default: 6. */
  maxSteps?: number;
  /** How much of a step's output the model sees, as its head and tail. Default: 2,000. */
  maxObservationChars?: number;
  /**
   * For a run and those nested in it. `tokens` is checked before each model call; `timeMs` stops
   * whatever runs.
   */
  budget?: { tokens?: number; timeMs?: number };
}

/** The options of `agent.run` and `agent.stream`. */
export interface RunOptions<Answer = unknown> {
  /** Copied into the kernel's working folder. A path keeps only its last part as its name. */
  files?: readonly InputFile[];
  /** Types the answer. One of the wrong shape is sent back to the model. */
  output?: StandardSchemaV1<unknown, Answer> | JsonSchema;
  /** Stops the run, which then throws the signal's reason. */
  signal?: AbortSignal;
  /** Runs with the same id take turns, and share their history, variables and files. */
  conversation?: string;
  /**
   * Begins from the history, variables and files after that step, or at that run's end. With the
   * run's own `conversation` this rewinds it, and with a new one it branches.
   */
  from?: RunPoint;
  /** Given to tools and approval checks. It is stored with the run, so a resumed run has it. */
  context?: unknown;
  /** Default: a new UUID. */
  runId?: string;
}

/** The options of `agent.resume` and `agent.resumeStream`. */
export interface ResumeOptions<Answer = unknown> extends Pick<RunOptions<Answer>, 'signal'> {
  /** Decisions, by the ids of the calls that wait. One that is left out is asked for again. */
  approvals?: Record<string, Decision>;
  /** The run's schema again. Without it the answer is checked against its JSON Schema form. */
  output?: RunOptions<Answer>['output'];
}

/** The options of `agent.asTool`. `name` and `description` default to the agent's. */
export type AgentToolOptions = Partial<
  Pick<Tool<{ task: string }>, 'name' | 'description' | 'needsApproval'>
> &
  Pick<RunOptions, 'output'>;

/** Checks an agent's options, and fills in their defaults. */
export const agentOptions = optionsObject({
  model: z.unknown().optional(),
  language: z.enum(AGENT_LANGUAGES).optional(),
  tools: z.array(z.unknown()).optional(),
  registry: z
    .custom((given) => LIBRARY in Object(given), 'expected a registry or a Toolsmith')
    .optional(),
  createTools: z.boolean().optional(),
  instructions: z.string().optional(),
  name: z.string().optional(),
  description: z.string().optional(),
  sandbox: z.union([z.object({}), callback], 'expected a sandbox, or its options').optional(),
  handoffs: z.union([z.array(z.unknown()), callback], 'expected an array of agents').optional(),
  maxHandoffs: z.int().min(0).max(MAX_HANDOFFS).default(8),
  store: storeOption.optional(),
  memory: z.object({ load: callback, save: callback }).optional(),
  maxHistoryTokens: z.int().min(0).default(8000),
  sleep: optionsObject({
    afterMs: milliseconds.default(600_000),
    memoryMb: z.number().min(0).default(512),
  }).prefault({}),
  onApproval: callback.optional(),
  onProgress: callback.optional(),
  images: z.boolean().default(false),
  maxSteps: z.int().min(1).default(6),
  maxObservationChars: z.int().min(100).default(2000),
  budget: optionsObject({
    tokens: z.number().positive().optional(),
    timeMs: milliseconds.optional(),
  }).default({}),
});

/** Checks a `from` option. */
export const runPoint = optionsObject({ runId: identifier, step: z.int().min(1).optional() });

const runOptions = optionsObject({
  files: inputFiles.optional(),
  output: schemaOption.optional(),
  signal: z.instanceof(AbortSignal).optional(),
  conversation: identifier.optional(),
  from: runPoint.optional(),
  context: z.unknown().optional(),
  runId: identifier.optional(),
});

/** Checks an `approvals` option. */
export const decisions = z.record(
  z.string(),
  optionsObject({ approved: z.boolean(), reason: z.string().optional() }),
);

const resumeOptions = runOptions
  .pick({ output: true, signal: true })
  .extend({ approvals: decisions.optional() });

const agentToolOptions = optionsObject({
  name: z.string().min(1).optional(),
  description: z.string().optional(),
  output: schemaOption.optional(),
  needsApproval: z.unknown().optional(),
});

/** Checks a task. */
export const taskText = z
  .string('give the task as a string')
  .trim()
  .min(1, 'the task is empty; say what to do');

/** The limits on each run. */
export type RunLimits = Required<
  Pick<
    AgentOptions,
    'maxSteps' | 'maxObservationChars' | 'maxHandoffs' | 'maxHistoryTokens' | 'budget' | 'images'
  >
> & { sleep: SleepLimits };

/** Checks an agent's options, and gives its limits. */
export function limitsOf(options: AgentOptions): RunLimits {
  return parseOptions(agentOptions, options, 'new Agent');
}

/** Checks the arguments of a run. */
export function checkRun(task: string, options: RunOptions): void {
  parseOptions(taskText, task, 'agent.run');
  parseOptions(runOptions, options, 'agent.run');
}

/** Checks the arguments of a resume. */
export function checkResume(runId: string, options: ResumeOptions): void {
  parseOptions(identifier, runId, 'agent.resume');
  parseOptions(resumeOptions, options, 'agent.resume');
}

/** Checks the options of `asTool`. */
export function checkAgentTool(options: AgentToolOptions): void {
  parseOptions(agentToolOptions, options, 'agent.asTool');
}
