/** What running a workflow takes and gives, on either engine. */

import type { AgentEvent, Origin } from '../agent/events.js';
import { decodeValue, type Json } from '../core/values.js';
import type { ApprovalHandler, Decision, ToolCall } from '../sandbox/mediator.js';
import type { Store } from '../store/store.js';
import type { Channel, ChannelChange } from './agents/channel.js';
import type { Definition } from './definition.js';
import { type Graph, type PhaseEvent, type PhaseStatus, pathsOf } from './graph/graph.js';
import type { Walked } from './graph/walk.js';
import { describeInput } from './workflow-input.js';

/** What a workflow came to. `phases` has those of nested workflows too, as `outer/inner`. */
export type WorkflowResult<Results = Record<string, unknown>> = {
  runId: string;
  phases: Record<string, PhaseStatus>;
} & (
  | { status: 'completed'; results: Results; error?: undefined }
  | {
      status: 'failed';
      results: Partial<Results>;
      error: { phase?: string; message: string; cause?: unknown };
    }
  /** With no `approvals`, it was paused at a break. */
  | { status: 'paused'; results: Partial<Results>; approvals: ToolCall[]; error?: undefined }
);

/** An event of a workflow's own, before it is given its place in the run. */
export type WorkflowEventBody =
  | { type: 'run-start'; task: string; workflow: string; phases: string[]; resumed?: true }
  | PhaseEvent
  | ({ type: 'channel'; phase: string } & ChannelChange)
  | { type: 'run-end'; result: WorkflowResult; workflow: string };

/** An event of a workflow's own, or of an agent inside it, which has a `parentId`. */
export type WorkflowEvent =
  (WorkflowEventBody & Origin & { seq: number; time: number }) | AgentEvent;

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
  onEvent?(event: WorkflowEvent): void;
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
