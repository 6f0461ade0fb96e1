/** What running a workflow takes and gives, on either engine. */

import * as z from 'zod';
import { callback, callbackOf, checkedAs, optionsObject } from '../core/options.js';
import { decodeValue, type Json } from '../core/values.js';
import type { ApprovalHandler, Decision } from '../kernel/call-handler.js';
import type { RunEvent, WorkflowResult } from '../runs/events.js';
import type { RunListener } from '../runs/journal.js';
import { storeOption } from '../runs/store.js';
import type { Definition } from './definition.js';
import { type Graph, pathsOf } from './graph.js';
import type { Channel } from './phase.js';
import type { Walked } from './walk.js';
import { describeInput } from './workflow-input.js';

/** Called before each phase but the first, and before each iteration but the first. */
export type BreakHandler = (next: {
  phase: string;
  iteration?: number;
  channel?: Channel;
}) => BreakChoice | Promise<BreakChoice>;

/** `quit` pauses the run. A `message` is shown to the agents from here on. */
export type BreakChoice = { quit?: boolean; message?: string } | undefined;

/** Checks {@link EngineOptions}. */
export const engineOptions = optionsObject({
  /** Records the run, so that it can be paused and resumed. */
  store: storeOption.optional(),
  /** What runs it. Default: this process. `codewright/temporal` has another engine. */
  engine: checkedAs<Engine>(
    z.object({ start: callback }, 'expected an engine, such as temporalEngine()'),
  ).optional(),
  /** Stops the run, which closes its resources and throws the signal's reason. It can be resumed. */
  signal: z.instanceof(AbortSignal).optional(),
  /** Decides calls for agents that have no handler of their own. */
  onApproval: callbackOf<ApprovalHandler>().optional(),
  /** Hears of each phase's start, retries, progress and end, and of the agents' events. */
  onEvent: callbackOf<(event: RunEvent) => void>().optional(),
  /** Called between phases and between iterations. It may pause the run, or add a message. */
  onBreak: callbackOf<BreakHandler>().optional(),
});

/** The options of `flow.run` and `flow.resume`. */
export interface EngineOptions extends z.input<typeof engineOptions> {}

/** A run, and how it is to be run. */
export interface EngineRequest extends Omit<EngineOptions, 'engine' | 'onEvent'> {
  runId: string;
  /** The workflow with its functions, and its shape as data. */
  definition: Definition;
  graph: Graph;
  /** Takes the run's events. */
  listener?: RunListener | undefined;
}

/** What runs a workflow. One of your own may decide where and when, and pass it to `localEngine`. */
export interface Engine {
  /** `input` has been checked, and is JSON. */
  start(request: EngineRequest, input: Json): Promise<WorkflowResult>;
  resume(request: EngineRequest, approvals: Record<string, Decision>): Promise<WorkflowResult>;
  /** The ids of the calls that wait for a decision now. */
  waiting(request: EngineRequest): Promise<string[]>;
}

/** A walk, as a user is given it. */
export function resultOf(
  { runId, graph }: EngineRequest,
  walked: Walked,
  cause?: unknown,
): WorkflowResult {
  const phases = Object.fromEntries(
    pathsOf(graph).map((path) => [path, walked.phases[path] ?? 'pending']),
  );
  const done = graph.nodes.filter(({ name }) => Object.hasOwn(walked.results, name));
  const results = Object.fromEntries(
    done.map(({ name }) => [name, decodeValue(walked.results[name])]),
  );

  if (walked.error) {
    // Not enumerable, so that the result is still plain data.
    const error = Object.defineProperty({ ...walked.error }, 'cause', { value: cause });
    return { runId, status: 'failed', results, phases, error };
  }
  if (walked.status === 'completed') return { runId, status: 'completed', results, phases };
  const approvals = walked.approvals.map((call) => ({ ...call, input: decodeValue(call.input) }));
  return { runId, status: 'paused', results, phases, approvals };
}

/** The `run-start` of a workflow. */
export function startOf({ graph }: EngineRequest, input: Json, resumed: boolean) {
  const task = `${graph.name} ${describeInput(input)}`;
  return {
    type: 'run-start',
    task,
    workflow: graph.name,
    phases: pathsOf(graph),
    ...(resumed && { resumed }),
  } as const;
}
