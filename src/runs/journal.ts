import type * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import type { Decision, ToolCall } from '../kernel/call-handler.js';
import { type Changes, packChanges, unpackChanges } from '../kernel/workspace/changes.js';
import type { AnyEventBody, Origin, RunEvent, RunResult, WorkflowResult } from './events.js';
import { RunState } from './run-state.js';
import { filesIn, type RunReader, type RunStorage, type RunWriter } from './storage.js';

/** A piece of work that runs the user's own code, or another run. */
export type Work =
  | { kind: 'call'; runId: string; id: string }
  | { kind: 'phase'; phase: string }
  /** A phase runs an agent. */
  | { kind: 'ask'; phase: string; runId: string; agent: object; signal: AbortSignal };

/** Whoever follows a run. */
export interface RunListener {
  onEvent(event: RunEvent): void;
  /** Calls `perform` and gives what that does, in an async context of its choice, such as a span's. */
  around?<Result>(work: Work, perform: () => Result): Result;
}

/** Where a journal is kept. */
export interface Keeping {
  writer: RunWriter;
  /** The other runs there, which a conversation's turn looks back at. */
  storage?: RunStorage;
  /** The storage ends with its agent, so a run in it can neither pause nor be resumed. */
  isScratch?: boolean;
  /** Those that the run has already. */
  events?: RunEvent[];
  /** Whose run it is, on a server that has users. */
  user?: string | undefined;
}

// Nothing depends on these until the next event, so they are committed with that one.
const CAN_WAIT = ['text-delta', 'output', 'display', 'cell-start'];
const MAX_WAITING = 500;
// No file of a kernel's can have this name.
const CHANGES_FILE = '/changes';

/** The events of one run and of all those nested in it: numbered, stored, and then passed on. */
export class Journal {
  readonly state: RunState;
  readonly writer: RunWriter | undefined;
  readonly storage: RunStorage | undefined;
  readonly user: string | undefined;
  /** Whether a call that nobody can decide now may wait in the store. */
  readonly canPause: boolean;
  /** Each is called when a call has been decided. */
  readonly onDecided = new Set<() => void>();
  readonly #listener: RunListener | undefined;
  /** The runs that have ended in this process, whose results hold their files' bytes. */
  readonly #endedHere = new Set<string>();
  #seq: number;
  #waiting = 0;

  constructor(listener?: RunListener, keeping?: Keeping) {
    this.#listener = listener;
    this.writer = keeping?.writer;
    this.storage = keeping?.storage;
    this.user = keeping?.user;
    this.canPause = keeping !== undefined && !keeping.isScratch;
    this.state = new RunState(keeping?.events);
    this.#seq = Math.max(this.state.last?.seq ?? 0, this.reader?.shownSeq() ?? 0);
    if (this.writer) this.writer.onDecision = () => this.takeLeftDecisions();
  }

  get reader(): RunReader | undefined {
    return this.writer?.reader;
  }

  /** Throws if the event could not be stored, and then what it announces must not happen. */
  emit(origin: Origin, body: AnyEventBody, time = Date.now()): void {
    const event = { ...body, ...origin, seq: ++this.#seq, time };
    this.writer?.addEvent(event);
    if ('usage' in body) this.charge(body.usage.totalTokens);
    if (!CAN_WAIT.includes(event.type) || ++this.#waiting > MAX_WAITING) {
      // Not even a power cut may lose the fact that a tool was started.
      this.writer?.commit({ sync: event.type === 'tool-call' });
      this.#waiting = 0;
    }
    if (event.type === 'reply') this.state.forgetCells(origin.runId);
    this.#pass(event);
  }

  /** Counts tokens against the run's user, if it has one. */
  charge(tokens: number): void {
    if (this.user !== undefined) this.writer?.addTokens?.(tokens);
  }

  /** Emits `run-end`. After the outermost one, the run is free for another to drive. */
  async end(origin: Origin, result: RunResult | WorkflowResult): Promise<void> {
    const { runId, parentId } = origin;
    const { writer } = this;
    const head = { type: 'run-end', ...origin, seq: ++this.#seq, time: Date.now() } as const;
    const start = this.state.of(runId)?.start;
    const workflow = start && 'workflow' in start ? start.workflow : '';
    const event = 'phases' in result ? { ...head, result, workflow } : { ...head, result };

    if ('files' in result && result.status !== 'paused') {
      this.#endedHere.add(runId);
      this.state.forgetCells(runId);
      writer?.addFiles(runId, 'result', result.files);
      if (result.changes) {
        writer?.addFiles(runId, 'changes', [
          { name: CHANGES_FILE, data: packChanges(result.changes) },
        ]);
      }
      if (parentId !== undefined) writer?.dropStates(runId);
    }
    writer?.addEvent(withoutBytes(event));
    if (parentId !== undefined) writer?.commit();
    else
      await writer?.release(result.status, 'error' in result ? result.error?.message : undefined);
    this.#pass(event);
  }

  /** The result of an agent's or a toolsmith's run that has ended for good, here or before. */
  async resultOf(runId: string): Promise<RunResult | undefined> {
    const result = this.state.of(runId)?.result;
    if (!result || !this.reader || this.#endedHere.has(runId)) return result;

    const kept = await filesIn(this.reader, runId, 'result');
    const bytes = new Map(kept.map((file) => [file.name, file]));
    const files = result.files.map((file) => {
      const stored = bytes.get(file.name);
      if (stored) return { ...file, data: stored.data };
      const message = `The file ${JSON.stringify(file.name)}, which an agent made before this run was cut off, was not kept. Run it again.`;
      throw new CodewrightError('state-gone', message);
    });
    return {
      ...result,
      files,
      ...(result.changes && { changes: await changesOf(this.reader, runId) }),
    };
  }

  /** Journals those of the decisions whose calls still wait for one. */
  decide(decisions: Record<string, Decision>): void {
    const decided = this.state.undecided.filter(({ id }) => Object.hasOwn(decisions, id));
    for (const call of decided) this.emit(call.origin, decisionEvent(call, decisions[call.id]));
    if (decided.length > 0) for (const listener of [...this.onDecided]) listener();
  }

  /** Takes the decisions that were made while the run was at work. */
  takeLeftDecisions(): void {
    if (this.canPause) this.decide(this.reader?.leftDecisions() ?? {});
  }

  /** Calls `perform` by way of the listener, which may want to choose its async context. */
  around<Result>(work: Work, perform: () => Result): Result {
    return this.#listener?.around ? this.#listener.around(work, perform) : perform();
  }

  #pass(event: RunEvent): void {
    this.state.add(event);
    this.#listener?.onEvent(event);
  }
}

/** The event that tells of a decision on a call. */
export function decisionEvent({ id, tool }: ToolCall, decision?: Decision): AnyEventBody {
  const { approved = false, reason } = decision ?? {};
  return { type: 'approval-result', id, tool, approved, ...(reason && { reason }) };
}

/** What a part has recorded under a name, oldest first. */
export function recordsIn<Shape>(
  reader: RunReader | undefined,
  part: string,
  name: string,
  shape: z.ZodType<Shape>,
): Shape[] {
  return (reader?.records(part, name) ?? []).map((value) => {
    const { success, data, error } = shape.safeParse(value);
    if (success) return data;
    const message = `The store is damaged: the record "${name}" of the run ${JSON.stringify(part)} is malformed. Restore it from a backup, or delete that run.`;
    throw new CodewrightError('store-failed', message, { cause: error });
  });
}

/** The changes to a workspace that a part ended with, if it had one. */
export async function changesOf(reader: RunReader, part: string): Promise<Changes | undefined> {
  const file = await reader.file(CHANGES_FILE, { part, slot: 'changes' });
  return file && unpackChanges(file.data);
}

/** A result's files and changes are kept apart from its event. */
function withoutBytes(event: Extract<RunEvent, { type: 'run-end' }>): RunEvent {
  if ('workflow' in event) return event;
  const files = event.result.files.map(({ data: _, ...file }) => file);
  // A stored event has this shape, and `resultOf` puts the bytes back.
  const result = { ...event.result, files: files as RunResult['files'] };
  if (result.changes) result.changes = { files: result.changes.files } as Changes;
  return { ...event, result };
}
