import { addUsage, noUsage, type Reply, type Usage } from '../../models/model.js';
import type { CellResult } from '../../sandbox/cell-result.js';
import type { Decision, ToolCall, ToolResult } from '../../sandbox/mediator.js';
import { OUTLIVED_CELL } from '../../sandbox/tool-calls.js';
import type { StoredEvent } from '../../store/records.js';
import type { RunReader } from '../../store/run-reader.js';
import type { AgentEvent, Origin, RunResult } from '../events.js';

/** How far a call got. */
export interface PastCall extends ToolCall {
  origin: Origin;
  cell: PastCell;
  needsApproval: boolean;
  decision?: Decision;
  hasStarted: boolean;
  result?: ToolResult;
  isHandoff?: true;
}

/** A cell that began. It was cut off if it has no result. */
export interface PastCell {
  number: number;
  step: number;
  language: string;
  code: string;
  calls: Map<string, PastCall>;
  /** The ids of the calls that were answered or denied while the code still ran, in that order. */
  settled: string[];
  /** The longest that it has been seen to run. */
  spanMs: number;
  startedAt: number;
  result?: CellResult;
}

/** What one run had done. */
export interface PastRun {
  origin: Origin;
  /** By step. */
  replies: Map<number, Reply>;
  cells: PastCell[];
  /** With that of the runs nested in it. */
  usage: Usage;
  /** Set if it ended for good. Its files have no bytes. */
  result?: RunResult;
}

/** What a run and those nested in it had done, read from their events. */
export class Past {
  readonly calls = new Map<string, PastCall>();
  readonly #runs = new Map<string, PastRun>();
  last: AgentEvent | undefined;

  constructor(events: readonly StoredEvent[] = []) {
    for (const event of events) this.add(asAgentEvent(event));
  }

  of(runId: string): PastRun | undefined {
    return this.#runs.get(runId);
  }

  /** The calls that wait for a decision, and that a resumed run would come to again. */
  get undecided(): PastCall[] {
    return [...this.calls.values()].filter(
      (call) => call.needsApproval && !call.decision && this.#isOpen(call),
    );
  }

  /** The same calls, as a user is shown them. */
  get approvals(): ToolCall[] {
    return this.undecided.map(({ id, tool, input }) => ({ id, tool, input }));
  }

  add(event: AgentEvent): void {
    this.last = event;
    const run = this.#runOf(event);
    const call = 'id' in event ? this.#callOf(event, run) : undefined;

    const current = run.cells.at(-1);
    if (
      current &&
      !current.result &&
      /^(output|tool-call|approval-request|cell-end)$/.test(event.type)
    ) {
      current.spanMs = Math.max(current.spanMs, event.time - current.startedAt);
    }

    if (event.type === 'reply') {
      run.replies.set(event.step, event);
      for (let each: PastRun | undefined = run; each; each = this.of(each.origin.parentId ?? '')) {
        addUsage(each.usage, event.usage);
      }
    } else if (event.type === 'cell-start') {
      const { cell: number, step, language, code } = event;
      const blank = { number, step, language, code, calls: new Map(), settled: [], spanMs: 0 };
      run.cells[number - 1] = Object.assign(run.cells[number - 1] ?? blank, {
        startedAt: event.time,
      });
    } else if (event.type === 'cell-end') {
      const cell = run.cells[event.cell - 1];
      if (cell) cell.result = event.result;
    } else if (event.type === 'run-end') {
      if (event.result.status !== 'paused') run.result = event.result;
    } else if (call) {
      advance(call, event);
    }
  }

  #runOf({ runId, parentId }: Origin): PastRun {
    const origin = { runId, ...(parentId !== undefined && { parentId }) };
    const run = this.of(runId) ?? { origin, replies: new Map(), cells: [], usage: noUsage() };
    this.#runs.set(runId, run);
    return run;
  }

  #callOf(event: Extract<AgentEvent, { id: string }>, { origin, cells }: PastRun) {
    const cell = cells.at(-1);
    if (cell && 'input' in event && !this.calls.has(event.id)) {
      const { id, tool, input } = event;
      const call = { id, tool, input, origin, cell, needsApproval: false, hasStarted: false };
      cell.calls.set(id, call);
      this.calls.set(id, call);
    }
    return this.calls.get(event.id);
  }

  #isOpen(call: PastCall): boolean {
    const outer = this.calls.get(call.origin.runId);
    return (
      (call.isHandoff ?? !(call.result ?? call.cell.result)) && (!outer || this.#isOpen(outer))
    );
  }
}

/** The ids of a stored run's calls that wait for a decision. */
export function waitingIds(reader: RunReader): string[] {
  return new Past(reader.events()).undecided.map(({ id }) => id);
}

/** A store holds only the events that a journal gave it. */
export function asAgentEvent(event: StoredEvent): AgentEvent {
  return event as StoredEvent & AgentEvent;
}

function advance(call: PastCall, event: AgentEvent): void {
  if (event.type === 'approval-request') call.needsApproval = true;
  if (event.type === 'tool-call') call.hasStarted = true;
  if (event.type === 'handoff') call.isHandoff = true;
  if (event.type === 'approval-result') {
    call.decision = { approved: event.approved, reason: event.reason };
    if (!event.approved) call.cell.settled.push(call.id);
  }
  if (event.type === 'tool-result') {
    call.result = event;
    if (!('error' in event) || event.error !== OUTLIVED_CELL) call.cell.settled.push(call.id);
  }
}
