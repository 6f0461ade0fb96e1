/** What running a workflow takes and gives, on either engine. */

import { decodeValue, type Json } from '../core/values.js';
import type { ApprovalHandler, Decision } from '../kernel/mediator.js';
import type { RunEvent, WorkflowResult } from '../runs/events.js';
import type { Store } from '../runs/store.js';
import type { Channel } from './agents/channel.js';
import type { Definition } from './definition.js';
import { type Graph, pathsOf } from './graph/graph.js';
import type { Walked } from './graph/walk.js';
import { describeInput } from './workflow-input.js';

/** Called before each phase but the first, and before each iteration but the first. */
export type BreakHandler = (next: {
  phase: string;
  iteration?: number;
  channel?: Channel;
}) => BreakChoice | Promise<BreakChoice>;

/** `quit` pauses the run. A `message` is shown to the agents from here on. */
export type BreakChoice = { quit?: boolean; message?: string } | undefined;

/** The options of `flow.run` and `flow.resume`. */
export interface EngineOptions {
  /** Records the run, so that it can be paused and resumed. */
  store?: Store;
  /** Default: this process. `codewright/temporal` has another. */
  engine?: Engine;
  /**
   * Stops the run, which closes its resources and throws the signal's reason. It can be resumed.
   */
  signal?: AbortSignal;
  /** For agents that have none of their own. */
  onApproval?: ApprovalHandler;
  onEvent?(event: RunEvent): void;
  onBreak?: BreakHandler;
}

/** A run, and how it is to be run. */
export interface EngineRequest extends EngineOptions {
  definition: Definition;
  graph: Graph;
  runId: string;
}

/** What runs a workflow. Only Codewright makes these. */
export interface Engine {
  readonly kind: 'local' | 'temporal';
  /** @internal */
  start(request: EngineRequest, input: Json): Promise<WorkflowResult>;
  /** @internal */
  resume(request: EngineRequest, approvals: Record<string, Decision>): Promise<WorkflowResult>;
  /** @internal The ids of the calls that wait for a decision now. */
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
