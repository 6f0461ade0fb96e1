import type { ApprovalHandler, ToolCall } from '../kernel/mediator.js';
import type { Usage } from '../models/model.js';
import type { Journal } from './journal.js';

/** What a run passes down to one that is nested in it. */
export interface Caller {
  journal: Journal;
  /** Absent above the outermost run. */
  runId?: string;
  /** Its own spending and limit, and those of each run above it. */
  accounts: { usage: Usage; maxTokens: number }[];
  /** The nearest handler at or above it. */
  onApproval: ApprovalHandler | undefined;
  /** That of the outermost run. */
  context?: unknown;
  handoffsLeft: number;
  /** The nested runs that it must wait for before it ends. */
  nested: Set<Promise<unknown>>;
}

/** Marks a tool that is given the {@link Caller}, and can be entered again where it was cut off. */
export const NESTS = Symbol.for('codewright.nests');

/** The key of the {@link Caller} in such a tool's context. */
export const CALLER = Symbol.for('codewright.caller');

/** Thrown where a call cannot go on until a person has decided. */
export class Paused extends Error {
  readonly approvals: ToolCall[];

  constructor(approvals: ToolCall[]) {
    super('the run is waiting for approval');
    this.approvals = approvals;
  }
}

/** What stands above a run that is nested in none. */
export function outermost(journal: Journal): Caller {
  const handoffsLeft = Number.POSITIVE_INFINITY;
  return { journal, accounts: [], onApproval: undefined, handoffsLeft, nested: new Set() };
}

/** Whether a run, or any above it, has used all of its tokens. */
export function isOverBudget({ accounts }: Caller): boolean {
  return accounts.some(({ usage, maxTokens }) => usage.totalTokens >= maxTokens);
}

/** Absent if the tool was called by something other than an agent. */
export function callerIn(context: object): Caller | undefined {
  return Reflect.get(context, CALLER);
}
