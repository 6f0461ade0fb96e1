import type { Message, Model } from '../models/model.js';
import type { CellExtras } from '../sandbox/cell-extras.js';
import type { FileInfo } from '../sandbox/cell-result.js';
import type { Sandbox } from '../sandbox/sandbox.js';
import type { Checked } from '../tools/schema.js';
import type { Dialect } from './dialects/dialect.js';
import type { Checkpoint } from './durable/checkpoint.js';
import type { PastRun } from './durable/past.js';
import type { EventBody } from './events.js';
import type { History } from './history.js';
import type { RunLimits, RunOptions } from './options.js';
import type { Caller } from './team/caller.js';
import type { Specialist } from './team/specialist.js';
import type { Workspace } from './workspace.js';

/** One run: what it works with, and where it stands. */
export interface Run<Answer> {
  readonly runId: string;
  /** Its agent's. */
  readonly name: string | undefined;
  readonly model: Model;
  readonly dialect: Dialect;
  readonly sandbox: Sandbox;
  readonly workspace: Workspace;
  readonly limits: RunLimits;
  /** The messages that come before the history. */
  readonly opening: Message[];
  readonly toolNames: string[];
  readonly handoffs: readonly Specialist[];
  /** Defines the registry's tools in each cell, and counts their calls. */
  readonly library: Pick<CellExtras, 'define' | 'onUse'>;
  readonly outputOption: RunOptions['output'];
  /** This run, as those nested in it see it. */
  readonly caller: Caller;
  /** What it did before it was resumed. */
  readonly past: PastRun | undefined;
  /** Aborts for the caller, and when the time budget is spent. */
  readonly signal: AbortSignal;
  /** Whether the caller has stopped it. Like a killed run, it then journals no more. */
  isInterrupted(): boolean;
  emit(event: EventBody): void;
  /** In the middle of a step, only the time spent may be saved. */
  saveCheckpoint(options?: { onlyTime?: boolean }): void;
  checkAnswer(value: unknown): Promise<Checked<Answer>>;

  readonly history: History;
  readonly state: Omit<Checkpoint, 'history'>;
  /** Those that it has made or changed. */
  readonly files: Map<string, FileInfo>;
  /** A replay has diverged, and the model has yet to be told. */
  isLost: boolean;
}
