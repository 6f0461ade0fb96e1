/** How agents reach each other: as tools, and by handing a task off. */

import type { StandardSchemaV1 } from '@standard-schema/spec';
import { isRecord } from '../core/values.js';
import type { ApprovalHandler } from '../kernel/call-handler.js';
import type { InputFile } from '../kernel/files.js';
import type { Changes } from '../kernel/workspace/changes.js';
import type { ModelOption } from '../models/open-model.js';
import type { RunResult } from '../runs/events.js';
import type { TurnEntry } from '../runs/memory.js';
import { Paused, type Run, type RunToolContext } from '../runs/run.js';
import type { JsonSchema } from '../tools/schema.js';
import type { AnyTool, Tool } from '../tools/tool.js';
import { listTools, type Tools } from '../tools/tools-option.js';
import type { Library } from './library.js';
import type { StartingPoint } from './restore-point.js';

/** One who can do a job inside another's run: an `Agent` or a `Toolsmith`. */
export interface Delegate {
  readonly name: string | undefined;
  readonly description: string | undefined;
  /** The saved tools that it adds to, if it is a toolsmith. */
  readonly library?: Library;
  performIn(parent: Run, job: Job): Promise<RunResult>;
  /** Its model, and those that it can hand off to or call. */
  team(): { model: ModelOption | undefined; colleagues: Delegate[] };
}

/** A task, and all that goes with it. */
export interface Job {
  runId: string;
  task: string;
  /** Any of these stops it. */
  signals: (AbortSignal | undefined)[];
  files?: readonly InputFile[];
  /** Beside those of whoever does it. */
  tools?: readonly AnyTool[];
  output?: StandardSchemaV1 | JsonSchema;
  conversation?: string;
  from?: StartingPoint;
  context?: unknown;
  /** For one who has no handler, in place of that of the run above. */
  onApproval?: ApprovalHandler;
  /** What came before, what its model is told about that, and what the other agent said. */
  handedOver?: { history: TurnEntry[]; note: string; message: string; changes?: Changes };
}

/** The options of an agent's that name others. */
interface TeamOptions {
  tools?: Tools;
  registry?: object;
  handoffs?: readonly Delegate[] | (() => readonly Delegate[]);
}

// A `handoffs` function may make new agents each time, without end.
const MAX_TEAM = 1000;

const TASK_INPUT = {
  type: 'object',
  properties: {
    task: {
      type: 'string',
      pattern: '\\S',
      description: 'All that it needs to know. It sees nothing else.',
    },
  },
  required: ['task'],
};

const MESSAGE_INPUT = {
  type: 'object',
  properties: { message: { type: 'string', default: '', description: 'What it should do.' } },
};

/** The agent behind each tool from `asTool`. By its `execute`, which a copy of the tool has too. */
const agentsBehind = new WeakMap<object, Delegate>();

/** Whether this is an agent or a toolsmith. */
export function isDelegate(given: unknown): given is Delegate {
  return isRecord(given) && typeof given.performIn === 'function';
}

/** A tool whose every call is a run of an agent: nested in the caller's, or else one of its own. */
export function agentTool(
  agent: Delegate,
  runAlone: (task: string, signal: AbortSignal) => Promise<RunResult>,
  options: Pick<Tool<{ task: string }>, 'name' | 'output' | 'needsApproval'> & {
    description: string | undefined;
  },
): Tool<{ task: string }> {
  const { name, description, output } = options;

  async function execute({ task }: { task: string }, { run, callId, signal }: RunToolContext) {
    const result = run
      ? await agent.performIn(run, { runId: callId, task, output, signals: [signal] })
      : await runAlone(task, signal);

    if (result.status === 'answered') return result.answer;
    if (result.status === 'paused' && run) throw new Paused(result.approvals);
    throw new Error(`${name} gave no answer: its run ${result.runId} ended as ${result.status}`);
  }

  agentsBehind.set(execute, agent);
  const purpose = `Gives a task to the agent ${name}, and returns its answer.`;
  return {
    ...options,
    description: [purpose, description].filter(Boolean).join(' '),
    input: TASK_INPUT,
    // It has limits of its own, and may be waiting for a person.
    timeoutMs: Number.POSITIVE_INFINITY,
    resumable: true,
    execute,
  };
}

/** The name of the function that hands off to an agent. */
export function handoffName({ name }: Delegate): string {
  return `hand_off_to_${name}`;
}

/** The function that hands off to an agent. It only ends the cell: the loop does the rest. */
export function handoffTool(target: Delegate): Tool {
  const purpose = `Passes the conversation to ${target.name}, who answers in your place. It ends your work, as final_answer does.`;
  return {
    name: handoffName(target),
    description: [target.description, purpose].filter(Boolean).join('\n\n'),
    input: MESSAGE_INPUT,
    output: { type: 'null' },
    resumable: true,
    endsCell: true,
    execute(_, { run }: RunToolContext) {
      if (run?.handoffsLeft !== 0) return null;
      throw new Error('the task has been handed off as often as it may be. Finish it yourself');
    },
  };
}

/** Those that an agent can hand off to. */
export function handoffsOf({ handoffs = [] }: TeamOptions): readonly Delegate[] {
  return typeof handoffs === 'function' ? handoffs() : handoffs;
}

/** Those, with the agents that are its tools and a toolsmith that is its registry. */
export function colleaguesOf(options: TeamOptions): Delegate[] {
  const behindTools = listTools(options.tools).map((tool) =>
    'execute' in tool && tool.execute ? agentsBehind.get(tool.execute) : undefined,
  );
  let targets: readonly Delegate[] = [];
  try {
    targets = [...handoffsOf(options)];
  } catch {
    // The run that needs them fails for it.
  }
  return [...behindTools, options.registry, ...targets].filter(isDelegate);
}

/** The models of an agent and of all that it can reach, whose keys are to be kept out of records. */
export function modelsOf(first: Delegate): (ModelOption | undefined)[] {
  const models = [];
  const found = new Set([first]);
  for (const each of found) {
    const { model, colleagues } = each.team();
    models.push(model);
    if (found.size <= MAX_TEAM) for (const colleague of colleagues) found.add(colleague);
  }
  return models;
}
