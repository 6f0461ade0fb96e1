import type { Reply, Usage } from '../models/model.js';
import type { CellResult } from '../sandbox/cell-result.js';
import type { Output } from '../sandbox/cell-run.js';
import type { OutputFile } from '../sandbox/kernel-files.js';
import type { Decision, ToolCall, ToolResult } from '../sandbox/mediator.js';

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
  /** `cell` counts from 1. One that was cut off starts again on resuming, and prints again. */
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
