import * as z from 'zod';
import { encodeValue } from '../core/values.js';
import type { CheckedCall } from '../kernel/call-handler.js';
import type { CellResult, Display } from '../kernel/cell-result.js';
import type { Output } from '../kernel/cell-run.js';
import type { OutputFile } from '../kernel/files.js';
import type { RunCellOptions, RunKernel } from '../kernel/kernel.js';
import { hashOf } from '../kernel/state/chunks.js';
import { CallGate, type CallSite } from '../runs/call-gate.js';
import { callNamer } from '../runs/call-ids.js';
import { Retrace } from '../runs/retrace.js';
import type { Run } from '../runs/run.js';
import type { CallState, CellState } from '../runs/run-state.js';
import type { Dialect } from './dialects.js';
import type { CallRecord } from './observation.js';

const trace = z.object({
  readings: z.array(z.string()).optional(),
  /** A call that needs approval, with its arguments as the code gave them, encoded. */
  call: z.object({ id: z.string(), given: z.unknown() }).optional(),
  /** What it had printed when it paused. */
  printed: z.string().optional(),
  /** The calls that it then waited for, and a digest of the files that it had written, if any. */
  pause: z.object({ calls: z.array(z.string()), files: z.string().optional() }).optional(),
});

/** What a cell leaves beside its events, in case it has to be taken up in another kernel. */
export type Trace = z.infer<typeof trace>;

type Shown = ({ type: 'output' } & Output) | ({ type: 'display' } & Display);

/** A call with all that the journal knows of it. */
export type KnownCall = CallRecord & { call: CallState };

/** A cell, and what it is run with. */
export interface CellPlan {
  runId: string;
  number: number;
  language: string;
  code: string;
  seed: number;
  /** Those that it made before it was cut off. */
  earlierCalls: ReadonlyMap<string, CallState>;
  earlierPause: Trace['pause'];
  options: Pick<RunCellOptions, 'define' | 'onUse' | 'readings' | 'answerShape'>;
}

/** The traces of a cell, in order. */
export function tracesOf(run: Run, cell: number): Trace[] {
  return run.recorded(`cell ${cell}`, trace);
}

/** A cell's calls that were started. */
export function callsOf(cell: CellState | undefined, dialect: Dialect): KnownCall[] {
  return recordsOf([...(cell?.calls.values() ?? [])], dialect);
}

/** Those that were approved and started, among these calls and in the runs nested in them. */
export function approvedIn(calls: CallState[], dialect: Dialect): CallRecord[] {
  return recordsOf(
    calls.flatMap(({ approved = [] }) => approved),
    dialect,
  );
}

function recordsOf(calls: CallState[], dialect: Dialect): KnownCall[] {
  return calls
    .filter(({ hasStarted }) => hasStarted)
    .map((call) => ({ name: dialect.toToolName(call.tool), call, result: call.result }));
}

/** Tells whether two sets of files are the same. Undefined for none. */
export function digestOf(files: readonly OutputFile[]): string | undefined {
  const lines = files.map(({ name, data }) => `${hashOf(data)} ${name}\n`).sort();
  return lines.length > 0 ? hashOf(Buffer.from(lines.join(''))) : undefined;
}

/** A cell in a kernel. It outlives a pause of its run, and is then attached to the resumed one. */
export class LiveCell {
  readonly gate = new CallGate();
  readonly number: number;
  readonly result: Promise<CellResult>;
  /** Set once it has ended. */
  ended: CellResult | undefined;
  readonly #retrace: Retrace;
  readonly #stop = new AbortController();
  readonly #shown: Shown[] = [];
  #readings: string[] = [];
  #run: Run | undefined;
  /** The `run-start` of the run that it was last attached to. */
  #start: { seq: number; time: number } | undefined;

  constructor(kernel: RunKernel, plan: CellPlan) {
    const { runId, number, language, code, seed, earlierCalls, earlierPause, options } = plan;
    const idOf = callNamer(runId, seed, number);
    this.number = number;
    const isSame = () => this.#hasWritten(kernel, earlierPause?.files);
    const pause = earlierPause?.files ? { calls: earlierPause.calls, isSame } : undefined;
    this.#retrace = new Retrace(earlierCalls, pause);

    this.result = kernel
      .run(code, {
        language,
        runId,
        signal: this.#stop.signal,
        onOutput: (output) => this.#show({ type: 'output', ...output }),
        onDisplay: (display) => this.#show({ type: 'display', ...display }),
        ...options,
        handleCall: (call) => this.#handleCall(idOf(call), call),
        onIdle: (waiting) => this.#retrace.giveNext(waiting) || this.gate.noteIdle(),
      })
      .then((result) => {
        this.ended = result;
        return result;
      })
      .finally(() => this.#retrace.close());
    this.result.catch(() => {});
  }

  /** Whether it has done all that it did before it was cut off. */
  get hasCaughtUp(): boolean {
    return this.#retrace.hasCaughtUp;
  }

  get printed(): string {
    return this.#shown.map((each) => (each.type === 'output' ? each.text : '')).join('');
  }

  /** Whether nobody has resumed the run since it paused in this cell. */
  waitsFor({ state }: Run): boolean {
    return this.#start?.seq === state?.start?.seq && this.#start?.time === state?.start?.time;
  }

  attach(site: CallSite): void {
    this.#run = site.run;
    this.#start = site.run.state?.start;
    for (const event of this.#shown) site.run.emit(event);
    this.gate.attach({
      ...site,
      onArrival: (id, { given }, needsApproval) => {
        const call = needsApproval ? { id, given: encodeValue(given) } : undefined;
        const readings = this.#readings.splice(0);
        if (call || readings.length > 0) this.leave({ call, readings });
      },
    });
  }

  detach(): void {
    this.#run = undefined;
    this.gate.detach();
  }

  /** It is written with the next event. */
  leave(trace: Trace): void {
    this.#run?.record(`cell ${this.number}`, trace);
  }

  stop(): void {
    this.#stop.abort();
  }

  #show(event: Shown): void {
    this.#shown.push(event);
    this.#run?.emit(event);
  }

  /** A person may have approved a call after reading those files, so a cell with others is stopped. */
  async #hasWritten(kernel: RunKernel, digest: string | undefined): Promise<boolean> {
    const saved = await kernel.saveInCell().catch(() => undefined);
    kernel.setFrozen(false);
    const isSame = saved !== undefined && digestOf(saved.files) === digest;
    if (!isSame) this.stop();
    return isSame;
  }

  async #handleCall(id: string, call: CheckedCall): Promise<unknown> {
    if (call.readings) this.#readings.push(call.readings);
    const old = this.#retrace.answer(id, call);
    if (old) return old;
    if (this.#retrace.hasMadeOldCalls) return this.gate.enter(id, call);

    this.stop();
    return new Promise(() => {});
  }
}
