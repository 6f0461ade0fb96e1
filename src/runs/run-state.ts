/** The one reducer from a run's events to where it stands. */

import type { CellResult, FileInfo } from '../kernel/cell-result.js';
import type { Decision, ToolCall, ToolResult } from '../kernel/mediator.js';
import { addUsage, noUsage, type Reply, type Usage } from '../models/model.js';
import {
  type AgentEvent,
  isAgentEvent,
  type Origin,
  type RunEvent,
  type RunResult,
} from './events.js';

/** How far a call has got. */
export interface CallState extends ToolCall {
  origin: Origin;
  cell: CellState;
  needsApproval: boolean;
  decision?: Decision;
  hasStarted: boolean;
  result?: ToolResult;
  /** The `seq` of its result or its denial. */
  settledAt?: number;
  isHandoff?: true;
}

/** A cell that has begun. Until it has a result, it is running or was cut off. */
export interface CellState {
  number: number;
  step: number;
  language: string;
  code: string;
  calls: Map<string, CallState>;
  result?: CellResult;
}

/** What one run has done. */
export interface PartState {
  origin: Origin;
  /** Differs each time that the run is begun or resumed. */
  epoch?: string;
  /** By step. */
  replies: Map<number, Reply>;
  steps: number;
  /** By number. */
  cells: Map<number, CellState>;
  lastCell?: CellState;
  /** Those that its finished cells made or changed, by name. */
  files: Map<string, FileInfo>;
  /** With that of the runs nested in it. */
  usage: Usage;
  /** Set if it has ended for good. */
  result?: RunResult;
}

/** What a run and those nested in it have done. */
export class RunState {
  readonly calls = new Map<string, CallState>();
  last: RunEvent | undefined;
  readonly #parts = new Map<string, PartState>();

  constructor(events: readonly RunEvent[] = []) {
    for (const event of events) this.add(event);
  }

  of(runId: string): PartState | undefined {
    return this.#parts.get(runId);
  }

  /** The calls that wait for a decision. */
  get undecided(): CallState[] {
    return [...this.calls.values()].filter(
      (call) => call.needsApproval && !call.decision && this.#isOpen(call),
    );
  }

  /** The same calls, as a user is shown them. */
  get approvals(): ToolCall[] {
    return this.undecided.map(({ id, tool, input }) => ({ id, tool, input }));
  }

  add(event: RunEvent): void {
    this.last = event;
    const part = this.#partOf(event);
    if (!isAgentEvent(event)) return;

    if (event.type === 'run-start') {
      part.epoch = `${event.seq} ${event.time}`;
    } else if (event.type === 'reply') {
      part.replies.set(event.step, event);
      part.steps = event.step;
      let payer: PartState | undefined = part;
      for (; payer; payer = this.of(payer.origin.parentId ?? ''))
        addUsage(payer.usage, event.usage);
    } else if (event.type === 'cell-start') {
      const { cell: number, step, language, code } = event;
      part.lastCell = part.cells.get(number) ?? { number, step, language, code, calls: new Map() };
      part.cells.set(number, part.lastCell);
    } else if (event.type === 'cell-end') {
      if (part.lastCell) part.lastCell.result = event.result;
      for (const file of event.result.files) part.files.set(file.name, file);
    } else if (event.type === 'run-end') {
      if (event.result.status !== 'paused') part.result = event.result;
    } else if ('id' in event) {
      const call = this.#callOf(event, part);
      if (call) advance(call, event);
    }
  }

  /** Lets go of what a part's earlier steps printed and were given, which it will not need again. */
  forgetCells(runId: string): void {
    const part = this.of(runId);
    for (const call of [...(part?.cells.values() ?? [])].flatMap(({ calls }) => [
      ...calls.values(),
    ])) {
      if (!call.needsApproval) this.calls.delete(call.id);
      call.cell.calls.delete(call.id);
    }
    part?.cells.clear();
  }

  #partOf({ runId, parentId }: Origin): PartState {
    const part = this.of(runId) ?? {
      origin: { runId, ...(parentId !== undefined && { parentId }) },
      replies: new Map(),
      steps: 0,
      cells: new Map(),
      files: new Map(),
      usage: noUsage(),
    };
    this.#parts.set(runId, part);
    return part;
  }

  #callOf(event: Extract<AgentEvent, { id: string }>, { origin, lastCell: cell }: PartState) {
    if (cell && 'input' in event && !this.calls.has(event.id)) {
      const { id, tool, input } = event;
      const call = { id, tool, input, origin, cell, needsApproval: false, hasStarted: false };
      cell.calls.set(id, call);
      this.calls.set(id, call);
    }
    return this.calls.get(event.id);
  }

  #isOpen(call: CallState): boolean {
    const outer = this.calls.get(call.origin.runId);
    return (
      (call.isHandoff ?? !(call.result ?? call.cell.result)) && (!outer || this.#isOpen(outer))
    );
  }
}

function advance(call: CallState, event: AgentEvent): void {
  if (event.type === 'approval-request') call.needsApproval = true;
  if (event.type === 'tool-call') call.hasStarted = true;
  if (event.type === 'handoff') call.isHandoff = true;
  if (event.type === 'approval-result') {
    call.decision = { approved: event.approved, reason: event.reason };
    if (!event.approved) call.settledAt = event.seq;
  }
  if (event.type === 'tool-result') {
    call.result = event;
    call.settledAt = event.seq;
  }
}
