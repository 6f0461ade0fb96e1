import { after } from '../../core/timing.js';
import {
  type CheckedCall,
  decisionOn,
  denialOf,
  type Mediator,
  type ToolCall,
} from '../../sandbox/mediator.js';
import type { EventBody } from '../events.js';
import { CALLER, type Caller, NESTS, Paused } from '../team/caller.js';
import { CallReplay } from './call-replay.js';
import type { PastCall, PastCell } from './past.js';

/** What the calls of one cell depend on. */
export interface GateOptions {
  /** The cell's first run, if this is not it. */
  past: PastCell | undefined;
  idOf(call: CheckedCall): string;
  caller: Caller;
  emit(event: EventBody): void;
}

// Once a call has to wait for a person, how long the cell is given to make those that go with it.
const GATHER_MS = 100;
const UNKNOWN =
  'outcome unknown: the host stopped during this call, so it may or may not have taken effect';

const forever = () => new Promise<never>(() => {});

/** Every tool call of a cell passes here, to be answered from the journal, approved, or run. */
export class CallGate {
  /** The calls that the cell is paused for. */
  readonly approvals: ToolCall[] = [];
  readonly #options: GateOptions;
  readonly #replay: CallReplay;
  readonly #stop = new AbortController();
  #gathering: { cancel(): void } | undefined;
  #isPausing = false;
  #running = 0;

  constructor(options: GateOptions) {
    this.#options = options;
    this.#replay = new CallReplay(options.past, () => this.#stop.abort('diverged'));
  }

  /** Aborts when the cell must stop, because it is paused or has diverged. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  get isPaused(): boolean {
    return this.signal.reason === 'paused';
  }

  /** For a cell that has ended: whether it made other calls than it had before. */
  get hasDiverged(): boolean {
    return this.signal.reason === 'diverged' || !this.#replay.hasSeenAll;
  }

  readonly mediate: Mediator = async (call) => {
    const id = this.#options.idOf(call);
    const past = this.#options.past?.calls.get(id);
    if (this.#replay.arrive(id) && past) {
      await this.#replay.turnOf(id);
      return outcomeOf(past, call);
    }

    const needsApproval = past ? past.needsApproval && !past.decision : await call.needsApproval();
    if (!this.#replay.hasCaughtUp) await this.#replay.catchUp();
    call.throwIfAborted();
    if (this.#isPausing) return forever();

    if (past?.result) return outcomeOf(past, call);
    if (past?.hasStarted && !(NESTS in call.tool)) {
      this.#options.emit({
        type: 'tool-result',
        id,
        tool: past.tool,
        error: UNKNOWN,
        durationMs: 0,
      });
      throw new Error(UNKNOWN);
    }
    return this.#perform(id, call, needsApproval).catch((error: unknown) => {
      if (error instanceof Paused) return this.#park(error.approvals);
      throw error;
    });
  };

  readonly onIdle = (isIdle: boolean): void => this.#replay.setIdle(isIdle);

  close(): void {
    this.#replay.close();
    this.#gathering?.cancel();
  }

  async #perform(id: string, call: CheckedCall, needsApproval: boolean): Promise<unknown> {
    const { caller } = this.#options;
    this.#running += 1;
    try {
      if (needsApproval) await this.#seekApproval(id, call);
      return await call.execute(id, NESTS in call.tool ? { [CALLER]: caller } : undefined);
    } finally {
      this.#running -= 1;
      // By then its result has been journalled.
      if (this.#isPausing) setImmediate(() => this.#pauseIfQuiet());
    }
  }

  async #seekApproval(id: string, call: CheckedCall): Promise<void> {
    const { emit, caller } = this.#options;
    const request = { id, tool: call.tool.name, input: call.input };
    emit({ type: 'approval-request', ...request });
    if (!caller.onApproval && caller.journal.storage) throw new Paused([request]);

    const { approved, reason } = await decisionOn(request, caller.onApproval);
    // A decision that comes after the cell has ended is about nothing.
    call.throwIfAborted();
    emit({ type: 'approval-result', id, tool: request.tool, approved, ...(reason && { reason }) });
    if (!approved) throw denialOf(call.name, reason);
  }

  #park(approvals: ToolCall[]): Promise<never> {
    this.approvals.push(...approvals);
    this.#gathering ??= after(GATHER_MS, () => {
      this.#isPausing = true;
      this.#pauseIfQuiet();
    });
    return forever();
  }

  #pauseIfQuiet(): void {
    if (this.#running === 0) this.#stop.abort('paused');
  }
}

function outcomeOf({ result, decision }: PastCall, call: CheckedCall): unknown {
  if (!result) throw denialOf(call.name, decision?.reason);
  if ('error' in result) throw new Error(result.error);
  return result.output;
}
