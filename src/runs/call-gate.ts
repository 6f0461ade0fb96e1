import { AsyncResource } from 'node:async_hooks';
import { whenAborted } from '../core/timing.js';
import {
  CallControl,
  type CallScope,
  type CheckedCall,
  decisionOn,
  denialOf,
  needsApproval,
  type ToolCall,
} from '../kernel/call-handler.js';
import { errorTextOf, OUTLIVED_CELL, runTool, sendOutput } from '../kernel/tool-calls.js';
import type { Tool } from '../tools/tool.js';
import { callNamer } from './call-ids.js';
import { decisionEvent } from './journal.js';
import { Paused, type Run } from './run.js';
import type { CallState } from './run-state.js';

/** A call as a gate needs it. It may be the host's own, with no cell behind it. */
export type GateCall = Pick<CheckedCall, 'tool' | 'name' | 'given' | 'input' | 'control'>;

/** The run that a gate works for. One that waits through a pause is given another on resuming. */
export interface CallSite {
  run: Run;
  /** Hears of each call once, before any event of it. */
  onArrival?(id: string, call: GateCall, needsApproval: boolean): void;
  toolTimeoutMs: number;
}

interface OpenCall {
  id: string;
  call: GateCall;
  resolve(output: unknown): void;
  reject(error: unknown): void;
  needsApproval?: boolean;
  /** The gate is at work on it: checking it, asking a handler, or running its tool. */
  work?: Promise<void> | undefined;
  /** The calls that it waits for a person to decide: itself, or those of a run nested in it. */
  awaits?: ToolCall[] | undefined;
}

const UNKNOWN =
  'outcome unknown: the host stopped during this call, so it may or may not have taken effect';

// How many more calls may start while one waits for a person. They may lead to requests that can be
// decided with it, but code that polls a tool must not put the pause off for ever.
const CALLS_WHILE_WAITING = 16;

/**
 * Every tool call of a cell passes here, to be answered from the journal, approved, or run. The gate
 * makes an approved call itself, so that this happens even if the code has stopped waiting for it.
 */
export class CallGate {
  readonly #open = new Map<string, OpenCall>();
  #site: (CallSite & { scope: AsyncResource }) | undefined;
  #onRest: { resolve(): void; reject(error: unknown): void } | undefined;
  #failure: { error: unknown } | undefined;
  #isIdle = false;
  #isPausing = false;
  #callsLeft = CALLS_WHILE_WAITING;

  /** The calls that wait for a decision. */
  get approvals(): ToolCall[] {
    const calls = this.#site?.run.journal.state.calls;
    const awaited = [...this.#open.values()].flatMap(({ awaits = [] }) => awaits);
    return awaited.filter(({ id }) => !calls?.get(id)?.decision);
  }

  /** The ids of the calls that the code waits for. */
  get openIds(): string[] {
    return [...this.#open.keys()];
  }

  /** Whether it has nothing to do until a person decides. */
  get isAtRest(): boolean {
    const open = [...this.#open.values()];
    const isFree = (each: OpenCall) => !each.work && !this.#isDecided(each);
    return open.some(({ awaits }) => awaits) && open.every(isFree);
  }

  /** Tools run in the async context of this call. */
  attach(site: CallSite): void {
    this.#site = { ...site, scope: new AsyncResource('CodewrightCalls') };
    site.run.journal.onDecided.add(this.#advance);
    // What is still undecided is asked for again, perhaps of a handler that was not there before.
    for (const open of this.#open.values()) open.awaits = undefined;
    this.goOn();
  }

  /** From here on, calls that come wait for the next `attach`. */
  detach(): void {
    this.#site?.run.journal.onDecided.delete(this.#advance);
    this.#site = undefined;
  }

  /** Gives what the code is to get for this call. */
  enter(id: string, call: GateCall): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#open.set(id, { id, call, resolve, reject });
      this.#isIdle = false;
      this.#advance();
    });
  }

  /** Hears that the code only waits. */
  noteIdle(): void {
    this.#isIdle = true;
    this.#advance();
  }

  /**
   * Settles when the code and the gate both wait for a person, and no call starts after that until
   * `goOn`. Rejects if the journal fails.
   */
  untilRest(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#onRest = { resolve, reject };
      this.#advance();
    });
  }

  goOn(): void {
    this.#isPausing = false;
    this.#callsLeft = CALLS_WHILE_WAITING;
    this.#advance();
  }

  /** For code that has ended. Waits for the calls that run, or are owed. */
  async finish(): Promise<void> {
    this.#onRest = undefined;
    this.goOn();
    await this.#drain().finally(() => this.detach());
  }

  /**
   * Makes calls with no code behind them. Gives those that then wait for a person. A call's outcome
   * is in the journal.
   */
  static async settle(site: CallSite, calls: { id: string; call: GateCall }[]) {
    const { signal } = site.run;
    const gate = new CallGate();
    gate.attach(site);
    gate.#callsLeft = Number.POSITIVE_INFINITY;
    for (const { id, call } of calls) gate.enter(id, call).catch(() => {});
    const stopping = whenAborted(signal, () => {
      for (const { call } of calls) call.control.abort(new Error(OUTLIVED_CELL));
    });

    try {
      await gate.#drain();
      signal.throwIfAborted();
      return gate.approvals;
    } finally {
      stopping.cancel();
      gate.detach();
    }
  }

  async #drain(): Promise<void> {
    for (;;) {
      const work = [...this.#open.values()].flatMap((open) => open.work ?? []);
      if (this.#failure) throw this.#failure.error;
      if (work.length === 0) return;
      await Promise.all(work);
    }
  }

  readonly #advance = (): void => {
    const site = this.#site;
    if (!site) return;
    for (const open of this.#open.values()) {
      if (open.work || this.#failure) continue;
      // At once, as a tool or a listener may lead back here before the step has returned.
      open.work = Promise.resolve();
      open.work = site.scope
        .runInAsyncScope(() => this.#nextStep(open, site))
        ?.catch((error: unknown) => {
          this.#failure ??= { error };
        })
        .then(() => {
          open.work = undefined;
          this.#advance();
        });
    }

    if (this.#failure) this.#onRest?.reject(this.#failure.error);
    if (!this.#onRest || !this.#isIdle || !this.isAtRest) return;
    this.#isPausing = true;
    this.#onRest.resolve();
    this.#onRest = undefined;
  };

  /** Undefined if the call has to wait. */
  #nextStep(open: OpenCall, site: CallSite): Promise<void> | undefined {
    const known = site.run.journal.state.calls.get(open.id);
    const isOwed = Boolean(known?.decision?.approved || known?.hasStarted);
    if (open.call.control.isAborted && !isOwed) return void this.#open.delete(open.id);
    if (open.needsApproval === undefined) return this.#check(open, known, site);

    const isUndecided = open.needsApproval && !known?.decision;
    if (isUndecided && !open.awaits) return this.#ask(open, site);
    if (this.#isPausing || (open.awaits && !this.#isDecided(open))) return undefined;
    if (known?.settledAt) return this.#answer(open, known);
    if (known?.hasStarted && !open.call.tool.resumable) return this.#giveUp(open, site);

    const othersWait = [...this.#open.values()].some(({ awaits }) => awaits);
    if (!isOwed && othersWait && this.#callsLeft-- <= 0) return undefined;
    return this.#run(open, site, isOwed);
  }

  #isDecided({ awaits = [] }: OpenCall): boolean {
    return awaits.some(({ id }) => this.#site?.run.journal.state.calls.get(id)?.decision);
  }

  async #check(open: OpenCall, known: CallState | undefined, site: CallSite): Promise<void> {
    try {
      open.needsApproval =
        known?.needsApproval ??
        (await open.call.control.race(needsApproval(open.call, site.run.context, open.id)));
    } catch (error) {
      return this.#close(open, () => open.reject(error));
    }
    if (!known) site.onArrival?.(open.id, open.call, open.needsApproval);
  }

  async #ask(open: OpenCall, { run }: CallSite): Promise<void> {
    const { id, call } = open;
    const { journal, onApproval, signal } = run;
    const request = { id, tool: call.tool.name, input: call.input };
    run.emit({ type: 'approval-request', ...request });
    if (!onApproval && journal.canPause) {
      open.awaits = [request];
      return;
    }

    // A decision may also be left in the store, and then the handler's is not waited for.
    let hear = () => {};
    const left = new Promise<undefined>((resolve) => {
      hear = () => journal.state.calls.get(id)?.decision && resolve(undefined);
    });
    journal.onDecided.add(hear);
    const decision = await call.control
      .race(Promise.race([left, decisionOn(request, onApproval)]))
      .catch(() => undefined);
    journal.onDecided.delete(hear);

    // One that comes after the cell has ended is about nothing.
    if (signal.aborted) this.#open.delete(id);
    else if (decision && !journal.state.calls.get(id)?.decision) {
      run.emit(decisionEvent(request, decision));
    }
  }

  async #answer(open: OpenCall, known: CallState): Promise<void> {
    this.#close(open, () => giveOutcome(known, open.call.name, open));
  }

  async #giveUp({ id, call }: OpenCall, { run }: CallSite): Promise<void> {
    run.emit({ type: 'tool-result', id, tool: call.tool.name, error: UNKNOWN, durationMs: 0 });
  }

  /** A call that `isOwed` runs to its end whatever becomes of the cell. Only the run can stop it. */
  async #run(open: OpenCall, site: CallSite, isOwed: boolean): Promise<void> {
    const { id, call } = open;
    const { tool, name, input } = call;
    const { run } = site;
    const { journal, signal } = run;
    if (signal.aborted) return void this.#open.delete(id);

    open.awaits = undefined;
    run.emit({ type: 'tool-call', id, tool: tool.name, input });
    if (journal.writer?.flush) await journal.writer.flush();
    const control = isOwed ? new CallControl() : call.control;
    const stopping = isOwed
      ? whenAborted(signal, () => control.abort(new Error(OUTLIVED_CELL)))
      : undefined;
    const known = {
      callId: id,
      runId: run.id,
      context: run.context,
      ...(tool.resumable && { run }),
    };
    const scope: CallScope = (work) => journal.around({ kind: 'call', runId: run.id, id }, work);
    const started = performance.now();

    let outcome: { output: unknown } | { error: string };
    try {
      control.throwIfAborted();
      const options = { known, scope, defaultTimeoutMs: site.toolTimeoutMs };
      const output = await runTool({ ...call, control }, options);
      await sendOutput(name, output, () => {});
      outcome = { output };
    } catch (error) {
      if (error instanceof Paused) {
        open.awaits = error.approvals;
        return;
      }
      if (run.isInterrupted) return this.#close(open, () => open.reject(error));
      outcome = { error: errorTextOf(error) };
    } finally {
      stopping?.cancel();
    }

    const result = { id, tool: tool.name, ...outcome, durationMs: performance.now() - started };
    run.emit({ type: 'tool-result', ...result });
    if (journal.writer?.flush) await journal.writer.flush();
    this.#close(open, () => giveOutcome({ result }, name, open));
  }

  #close(open: OpenCall, tellCode: () => void): void {
    this.#open.delete(open.id);
    this.#isIdle = false;
    tellCode();
  }
}

/**
 * A call that the host makes itself, in the run's current cell. It is approved and journalled like
 * any other. Throws {@link Paused} if it has to wait for a person.
 */
export async function callFromHost(run: Run, tool: Tool, input: unknown): Promise<CallState> {
  const call = { tool, name: tool.name, given: input, input, control: new CallControl() };
  const id = callNamer(run.id, 0, run.state?.lastCell?.number ?? 0)(call);
  const site = { run, toolTimeoutMs: Number.POSITIVE_INFINITY };
  const approvals = await CallGate.settle(site, [{ id, call }]);
  const made = run.journal.state.calls.get(id);
  if (approvals.length > 0 || !made) throw new Paused(approvals);
  return made;
}

/** Hands code the outcome of a call that has been answered or denied. */
export function giveOutcome(
  { result, decision }: Pick<CallState, 'result' | 'decision'>,
  name: string,
  { resolve, reject }: Pick<OpenCall, 'resolve' | 'reject'>,
): void {
  if (!result) reject(denialOf(name, decision?.reason));
  else if ('error' in result) reject(new Error(result.error));
  else resolve(result.output);
}
