/** A run's events, folded into what the page shows. */

import type { Decision, ToolCall, ToolResult } from '../../kernel/call-handler.js';
import type { CellResult } from '../../kernel/cell-result.js';
import type { RunEvent } from '../../runs/events.js';

/** A tool call, and how far it has got. */
export interface Call extends ToolCall {
  thread: Thread;
  isAsking?: boolean;
  decision?: Decision;
  result?: ToolResult;
}

/** A block of code, and what has come of it so far. */
export interface Cell {
  number: number;
  language: string;
  code: string;
  /** Its tail, until there is a result. */
  printed: string;
  calls: Call[];
  result?: CellResult;
}

/** One reply, and its cells. */
export interface Step {
  kind: 'step';
  number: number;
  text: string;
  cells: Cell[];
}

/** A line about a phase, or a message on its channel. */
export interface Note {
  kind: 'note';
  from: string;
  text: string;
  status?: string;
}

/** The outermost run, or one that is nested. */
export interface Thread {
  kind: 'thread';
  runId: string;
  agent?: string;
  task?: string;
  model?: string;
  backend?: string;
  items: (Step | Note | Thread)[];
}

const MAX_PRINTED_CHARS = 20_000;

/** Takes a run's events in order, and keeps what they come to. */
export class Transcript {
  readonly root: Thread;
  /** A workflow's phases, by path. */
  readonly phases = new Map<string, { status: string; progress?: string }>();
  readonly calls = new Map<string, Call>();
  readonly #threads = new Map<string, Thread>();
  /** Steps whose reply is still streaming. */
  readonly #drafts = new WeakSet<Step>();

  constructor(runId: string) {
    this.root = this.#threadOf({ runId });
  }

  add(event: RunEvent): void {
    const thread = this.#threadOf(event);
    const cell = () => thread.items.findLast((item) => item.kind === 'step')?.cells.at(-1);
    const note = (from: string, text: string, status?: string) =>
      thread.items.push({ kind: 'note', from, text, status });

    switch (event.type) {
      case 'run-start':
        if ('model' in event) {
          const { agent, task, model, backend } = event;
          Object.assign(thread, { agent, task, model, backend });
        }
        // A reply that was cut off is asked for again.
        this.#dropDraft(thread);
        break;
      case 'text-delta': {
        const step = stepOf(thread, event.step);
        step.text = (event.restart ? '' : step.text) + event.text;
        this.#drafts.add(step);
        break;
      }
      case 'reply':
        this.#drafts.delete(Object.assign(stepOf(thread, event.step), { text: event.text }));
        break;
      case 'cell-start': {
        const { cell: number, language, code } = event;
        const { cells } = stepOf(thread, event.step);
        const begun = cells.find((each) => each.number === number);
        if (begun) begun.printed = '';
        else cells.push({ number, language, code, printed: '', calls: [] });
        break;
      }
      case 'output': {
        const current = cell();
        if (current) current.printed = (current.printed + event.text).slice(-MAX_PRINTED_CHARS);
        break;
      }
      case 'approval-request':
      case 'tool-call': {
        const call = this.calls.get(event.id) ?? {
          id: event.id,
          tool: event.tool,
          input: event.input,
          thread,
        };
        if (!this.calls.has(call.id)) cell()?.calls.push(call);
        this.calls.set(
          call.id,
          Object.assign(call, { isAsking: event.type === 'approval-request' }),
        );
        break;
      }
      case 'approval-result':
        Object.assign(this.calls.get(event.id) ?? {}, { decision: event, isAsking: false });
        break;
      case 'tool-result':
        Object.assign(this.calls.get(event.id) ?? {}, { result: event });
        break;
      case 'cell-end':
        Object.assign(cell() ?? {}, { result: event.result });
        break;
      case 'phase-start':
        this.phases.set(event.phase, { status: 'working' });
        break;
      case 'phase-progress':
        this.phases.set(event.phase, {
          status: 'working',
          progress: `${event.done} of ${event.total}`,
        });
        break;
      case 'phase-retry':
        note(event.phase, `${event.error}\nAttempt ${event.attempt} follows.`, 'failed');
        break;
      case 'phase-end':
        this.phases.set(event.phase, { status: event.status });
        note(event.phase, event.error ?? '', event.status);
        break;
      case 'channel':
        if (event.message) note(event.message.from, event.message.text);
        break;
    }
  }

  #dropDraft({ items }: Thread): void {
    const last = items.at(-1);
    if (last?.kind === 'step' && this.#drafts.has(last)) items.pop();
  }

  #threadOf({ runId, parentId }: { runId: string; parentId?: string }): Thread {
    const known = this.#threads.get(runId);
    if (known) return known;
    const thread: Thread = { kind: 'thread', runId, items: [] };
    this.#threads.set(runId, thread);
    if (parentId !== undefined) this.#threadOf({ runId: parentId }).items.push(thread);
    return thread;
  }
}

function stepOf({ items }: Thread, number: number): Step {
  const last = items.findLast((item) => item.kind === 'step');
  if (last?.number === number) return last;
  const step: Step = { kind: 'step', number, text: '', cells: [] };
  items.push(step);
  return step;
}
