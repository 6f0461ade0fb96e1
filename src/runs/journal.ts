import * as z from 'zod';
import type { Json } from '../core/values.js';
import type { OutputFile } from '../kernel/kernel-files.js';
import type { Decision } from '../kernel/mediator.js';
import type { Archive, RunReader, RunWriter } from './archive.js';
import type { Caller } from './caller.js';
import type { AgentEvent, EventBody, Origin, RunEvent, RunResult } from './events.js';
import type { StoredFile } from './records.js';
import { RunState } from './run-state.js';

/** Where a journal is kept. */
export interface Storage {
  archive: Archive;
  writer: RunWriter;
  /** The run has events there already. */
  isResumed?: boolean;
  /** The archive ends with its agent, so a run in it can neither pause nor be resumed. */
  isScratch?: boolean;
  runId: string;
}

type Body<Event> = Event extends unknown ? Omit<Event, keyof Origin | 'seq' | 'time'> : never;

// Nothing depends on these until the next event, so they are written with that one.
const CAN_WAIT = ['text-delta', 'output', 'cell-start'];
const MAX_WAITING = 500;

const memo = z.object({ value: z.custom<Json>() });

/** The events of one run and of all those nested in it: numbered, stored, and then passed on. */
export class Journal {
  readonly state: RunState;
  readonly storage: Storage | undefined;
  /** Each is called when a call has been decided. */
  readonly onDecided = new Set<() => void>();
  readonly #push: (event: AgentEvent) => void;
  readonly #results = new Map<string, RunResult>();
  #reader: RunReader | undefined;
  #seq: number;

  constructor(push: (event: AgentEvent) => void, storage?: Storage) {
    this.#push = push;
    this.storage = storage;
    const earlier = storage?.isResumed ? this.reader : undefined;
    this.state = new RunState(earlier?.events());
    this.#seq = Math.max(this.state.last?.seq ?? 0, earlier?.reservedSeq() ?? 0);
    if (storage) storage.writer.onDecision = () => this.takeLeftDecisions();
  }

  /** Whether a call that nobody can decide now may wait in the store. */
  get canPause(): boolean {
    return this.storage !== undefined && !this.storage.isScratch;
  }

  /** Undefined with no storage, and until the run's first commit. */
  get reader(): RunReader | undefined {
    if (!this.#reader && this.storage?.archive.find(this.storage.runId)) {
      this.#reader = this.storage.archive.read(this.storage.runId, { revealKeys: true });
    }
    return this.#reader;
  }

  /** Throws if the event could not be stored, and then what it announces must not happen. */
  emit(origin: Origin, body: EventBody, time?: number): void {
    this.#push(this.record(origin, body, time));
  }

  /** Like `emit`, for an event of any kind, which is the caller's to pass on. */
  record<Given extends Body<RunEvent>>(
    origin: Origin,
    body: Given,
    time = Date.now(),
  ): Given & Origin & { seq: number; time: number } {
    const event = { ...body, ...origin, seq: ++this.#seq, time };
    const writer = this.storage?.writer;
    writer?.addEvent(event);
    if (writer && (!CAN_WAIT.includes(event.type) || writer.backlog > MAX_WAITING)) {
      // Not even a power cut may lose the fact that a tool was started.
      writer.commit({ sync: event.type === 'tool-call' });
    }
    if (event.type === 'reply') this.state.forgetCells(origin.runId);
    this.state.add(event);
    return event;
  }

  /** Journals those of the decisions whose calls still wait for one. */
  decide(decisions: Record<string, Decision>): void {
    const decided = this.state.undecided.filter(({ id }) => Object.hasOwn(decisions, id));
    for (const { id, tool, origin } of decided) {
      const { approved = false, reason } = decisions[id] ?? {};
      this.emit(origin, { type: 'approval-result', id, tool, approved, ...(reason && { reason }) });
    }
    if (decided.length > 0) for (const listener of [...this.onDecided]) listener();
  }

  /** Takes the decisions that were made while the run was at work. */
  takeLeftDecisions(): void {
    if (this.canPause) this.decide(this.reader?.leftDecisions() ?? {});
  }

  /** Keeps a value that a resumed run must not work out again. */
  remember(key: string, value: Json): void {
    this.storage?.writer.setCheckpoint(`memo ${key}`, { value });
    this.storage?.writer.commit();
  }

  /** What was remembered. Only a resumed run looks. */
  recall(key: string): Json | undefined {
    return this.storage?.isResumed
      ? this.reader?.checkpoint(`memo ${key}`, memo)?.value
      : undefined;
  }

  /** Emits `run-end`. After the outermost one, the run is free for another to drive. */
  end(origin: Origin, result: RunResult): void {
    const { runId, parentId } = origin;
    const event = {
      type: 'run-end',
      result,
      ...origin,
      seq: ++this.#seq,
      time: Date.now(),
    } as const;
    const writer = this.storage?.writer;
    if (result.status !== 'paused') {
      this.#results.set(runId, result);
      this.state.forgetCells(runId);
      writer?.addFiles(runId, 'result', result.files);
      if (parentId !== undefined) writer?.dropStates(runId);
    }

    writer?.addEvent(event);
    if (parentId === undefined) writer?.release(result.status);
    else writer?.commit();
    this.state.add(event);
    this.#push(event);
  }

  /** Performs a run inside another and emits its end, unless it has ended already. */
  async nest(runId: string, caller: Caller, perform: () => Promise<RunResult>): Promise<RunResult> {
    const known = this.resultOf(runId);
    if (known) return known;

    const running = perform().then((result) => {
      this.end({ runId, parentId: caller.runId }, result);
      return result;
    });
    caller.nested.add(running);
    return running.finally(() => caller.nested.delete(running));
  }

  /** The result of a run that has ended for good, in this process or before. */
  resultOf(runId: string): RunResult | undefined {
    const result = this.state.of(runId)?.result;
    if (!result || this.#results.has(runId)) return result;
    return { ...result, files: withBytes(result.files, this.reader?.files(runId, 'result')) };
  }
}

/**
 * One part's way into the journal. While a cell's state is being saved, all that comes after the
 * cell waits here. So the model need not wait, and yet nobody hears of a cell that a kill would undo.
 */
export class OrderedLog {
  readonly #journal: Journal;
  readonly #origin: Origin;
  #waiting: (() => void)[] | undefined;
  #settled: Promise<void> = Promise.resolve();

  constructor(journal: Journal, origin: Origin) {
    this.#journal = journal;
    this.#origin = origin;
  }

  /** Rejects if what was waited for has failed. Nothing after that is ever written. */
  get settled(): Promise<void> {
    return this.#settled;
  }

  readonly emit = (body: EventBody): void => {
    const time = Date.now();
    this.#inTurn(() => this.#journal.emit(this.#origin, body, time));
  };

  /** It is committed with the next event. */
  write(action: (writer: RunWriter) => void): void {
    const writer = this.#journal.storage?.writer;
    if (writer) this.#inTurn(() => action(writer));
  }

  /** Holds all back until `work` has settled. Call it only when that before has. */
  waitFor(work: Promise<void>): void {
    const waiting: (() => void)[] = [];
    this.#waiting = waiting;
    this.#settled = work.then(() => {
      for (const action of waiting) action();
      this.#waiting = undefined;
    });
    this.#settled.catch(() => {});
  }

  #inTurn(action: () => void): void {
    if (this.#waiting) this.#waiting.push(action);
    else action();
  }
}

function withBytes(files: OutputFile[], stored: StoredFile[] = []): OutputFile[] {
  const bytes = new Map(stored.map(({ name, data }) => [name, data]));
  return files.map((file) => ({ ...file, data: bytes.get(file.name) ?? new Uint8Array() }));
}
