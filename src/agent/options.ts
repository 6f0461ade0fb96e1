import type { StandardSchemaV1 } from '@standard-schema/spec';
import * as z from 'zod';
import { callback, milliseconds, optionsObject, parseOptions } from '../core/options.js';
import type { ProgressListener } from '../core/progress.js';
import type { ModelOption } from '../models/open-model.js';
import { type InputFile, inputFiles } from '../sandbox/kernel-files.js';
import type { SandboxOptions } from '../sandbox/options.js';
import type { Sandbox } from '../sandbox/sandbox.js';
import type { ApprovalHandler } from '../sandbox/tool-calls.js';
import { type JsonSchema, schemaOption } from '../tools/schema.js';
import type { Tool } from '../tools/tool.js';
import type { AgentLanguage } from './dialects/dialect.js';

/** The options of `new Agent`. */
export interface AgentOptions {
  /** Default: `CODEWRIGHT_MODEL`, else OpenAI if its key is set, else the embedded model. */
  model?: ModelOption;
  /** What the model writes. Default: `python`, unless the policy allows only `typescript`. */
  language?: AgentLanguage;
  tools?: readonly Tool[];
  /** Added to the system prompt. */
  instructions?: string;
  name?: string;
  description?: string;
  /** A sandbox to share, which the agent never closes, or the options for one of its own. */
  sandbox?: Sandbox | SandboxOptions;
  /** Decides calls to `needsApproval` tools. Without it they are denied. */
  onApproval?: ApprovalHandler;
  /** Hears of downloads, installs and retries. Default: they are printed to stderr. */
  onProgress?: ProgressListener;
  /** Shows the model the pictures that its code makes, such as plots. It must take images. */
  images?: boolean;
  /** The most replies in one run. Default: 6. */
  maxSteps?: number;
  /** How much of a step's output the model sees, as its head and tail. Default: 2,000. */
  maxObservationChars?: number;
  /** For each run. `tokens` is checked before each model call; `timeMs` stops whatever runs. */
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
  /** Runs with the same id share their history, variables and files, until the agent is closed. */
  conversation?: string;
  /** Default: a new UUID. */
  runId?: string;
}

/** Checks an agent's options, and fills in their defaults. */
export const agentOptions = optionsObject({
  model: z.unknown().optional(),
  language: z.enum(['python', 'typescript']).optional(),
  tools: z.array(z.unknown()).optional(),
  instructions: z.string().optional(),
  name: z.string().optional(),
  description: z.string().optional(),
  sandbox: z.object({}).optional(),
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

const runOptions = optionsObject({
  files: inputFiles.optional(),
  output: schemaOption.optional(),
  signal: z.instanceof(AbortSignal).optional(),
  conversation: z.string().min(1).optional(),
  runId: z.string().min(1).optional(),
});

const taskText = z
  .string('give the task as a string')
  .trim()
  .min(1, 'the task is empty; say what to do');

/** The limits on each run. */
export type RunLimits = Required<
  Pick<AgentOptions, 'maxSteps' | 'maxObservationChars' | 'budget' | 'images'>
>;

/** Checks an agent's options, and gives its limits. */
export function limitsOf(options: AgentOptions): RunLimits {
  const { maxSteps, maxObservationChars, budget, images } = parseOptions(
    agentOptions,
    options,
    'new Agent',
  );
  return { maxSteps, maxObservationChars, budget, images };
}

/** Checks the arguments of a run. */
export function checkRun(task: string, options: RunOptions): void {
  parseOptions(taskText, task, 'agent.run');
  parseOptions(runOptions, options, 'agent.run');
}
