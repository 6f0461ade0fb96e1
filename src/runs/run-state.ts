/**
 * The one reducer from a run's events to where it stands. The engine, the server, the command and
 * the console all read from it. Browsers load it, so it imports nothing of Node's.
 */

import type { Decision, ToolCall, ToolResult } from '../kernel/call-handler.js';
import type { CellResult, Display, FileInfo } from '../kernel/cell-result.js';
import { addUsage, noUsage, type Reply, type Usage } from '../models/model.js';
import type {
  AgentEvent,
  Origin,
  PhaseStatus,
  RunEvent,
  RunResult,
  WorkflowResult,
} from './events.js';

/** How far a call has got. */
export interface CallState extends ToolCall {
  origin: Origin;
  cell: CellState;
  needsApproval: boolean;
  decision?: Decision;
  /** Itself if it was approved, and the approved calls of the runs that are nested in it. */
  approved?: CallState[];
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
  /** The tail of its output, until it has a result. */
  printed: string;
  /** What it has shown, until it has a result. */
  displays: Display[];
  /** Those that it had shown when it last paused, and whose files were then stored. */
  shownAtPause?: Display[];
  calls: Map<string, CallState>;
  result?: CellResult;
}

/** A reply of the model's, and the cells that it led to. */
export interface StepState {
  kind: 'step';
  number: number;
  /** So far, while there is no `reply`. */
  text: string;
  reply?: Reply;
  cells: CellState[];
}

/** A phase of a workflow. */
export interface PhaseState {
  status: PhaseStatus;
  /** When it last began, as `Date.now()` gives it. */
  startedAt?: number;
  endedAt?: number;
  /** Why it failed. */
  error?: string | undefined;
  /** How many items of a fan-out have finished. */
  progress?: { done: number; total: number };
}

/** A handoff, a summary, or a phase's first start, retry or end, or a message on its channel. */
export type NoteState = { kind: 'note' } & EventOf<
  'handoff' | 'summary' | 'phase-start' | 'phase-retry' | 'phase-end' | 'channel'
>;

/** What one run has done: the outermost, or one that is nested. */
export interface PartState {
  kind: 'part';
  origin: Origin;
  /** Its latest `run-start`. */
  start?: EventOf<'run-start'>;
  /** What it came to, unless it has been resumed since. */
  ending?: RunResult | WorkflowResult;
  /** Set if it is an agent's or a toolsmith's, and has ended for good. */
  result?: RunResult;
  /** Its steps, its notes and the runs nested in it, in the order that they began. */
  items: (StepState | NoteState | PartState)[];
  /** By number. */
  steps: Map<number, StepState>;
  /** The number of the last step that has its reply. */
  replies: number;
  /** By number. */
  cells: Map<number, CellState>;
  lastCell?: CellState;
  /** Those that its finished cells made or changed, by name. */
  files: Map<string, FileInfo>;
  /** Those that they wrote and that were left out, such as any in `/tmp`: the reasons, by name. */
  leftOut: Map<string, string>;
  /** By path. */
  phases: Map<string, PhaseState>;
  /** With that of the runs nested in it. */
  usage: Usage;
}

type EventOf<Type> = Extract<RunEvent, { type: Type }>;

const MAX_PRINTED_CHARS = 20_000;

/** What a run and those nested in it have done. */
export class RunState {
  /** By id. */
  readonly calls = new Map<string, CallState>();
  last: RunEvent | undefined;
  readonly #parts = new Map<string, PartState>();

  constructor(events: readonly RunEvent[] = []) {
    for (const event of events) this.add(event);
  }

  /** Undefined for a run that has no event yet. */
  of(runId: string): PartState | undefined {
    return this.#parts.get(runId);
  }

  /** The outermost run and all those in it, in the order that they began. */
  get parts(): PartState[] {
    return [...this.#parts.values()];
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

    if ('phase' in event) addToPhase(part, event);
    else if ('id' in event) this.#addToCall(part, event);
    else if (event.type === 'run-start') begin(part, event);
    else if (event.type === 'run-end') end(part, event);
    else if (event.type === 'summary') part.items.push({ kind: 'note', ...event });
    else if (event.type !== 'model-usage') addToStep(part, event);

    if (event.type === 'handoff') part.items.push({ kind: 'note', ...event });
    if (!('usage' in event)) return;
    for (let payer = this.of(event.runId); payer; payer = this.of(payer.origin.parentId ?? '')) {
      addUsage(payer.usage, event.usage);
    }
  }

  /** Frees a part's finished cells, with their output and calls. Decided calls stay known. */
  forgetCells(runId: string): void {
    const part = this.of(runId);
    for (const { calls, step } of part?.cells.values() ?? []) {
      for (const call of calls.values()) if (!call.needsApproval) this.calls.delete(call.id);
      calls.clear();
      part?.steps.get(step)?.cells.splice(0);
    }
    part?.cells.clear();
  }

  #partOf({ runId, parentId }: Origin): PartState {
    const known = this.of(runId);
    if (known) return known;

    const part: PartState = {
      kind: 'part',
      origin: { runId, ...(parentId !== undefined && { parentId }) },
      items: [],
      steps: new Map(),
      replies: 0,
      cells: new Map(),
      files: new Map(),
      leftOut: new Map(),
      phases: new Map(),
      usage: noUsage(),
    };
    this.#parts.set(runId, part);
    if (parentId !== undefined) this.#partOf({ runId: parentId }).items.push(part);
    return part;
  }

  #addToCall({ origin, lastCell: cell }: PartState, event: Extract<AgentEvent, { id: string }>) {
    if (cell && 'input' in event && !this.calls.has(event.id)) {
      const { id, tool, input } = event;
      const call = { id, tool, input, origin, cell, needsApproval: false, hasStarted: false };
      cell.calls.set(id, call);
      this.calls.set(id, call);
    }
    const call = this.calls.get(event.id);
    if (!call) return;

    if (event.type === 'approval-request') call.needsApproval = true;
    if (event.type === 'tool-call') call.hasStarted = true;
    if (event.type === 'handoff') call.isHandoff = true;
    if (event.type === 'approval-result') {
      call.decision = { approved: event.approved, reason: event.reason };
      if (event.approved) this.#noteApproved(call);
      else call.settledAt = event.seq;
    }
    if (event.type === 'tool-result') {
      call.result = event;
      call.settledAt = event.seq;
    }
  }

  #noteApproved(call: CallState, within = call): void {
    within.approved ??= [];
    within.approved.push(call);
    const outer = this.calls.get(within.origin.runId);
    if (outer) this.#noteApproved(call, outer);
  }

  /** Whether anything still waits for this call. A nested run has the id of the call that began it. */
  #isOpen(call: CallState): boolean {
    const outer = this.calls.get(call.origin.runId);
    const isAwaited = call.isHandoff ?? !(call.result ?? call.cell.result);
    return isAwaited && (!outer || this.#isOpen(outer));
  }
}

function begin(part: PartState, event: EventOf<'run-start'>): void {
  part.start = event;
  part.ending = undefined;
  for (const path of 'phases' in event ? event.phases : []) {
    if (!part.phases.has(path)) part.phases.set(path, { status: 'pending' });
  }

  // A reply that was cut off is asked for again.
  const draft = part.steps.get(part.replies + 1);
  if (draft) draft.text = '';
}

function end(part: PartState, event: EventOf<'run-end'>): void {
  const { lastCell: cell } = part;
  if (cell && event.result.status === 'paused') cell.shownAtPause = [...cell.displays];
  part.ending = event.result;
  if (!('workflow' in event) && event.result.status !== 'paused') part.result = event.result;
}

function addToStep(
  part: PartState,
  event: EventOf<'text-delta' | 'reply' | 'cell-start' | 'output' | 'display' | 'cell-end'>,
): void {
  const cell = part.lastCell;
  switch (event.type) {
    case 'text-delta': {
      const step = stepOf(part, event.step);
      step.text = (event.restart ? '' : step.text) + event.text;
      return;
    }
    case 'reply': {
      const text = [event.commentary, event.text].filter(Boolean).join('\n\n');
      Object.assign(stepOf(part, event.step), { text, reply: event });
      part.replies = event.step;
      return;
    }
    case 'cell-start':
      part.lastCell = cellOf(part, event);
      Object.assign(part.lastCell, { printed: '', displays: [] });
      return;
    case 'output':
      if (cell) cell.printed = (cell.printed + event.text).slice(-MAX_PRINTED_CHARS);
      return;
    case 'display':
      cell?.displays.push(event);
      return;
    case 'cell-end':
      if (cell) Object.assign(cell, { result: event.result, printed: '', displays: [] });
      for (const file of event.result.files) part.files.set(file.name, file);
      for (const { name, reason } of event.result.leftOut ?? []) part.leftOut.set(name, reason);
  }
}

function stepOf(part: PartState, number: number): StepState {
  const known = part.steps.get(number);
  if (known) return known;

  const step: StepState = { kind: 'step', number, text: '', cells: [] };
  part.steps.set(number, step);
  part.items.push(step);
  return step;
}

function cellOf(part: PartState, event: EventOf<'cell-start'>): CellState {
  const { cell: number, step, language, code } = event;
  const known = part.cells.get(number);
  if (known) return known;

  const cell: CellState = {
    number,
    step,
    language,
    code,
    printed: '',
    displays: [],
    calls: new Map(),
  };
  part.cells.set(number, cell);
  stepOf(part, step).cells.push(cell);
  return cell;
}

function addToPhase({ phases, items }: PartState, event: Extract<RunEvent, { phase: string }>) {
  const phase = phases.get(event.phase) ?? { status: 'pending' };
  phases.set(event.phase, phase);

  if (event.type === 'phase-start') {
    if (phase.status === 'pending') items.push({ kind: 'note', ...event });
    phases.set(event.phase, { status: 'working', startedAt: event.time });
  } else if (event.type === 'phase-progress') {
    phase.status = 'working';
    phase.progress = { done: event.done, total: event.total };
  } else {
    if (event.type === 'phase-end') {
      Object.assign(phase, { status: event.status, error: event.error, endedAt: event.time });
    }
    if (event.type !== 'channel' || event.message) items.push({ kind: 'note', ...event });
  }
}

/** Whether a run has stopped short of its end. */
export function isResumable({ status }: { status: string }): boolean {
  return status === 'paused' || status === 'interrupted' || status === 'failed';
}
