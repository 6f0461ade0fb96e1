import type { Message, Model, Usage } from '../models/model.js';
import type { FileInfo } from '../sandbox/cell-result.js';
import type { Sandbox } from '../sandbox/sandbox.js';
import type { Checked } from '../tools/schema.js';
import type { Dialect } from './dialects/dialect.js';
import type { EventBody } from './events.js';
import type { RunLimits } from './options.js';
import type { Workspace } from './workspace.js';

/** One run: what it works with, and what it has used so far. */
export interface Run<Answer> {
  readonly runId: string;
  readonly model: Model;
  readonly dialect: Dialect;
  readonly sandbox: Sandbox;
  readonly workspace: Workspace;
  readonly limits: RunLimits;
  /** The messages that come before the history. */
  readonly opening: Message[];
  readonly toolNames: string[];
  readonly hasOutputSchema: boolean;
  /** Aborts for the caller, and when the time budget is spent. */
  readonly signal: AbortSignal;
  emit(event: EventBody<never>): void;
  checkAnswer(value: unknown): Promise<Checked<Answer>>;

  steps: number;
  readonly usage: Usage;
  readonly files: Map<string, FileInfo>;
}
