/** What happens in a run of any kind. stored-events.ts checks these as a store gives them back. */

import type { Decision, ToolCall, ToolResult } from '../kernel/call-handler.js';
import type { CellResult } from '../kernel/cell-result.js';
import type { Output } from '../kernel/cell-run.js';
import type { OutputFile } from '../kernel/files.js';
import type { Reply, Usage } from '../models/model.js';

/** Why a run ended. A paused one waits in the store for decisions on its `approvals`. */
export type Ending<Answer> =
  | { status: 'answered'; answer: Answer }
  | { status: 'step-limit' | 'budget'; answer?: undefined }
  | { status: 'paused'; approvals: ToolCall[]; answer?: undefined };

/** What a run came to. */
export type RunResult<Answer = unknown> = Ending<Answer> & {
  runId: string;
  /** How many replies the model gave, with those of any agent that it handed off to. */
  steps: number;
  /** With that of every nested run. */
  usage: Usage;
  files: OutputFile[];
};

/** An event, before it is given its place in a run. */
export type EventBody<Answer = unknown> =
  | {
      type: 'run-start';
      task: string;
      model: string;
      backend: string;
      agent?: string;
      resumed?: true;
    }
  /** With `restart`, the model call is being made again, and this step's earlier text is void. */
  | { type: 'text-delta'; step: number; text: string; restart?: true }
  | ({ type: 'reply'; step: number } & Reply)
  /** `cell` counts from 1. One that was paused or cut off starts again on resuming, with its output. */
  | { type: 'cell-start'; step: number; cell: number; language: string; code: string }
  | ({ type: 'output' } & Output)
  | ({ type: 'approval-request' } & ToolCall)
  | ({ type: 'approval-result'; id: string; tool: string } & Decision)
  | ({ type: 'tool-call' } & ToolCall)
  | ({ type: 'tool-result' } & ToolResult)
  | { type: 'cell-end'; step: number; cell: number; result: CellResult }
  /** `id` is the `runId` of the run that takes over. */
  | { type: 'handoff'; id: string; to: string; message: string }
  | { type: 'run-end'; result: RunResult<Answer> };

/** Whose event it is. A nested run's id is that of the call which began it. */
export interface Origin {
  runId: string;
  parentId?: string;
}

/**
 * Something that happened in a run, or in one nested in it. `seq` counts from 1 over all of those,
 * and goes on after a resume. `time` is as `Date.now()` gives it. Later releases may add types.
 */
export type AgentEvent<Answer = unknown> = EventBody<Answer> &
  Origin & { seq: number; time: number };

/** Where a phase stands. One that waits for approval is still `working`. */
export type PhaseStatus = 'pending' | 'working' | 'completed' | 'failed' | 'skipped';

/** News of a phase, which goes by its path, such as `build/test`. */
export type PhaseEvent =
  | { type: 'phase-start'; phase: string }
  | { type: 'phase-retry'; phase: string; attempt: number; error: string }
  | { type: 'phase-progress'; phase: string; done: number; total: number }
  | {
      type: 'phase-end';
      phase: string;
      status: 'completed' | 'failed' | 'skipped';
      error?: string;
    };

/** A change to the channel that the agents of a phase share. */
export type ChannelChange = {
  status: 'pending' | 'working' | 'completed' | 'failed';
  message?: { from: string; text: string };
};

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

/** Any event, before it is given its place in a run. */
export type AnyEventBody = EventBody | WorkflowEventBody;

/** Any event that a journal holds: a workflow's own, or an agent's. */
export type RunEvent = (WorkflowEventBody & Origin & { seq: number; time: number }) | AgentEvent;

/** Whether an event is an agent's or a toolsmith's, and not a workflow's own. */
export function isAgentEvent(event: RunEvent): event is AgentEvent {
  return !('workflow' in event || 'phase' in event);
}
