import * as z from 'zod';
import type { Json } from '../../core/values.js';
import type { OutputFile } from '../../sandbox/kernel-files.js';
import type { Archive } from '../../store/archive.js';
import type { FileSlot, StoredFile } from '../../store/records.js';
import type { RunReader } from '../../store/run-reader.js';
import type { RunWriter } from '../../store/run-writer.js';
import type { AgentEvent, EventBody, Origin, RunResult } from '../events.js';
import type { Caller } from '../team/caller.js';
import { type Checkpoint, checkpoint } from './checkpoint.js';
import { Past } from './past.js';

/** Where a journal is kept. `reader` is there if the run is being resumed. */
export interface Storage {
  archive: Archive;
  writer: RunWriter;
  reader?: RunReader;
}

// Nothing depends on these until the next event, so they are written with that one.
const CAN_WAIT = ['text-delta', 'output', 'cell-start'];
const MAX_WAITING = 500;

const memo = z.object({ value: z.custom<Json>() });

/** The events of one run and of all those nested in it: numbered, stored, and then passed on. */
export class Journal {
  /** What had happened before this process took the run over. */
  readonly past: Past;
  readonly storage: Storage | undefined;
  readonly #push: (event: AgentEvent) => void;
  readonly #results = new Map<string, RunResult>();
  #seq: number;

  constructor(push: (event: AgentEvent) => void, storage?: Storage) {
    this.#push = push;
    this.storage = storage;
    this.past = new Past(storage?.reader?.events());
    this.#seq = Math.max(this.past.last?.seq ?? 0, storage?.reader?.reservedSeq() ?? 0);
  }

  /** Throws if the event could not be stored, and then what it announces must not happen. */
  emit(origin: Origin, body: EventBody): AgentEvent {
    const event = this.record(origin, body);
    this.#push(event);
    return event;
  }

  /** Like `emit`, for an event of any kind, which is the caller's to pass on. */
  record<Body extends { type: string }>(
    origin: Origin,
    body: Body,
  ): Body & Origin & { seq: number; time: number } {
    const event = { ...body, ...origin, seq: ++this.#seq, time: Date.now() };
    const writer = this.storage?.writer;
    writer?.addEvent(event);
    if (writer && (!CAN_WAIT.includes(event.type) || writer.backlog > MAX_WAITING)) {
      // Not even a power cut may lose the fact that a tool was started.
      writer.commit({ sync: event.type === 'tool-call' });
    }
    return event;
  }

  /** Keeps a value that a resumed run must not work out again. */
  remember(key: string, value: Json): void {
    this.storage?.writer.setCheckpoint(`memo ${key}`, { value });
    this.storage?.writer.commit();
  }

  /** What was remembered. Only a resumed run looks. */
  recall(key: string): Json | undefined {
    return this.storage?.reader?.checkpoint(`memo ${key}`, memo)?.value;
  }

  /** Emits `run-end`. After the outermost one, the run is free for another to drive. */
  end(origin: Origin, result: RunResult): void {
    const event = {
      type: 'run-end',
      result,
      ...origin,
      seq: ++this.#seq,
      time: Date.now(),
    } as const;
    const writer = this.storage?.writer;
    if (result.status !== 'paused') {
      this.#results.set(origin.runId, result);
      writer?.addFiles(origin.runId, 'result', result.files);
    }

    const files = result.files.map(({ data: _, ...file }) => file);
    writer?.addEvent({ ...event, result: { ...result, files } });
    if (origin.parentId === undefined) writer?.release(result.status);
    else writer?.commit();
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
    const result = this.past.of(runId)?.result;
    if (!result) return this.#results.get(runId);
    return {
      ...result,
      files: withBytes(result.files, this.storage?.reader?.files(runId, 'result')),
    };
  }

  checkpointOf(runId: string): Checkpoint | undefined {
    return this.storage?.reader?.checkpoint(runId, checkpoint);
  }

  /** It is written with the next event. */
  saveCheckpoint(runId: string, state: Checkpoint): void {
    this.storage?.writer.setCheckpoint(runId, state);
  }

  /** They are written with the next event. */
  saveFiles(runId: string, slot: FileSlot, files: readonly StoredFile[]): void {
    this.storage?.writer.addFiles(runId, slot, files);
  }
}

function withBytes(files: OutputFile[], stored: StoredFile[] = []): OutputFile[] {
  const bytes = new Map(stored.map(({ name, data }) => [name, data]));
  return files.map((file) => ({ ...file, data: bytes.get(file.name) ?? new Uint8Array() }));
}
