import * as z from 'zod';
import { encodeValue } from '../core/values.js';
import { type CellExtras, withExtras } from '../kernel/cell-extras.js';
import type { CellResult } from '../kernel/cell-result.js';
import type { Output } from '../kernel/cell-run.js';
import type { QueuedKernel } from '../kernel/kernel.js';
import type { OutputFile } from '../kernel/kernel-files.js';
import type { CheckedCall } from '../kernel/mediator.js';
import { hashOf } from '../kernel/state/chunks.js';
import type { RunReader } from '../runs/archive.js';
import { CallGate, type CallSite } from '../runs/call-gate.js';
import { callNamer } from '../runs/call-ids.js';
import type { OrderedLog } from '../runs/journal.js';
import { Retrace } from '../runs/retrace.js';
import type { CallState } from '../runs/run-state.js';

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
  extras: Pick<CellExtras, 'define' | 'onUse' | 'readings'>;
}

/** The traces of a cell, in order. */
export function tracesOf(reader: RunReader | undefined, runId: string, cell: number): Trace[] {
  return reader?.list(`cell ${cell} ${runId}`, trace) ?? [];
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
  /** Which of its run's starts it was last attached to. */
  epoch: string | undefined;
  readonly #plan: CellPlan;
  readonly #retrace: Retrace;
  readonly #stop = new AbortController();
  readonly #printed: Output[] = [];
  #readings: string[] = [];
  #log: OrderedLog | undefined;

  constructor(kernel: QueuedKernel, plan: CellPlan) {
    const { runId, number, language, code, seed, earlierCalls, extras } = plan;
    const idOf = callNamer(runId, seed, number);
    this.number = number;
    this.#plan = plan;
    const { earlierPause } = plan;
    const isSame = () => this.#hasWritten(kernel, earlierPause?.files);
    const pause = earlierPause?.files ? { calls: earlierPause.calls, isSame } : undefined;
    this.#retrace = new Retrace(earlierCalls, pause);

    this.result = kernel
      .run(code, {
        language,
        runId,
        signal: this.#stop.signal,
        onOutput: (output) => {
          this.#printed.push(output);
          this.#log?.emit({ type: 'output', ...output });
        },
        ...withExtras({
          ...extras,
          mediate: (call) => this.#mediate(idOf(call), call),
          onIdle: (waiting) => this.#retrace.giveNext(waiting) || this.gate.noteIdle(),
        }),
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
    return this.#printed.map(({ text }) => text).join('');
  }

  attach(site: CallSite, log: OrderedLog): void {
    this.#log = log;
    for (const output of this.#printed) log.emit({ type: 'output', ...output });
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
    this.#log = undefined;
    this.gate.detach();
  }

  /** It is written with the next event. */
  leave(trace: Trace): void {
    const { runId, number } = this.#plan;
    this.#log?.write((writer) => writer.addToList(`cell ${number} ${runId}`, trace));
  }

  stop(): void {
    this.#stop.abort();
  }

  /** A person may have approved a call after reading those files, so a cell with others is stopped. */
  async #hasWritten(kernel: QueuedKernel, digest: string | undefined): Promise<boolean> {
    const saved = await kernel.saveInCell().catch(() => undefined);
    kernel.setFrozen(false);
    const isSame = saved !== undefined && digestOf(saved.files) === digest;
    if (!isSame) this.stop();
    return isSame;
  }

  async #mediate(id: string, call: CheckedCall): Promise<unknown> {
    if (call.readings) this.#readings.push(call.readings);
    const old = this.#retrace.answer(id, call);
    if (old) return old;
    if (this.#retrace.hasMadeOldCalls) return this.gate.enter(id, call);

    this.stop();
    return new Promise(() => {});
  }
}
