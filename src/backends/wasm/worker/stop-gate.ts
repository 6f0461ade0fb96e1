import vm from 'node:vm';

const Slot = { state: 0, cellToStop: 1, news: 2 } as const;
/** Any other state means that the cell of that number may be interrupted now. */
const State = { shielded: 0, stopping: -1 } as const;

/**
 * Lets the watchdog thread stop Python, which only SIGINT can do. Outside `breakOnSigint` that
 * signal would kill the process, and inside a system call it would leave work half done. So it is
 * raised only by a thread that moves the shared state from open to stopping, and from then on the
 * main thread cannot leave the interruptible scope except by being interrupted.
 *
 * Both threads count cells from 1. A cell has sent its result a moment before it returns, so
 * without its number a stop meant for the next cell could land on it.
 *
 * On Windows every signal kills. There none is raised, and Python asks whether a stop is wanted.
 */
export class StopGate {
  readonly hasSignals: boolean;
  readonly memory: SharedArrayBuffer;
  readonly #slots: Int32Array;
  #scope: { script: vm.Script; context: vm.Context } | undefined;
  #cellCount = 0;
  #isInScope = false;

  constructor(hasSignals: boolean, memory = new SharedArrayBuffer(12)) {
    this.hasSignals = hasSignals;
    this.memory = memory;
    this.#slots = new Int32Array(memory);
  }

  get isStopWanted(): boolean {
    return this.#isInScope && Atomics.load(this.#slots, Slot.cellToStop) === this.#cellCount;
  }

  /** Counts what the watchdog has announced. Read it before looking, then pass it to `sleep`. */
  get news(): number {
    return Atomics.load(this.#slots, Slot.news);
  }

  /** For the watchdog: a cell has been sent. */
  countCell(): void {
    this.#cellCount += 1;
  }

  /** For the watchdog: stops the last cell that was sent, as soon as that is safe. */
  requestStop(): void {
    Atomics.store(this.#slots, Slot.cellToStop, this.#cellCount);
    this.#interruptIfOpen();
  }

  /** For the watchdog: wakes the main thread. */
  announce(): void {
    Atomics.add(this.#slots, Slot.news, 1);
    Atomics.notify(this.#slots, Slot.news);
  }

  /** Blocks without spinning, until there is more news than `seen` or the time is up. */
  sleep(seen: number, timeoutMs: number): void {
    Atomics.wait(this.#slots, Slot.news, seen, timeoutMs);
  }

  /** Runs the next cell. Gives its result, or `undefined` if it was stopped. It must not throw. */
  runCell<Result>(cell: () => Result): Result | undefined {
    this.#scope ??= { script: new vm.Script('run()'), context: vm.createContext() };
    const { script, context } = this.#scope;
    context.run = () => {
      this.shield(false);
      const result = cell();
      this.shield(true);
      return this.hasSignals || !this.isStopWanted ? result : undefined;
    };

    this.countCell();
    this.#isInScope = true;
    try {
      return script.runInContext(context, { breakOnSigint: true, displayErrors: false });
    } catch {
      return undefined;
    } finally {
      this.#isInScope = false;
      Atomics.store(this.#slots, Slot.state, State.shielded);
    }
  }

  /** Holds stops back, or lets them through again. */
  shield(on: boolean): void {
    if (!this.#isInScope) return;
    const open = this.#cellCount;
    const [from, to] = on ? [open, State.shielded] : [State.shielded, open];
    Atomics.compareExchange(this.#slots, Slot.state, from, to);
    if (!on && this.isStopWanted) this.#interruptIfOpen();

    // The signal is on its way, and ends this wait.
    while (Atomics.load(this.#slots, Slot.state) === State.stopping) {
      Atomics.wait(this.#slots, Slot.state, State.stopping);
    }
  }

  #interruptIfOpen(): void {
    if (!this.hasSignals) return;
    const open = this.#cellCount;
    const before = Atomics.compareExchange(this.#slots, Slot.state, open, State.stopping);
    if (before === open) process.kill(process.pid, 'SIGINT');
  }
}
