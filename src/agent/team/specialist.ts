import type { Earlier } from '../conversations.js';
import type { RunResult } from '../events.js';
import type { ToolLibrary } from '../library.js';
import type { AgentOptions, RunOptions } from '../options.js';
import type { Caller } from './caller.js';

/** The key of a {@link Specialist}. Registered, so that one from another copy of this package has it. */
export const SPECIALIST: unique symbol = Symbol.for('codewright.specialist');

/** What can be handed off to: an `Agent` with a name, or a `Toolsmith`. */
export interface HandoffTarget extends Partial<ToolLibrary> {
  readonly [SPECIALIST]: Specialist;
}

/** A task for an agent. */
export interface Job extends Pick<RunOptions, 'files' | 'output' | 'conversation'> {
  runId: string;
  task: string;
  handedOver?: Earlier & { message: string };
}

/** One who can do a job inside another's run. */
export interface Specialist {
  name: string;
  description: string | undefined;
  /** To be kept out of the store. */
  apiKey: string | undefined;
  /** What it was made with, if it is an agent. */
  options?: AgentOptions;
  performNested(job: Job, caller: Caller, signal: AbortSignal): Promise<RunResult>;
}
