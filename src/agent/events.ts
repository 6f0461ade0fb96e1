import type { Usage } from '../models/model.js';
import type { CellResult } from '../sandbox/cell-result.js';
import type { Output } from '../sandbox/cell-run.js';
import type { OutputFile } from '../sandbox/kernel-files.js';
import type { ToolCall, ToolResult } from '../sandbox/tool-calls.js';

/** Why a run ended. */
export type Ending<Answer> =
  { status: 'answered'; answer: Answer } | { status: 'step-limit' | 'budget'; answer?: undefined };

/** What a run came to. */
export type RunResult<Answer = unknown> = Ending<Answer> & {
  runId: string;
  /** How many replies the model gave. */
  steps: number;
  usage: Usage;
  files: OutputFile[];
};

/** An event, before it is given its place in a run. */
export type EventBody<Answer = unknown> =
  | { type: 'run-start'; task: string; model: string; backend: string; agent?: string }
  /** With `restart`, the model call is being made again, and this step's earlier text is void. */
  | { type: 'text-delta'; step: number; text: string; restart?: true }
  | { type: 'reply'; step: number; text: string; usage: Usage }
  | { type: 'cell-start'; step: number; language: string; code: string }
  | ({ type: 'output' } & Output)
  | ({ type: 'approval-request' } & ToolCall)
  | ({ type: 'tool-call' } & ToolCall)
  | ({ type: 'tool-result' } & ToolResult)
  | { type: 'cell-end'; step: number; result: CellResult }
  | { type: 'run-end'; result: RunResult<Answer> };

/** Something that happened in a run. `seq` counts from 1. Later releases may add types. */
export type AgentEvent<Answer = unknown> = EventBody<Answer> & { runId: string; seq: number };
