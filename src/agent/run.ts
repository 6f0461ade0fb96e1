import type { Sandbox } from '../backends/sandbox.js';
import type { CellExtras } from '../kernel/cell-extras.js';
import type { FileInfo } from '../kernel/cell-result.js';
import type { Message, Model } from '../models/model.js';
import type { StoredState } from '../runs/archive.js';
import type { Caller } from '../runs/caller.js';
import type { OrderedLog } from '../runs/journal.js';
import type { Checked } from '../tools/schema.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Dialect } from './dialects/dialect.js';
import type { History } from './history.js';
import type { RunLimits, RunOptions } from './options.js';
import type { RestorePoint } from './restore-point.js';
import type { Beginning, Progress } from './steps.js';
import type { Specialist } from './team/specialist.js';
import type { Workspace } from './workspace.js';

/** One run: what it works with, and where it stands. */
export interface Run<Answer> {
  readonly runId: string;
  /** Its agent's. */
  readonly name: string | undefined;
  readonly conversation: string | undefined;
  readonly model: Model;
  readonly dialect: Dialect;
  readonly sandbox: Sandbox;
  readonly workspace: Workspace;
  readonly limits: RunLimits;
  readonly beginning: Beginning;
  /** The messages that come before the history. */
  readonly opening: Message[];
  readonly toolbox: Toolbox;
  readonly toolNames: string[];
  readonly handoffs: readonly Specialist[];
  /** Defines the registry's tools in each cell, and counts their calls. */
  readonly library: Pick<CellExtras, 'define' | 'onUse'>;
  readonly outputOption: RunOptions['output'];
  /** This run, as those nested in it see it. */
  readonly caller: Caller;
  /** Aborts for the caller, and when the time budget is spent. */
  readonly signal: AbortSignal;
  /** Whether the caller has stopped it. Like a killed run, it then journals no more. */
  isInterrupted(): boolean;
  readonly log: OrderedLog;
  /** Between two steps, logs what has been added to the history. */
  record(): void;
  /** The latest of its own states that is wanted. */
  restorePoint(isWanted?: (state: StoredState) => boolean): RestorePoint;
  checkAnswer(value: unknown): Promise<Checked<Answer>>;

  readonly history: History;
  readonly state: Progress;
  /** Those that it has made or changed. */
  readonly files: Map<string, FileInfo>;
  /** It was resumed with no saved state, so a cell that was cut off cannot be run again. */
  hasLostVariables: boolean;
}
