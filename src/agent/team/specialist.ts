import type { Caller } from '../../runs/caller.js';
import type { RunResult } from '../../runs/events.js';
import type { TurnEntry } from '../../runs/memory.js';
import type { AgentOptions, RunOptions } from '../options.js';

/**
 * The key of a {@link Specialist}. Registered, so that one from another copy of this package has
 * it.
 */
export const SPECIALIST: unique symbol = Symbol.for('codewright.specialist');

/** What can be handed off to: an `Agent` with a name, or a `Toolsmith`. */
export interface HandoffTarget {
  readonly [SPECIALIST]: unknown;
}

/** The part of an agent or a toolsmith that is not for users, and so not in its type. */
export function specialistIn(target: HandoffTarget): Specialist {
  return target[SPECIALIST] as Specialist;
}

/** Whether this is an agent or a toolsmith, from any copy of this package. */
export function isHandoffTarget(given: unknown): given is HandoffTarget {
  return SPECIALIST in Object(given);
}

/** A task for an agent. */
export interface Job
  extends Pick<RunOptions, 'files' | 'output' | 'conversation' | 'from' | 'context'> {
  runId: string;
  task: string;
  /** What came before, what its model is told about that, and what the other agent said. */
  handedOver?: { history: TurnEntry[]; note: string; message: string };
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
