/** What happens in a run of any kind. stored-events.ts checks these as a store gives them back. */

import type { Decision, ToolCall, ToolResult } from '../kernel/call-handler.js';
import type { CellResult, Display, Dropped } from '../kernel/cell-result.js';
import type { Output } from '../kernel/cell-run.js';
import type { OutputFile } from '../kernel/files.js';
import type { Changes } from '../kernel/workspace/changes.js';
import type { Reply, Usage } from '../models/model.js';

/** Why a run ended. A paused one waits in the store for decisions on its `approvals`. */
export type Ending<Answer> =
  | {
      /** Check it before you use `answer`. */
      status: 'answered';
      /** What the model answered, as the run's `output` schema gave it back. */
      answer: Answer;
    }
  | { status: 'step-limit' | 'budget'; answer?: undefined }
  | {
      status: 'paused';
      /** The calls that a paused run waits for. */
      approvals: ToolCall[];
      answer?: undefined;
    };

/** What a run came to. */
export type RunResult<Answer = unknown> = Ending<Answer> & {
  /** Its id, for `resume` and `from`. */
  runId: string;
  /** How many replies the model gave, with those of any agent that it handed off to. */
  steps: number;
  /** With that of every nested run. */
  usage: Usage;
  /** Those that its code made or changed. */
  files: OutputFile[];
  /** Any that it wrote and that are not among those, such as files in `/tmp`, and why. */
  leftOut?: Dropped[];
  /** With a `workspace`, and unless it is paused: what is yet to be applied, with earlier turns' work. */
  changes?: Changes;
};

/** An event, before it is given its place in a run. */
export type EventBody<Answer = unknown> =
  /** The run has begun, or with `resumed` goes on. `agent` is its agent's name, if that has one. */
  | {
      type: 'run-start';
      task: string;
      model: string;
      backend: string;
      agent?: string;
      resumed?: true;
    }
  /**
   * More of the reply that the model is writing. With `restart`, the call is being made again, and
   * this step's earlier text is void.
   */
  | { type: 'text-delta'; step: number; text: string; restart?: true }
  /** The model's whole reply. Each reply is a step, and steps count from 1. */
  | ({ type: 'reply'; step: number } & Reply)
  /** Before this step, the model has summed up the older part of a history that had grown too long. */
  | { type: 'summary'; step: number; text: string; usage: Usage }
  /** The tool call `callId` has asked a model, as `modelTool` does. */
  | { type: 'model-usage'; callId: string; model: string; usage: Usage }
  /**
   * A block of the reply starts to run. `cell` counts from 1. One that was paused or cut off starts
   * again on resuming, with its output.
   */
  | { type: 'cell-start'; step: number; cell: number; language: string; code: string }
  /** The cell has printed something. */
  | ({ type: 'output' } & Output)
  /** The cell has shown a picture, a page or a table. */
  | ({ type: 'display' } & Display)
  /** A call needs approval before its tool may run. */
  | ({ type: 'approval-request' } & ToolCall)
  /** That call has been approved or denied. */
  | ({ type: 'approval-result'; id: string; tool: string } & Decision)
  /** A tool starts. Its arguments are valid, and any approval has been given. */
  | ({ type: 'tool-call' } & ToolCall)
  /** That call has ended, with the tool's `output` or with the `error` that the code was given. */
  | ({ type: 'tool-result' } & ToolResult)
  /** The cell has ended. With a store, its variables and files have been saved. */
  | { type: 'cell-end'; step: number; cell: number; result: CellResult }
  /** The task passes to the agent named `to`. `id` is the `runId` of the run that takes over. */
  | { type: 'handoff'; id: string; to: string; message: string }
  /** The run has ended or paused. A run that throws has no such event. */
  | { type: 'run-end'; result: RunResult<Answer> };

/** Whose event it is. */
export interface Origin {
  /** The run that it happened in. A nested run has the id of the call that began it. */
  runId: string;
  /** Set if that run is nested: the id of the run above it. */
  parentId?: string;
}

/** What every event has. */
export interface EventPlace extends Origin {
  /** Counts from 1 over a run and all those nested in it, and goes on after a resume. */
  seq: number;
  /** When it happened, as `Date.now()` gives it. */
  time: number;
}

/** Something that happened in a run, or in one nested in it. Later releases may add types. */
export type AgentEvent<Answer = unknown> = EventBody<Answer> & EventPlace;

/** Where a phase stands. One that waits for approval is still `working`. */
export type PhaseStatus = 'pending' | 'working' | 'completed' | 'failed' | 'skipped';

/** News of a phase, which goes by its path, such as `build/test`. */
export type PhaseEvent =
  /** The phase has begun. One that was paused or cut off begins again on resuming. */
  | { type: 'phase-start'; phase: string }
  /** An attempt has failed with `error`, and the one numbered `attempt` follows. */
  | { type: 'phase-retry'; phase: string; attempt: number; error: string }
  /** `done` of a fan-out's `total` items have finished. */
  | { type: 'phase-progress'; phase: string; done: number; total: number }
  /** The phase has ended. One that is skipped has no `phase-start`. */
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
  /** The workflow has begun, or with `resumed` goes on. `task` is its name and its input. */
  | { type: 'run-start'; task: string; workflow: string; phases: string[]; resumed?: true }
  | PhaseEvent
  /** The channel that a phase's agents share has a new `message` or a new `status`. */
  | ({ type: 'channel'; phase: string } & ChannelChange)
  /** The workflow has completed, failed or paused. */
  | { type: 'run-end'; result: WorkflowResult; workflow: string };

/** Any event, before it is given its place in a run. */
export type AnyEventBody = EventBody | WorkflowEventBody;

/** Any event that a journal holds: a workflow's own, or an agent's. */
export type RunEvent = (WorkflowEventBody & EventPlace) | AgentEvent;

/** Whether an event is an agent's or a toolsmith's, and not a workflow's own. */
export function isAgentEvent(event: RunEvent): event is AgentEvent {
  return !('workflow' in event || 'phase' in event);
}
