/** Which kernel a call to a code tool gets, and what a new one begins with. */
import { randomUUID } from 'node:crypto';
import { notRun } from '../../kernel/cell-result.js';
import type { Kernel } from '../../kernel/kernel.js';
import { KernelPool, type Notes } from './kernel-pool.js';
import type { History } from './messages.js';

/** Does work with a conversation's kernel, in its turn. `token` is for a result to carry. */
export type UseKernel = <Result>(
  work: (kernel: Kernel, notes: Notes, token?: string) => Promise<Result>,
  signal?: AbortSignal,
) => Promise<Result>;

interface Options {
  maxKernels: number;
  idleMs: number;
  shared: boolean;
  open(notes: Notes, origin: { from?: Uint8Array; signal: AbortSignal }): Promise<Kernel>;
}

/** The calls that a model made in one reply. */
interface Step {
  key: string;
  token: string;
  tokenBefore: string | undefined;
  hasResult: boolean;
}

/**
 * A conversation is known by its name, or else by a secret token in its history. Each step has a new
 * token, so only a history that has seen all of a kernel's cells goes on with it, and a copy cannot.
 *
 * The program's own kernel goes to the first conversation with no name, and from then on is that of
 * the latest. So a program with one loop at a time puts files in and takes them out as if there were
 * one kernel.
 */
export class ConversationKernels {
  readonly #pool: KernelPool;
  readonly #isShared: boolean;
  /** By its messages, since the AI SDK gives one array to all the calls of a step. */
  readonly #steps = new WeakMap<object, Step>();
  /** For a named conversation's step, by its messages: how many they were, and the kernel's mark. */
  readonly #namedSteps = new WeakMap<object, { length: number; mark: string }>();
  #ownKey: string = randomUUID();
  #isOwnTaken = false;

  /** What the program has prepared for every conversation: a snapshot, and files written since. */
  #snapshot: Promise<Uint8Array> | undefined;
  #isSnapshotStale = false;
  readonly #files = new Map<string, Uint8Array | string>();

  constructor({ open, shared, ...limits }: Options) {
    this.#isShared = shared;
    this.#pool = new KernelPool({
      ...limits,
      open: async (notes, signal) => {
        const kernel = await open(notes, { from: await this.#savePrepared(), signal });
        try {
          const files = [...this.#files, ...(notes.uploads ?? [])];
          for (const [name, data] of files) await kernel.writeFile(name, data);
          return kernel;
        } catch (error) {
          await kernel.close();
          throw error;
        }
      },
    });
    this.#pool.pin(this.#ownKey);
  }

  /** Opens the program's own kernel, and gives a handle that follows it. */
  async start(close: () => Promise<void>): Promise<Kernel> {
    const use: UseKernel = (work, signal) => this.#pool.use(this.#ownKey, work, signal);
    await use(async () => {});

    return {
      ...handleOn(use, close),
      run: handleOn(this.own, close).run,
      writeFile: (name, given) => {
        const data = copyOf(given);
        return use(async (kernel) => {
          await kernel.writeFile(name, data);
          if (!this.#isShared) this.#files.set(name, data);
        });
      },
      reset: () => {
        this.#snapshot = undefined;
        this.#isSnapshotStale = false;
        return use(async (kernel) => {
          await kernel.reset();
          this.#files.clear();
        });
      },
    };
  }

  /** For the program's own cells. Those before the first conversation's prepare every kernel. */
  readonly own: UseKernel = (work, signal) => {
    this.#isSnapshotStale = !this.#isOwnTaken && !this.#isShared;
    return this.#pool.use(this.#ownKey, work, signal);
  };

  /** For the conversation of this name. */
  named(id: string): { following(history: History): UseKernel; kernel: Kernel } {
    const key = `named ${id}`;
    const use: UseKernel = (work, signal) => this.#pool.use(key, work, signal);
    const kernel: Kernel = {
      ...handleOn(use, () => this.#pool.end(key)),
      writeFile(name, given) {
        const data = copyOf(given);
        return use(async (kernel, notes) => {
          await kernel.writeFile(name, data);
          // The request that brings an upload may yet turn out to need a new kernel.
          if (notes.hasRun) notes.uploads = (notes.uploads ?? new Map()).set(name, data);
        });
      },
      reset: () =>
        use((kernel, notes) => {
          notes.uploads = undefined;
          return kernel.reset();
        }),
    };
    return { kernel, following: (history) => this.#followingNamed(key, history) };
  }

  /** For the conversation with no name that has this history. */
  following({ messages, results }: History): UseKernel {
    if (this.#isShared) return this.own;
    const tokens = results.map(({ token }) => token);

    return async (work, signal) => {
      const step = this.#steps.get(messages) ?? this.#beginStep(tokens);
      this.#steps.set(messages, step);
      const notes = this.#pool.notesOf(step.key);
      notes.token = step.token;
      try {
        const result = await this.#pool.use(
          step.key,
          (kernel) => work(kernel, notes, step.token),
          signal,
        );
        step.hasResult = true;
        notes.token = step.token;
        return result;
      } catch (error) {
        // A call that was stopped leaves no token in the history, so the last must still serve.
        if (!step.hasResult) notes.token = step.tokenBefore;
        throw error;
      }
    };
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  /** A kernel is stale if the conversation has since run code in another, as in another process. */
  #followingNamed(key: string, { messages, results }: History): UseKernel {
    const isStale = ({ mark }: Notes) => {
      const step = this.#namedSteps.get(messages);
      if (!mark || (step?.mark === mark && step.length === messages.length)) return false;
      // A loop may have other code tools, whose results say nothing of this one's kernel.
      const own = results.findLast(({ token }) => token === mark);
      const last = results.findLast(({ toolName }) => !own || toolName === own.toolName);
      return last !== own;
    };

    return (work, signal) =>
      this.#pool.use(
        key,
        async (kernel, notes) => {
          const mark = notes.mark ?? randomUUID();
          const result = await work(kernel, notes, mark);
          Object.assign(notes, { mark, uploads: undefined });
          this.#namedSteps.set(messages, { length: messages.length, mark });
          return result;
        },
        signal,
        isStale,
      );
  }

  #beginStep(tokens: readonly string[]): Step {
    const tokenBefore = tokens.findLast((token) => this.#pool.find(token) !== undefined);
    const known = tokenBefore && this.#pool.find(tokenBefore);

    // Only a conversation that needs the snapshot fails for the lack of it.
    if (!this.#isOwnTaken) this.#savePrepared()?.catch(() => {});
    else this.#ownKey = known || randomUUID();
    this.#isOwnTaken = true;
    this.#pool.pin(this.#ownKey);
    return { key: this.#ownKey, token: randomUUID(), tokenBefore, hasResult: false };
  }

  #savePrepared(): Promise<Uint8Array> | undefined {
    if (!this.#isSnapshotStale) return this.#snapshot;
    this.#isSnapshotStale = false;
    this.#snapshot = this.#pool.use(this.#ownKey, async (kernel) => {
      const { data } = await kernel.snapshot();
      this.#files.clear();
      return data;
    });
    return this.#snapshot;
  }
}

/** Stands for whichever kernel `use` gives at the time of each call. */
function handleOn(use: UseKernel, close: () => Promise<void>): Kernel {
  return {
    run: (code, options) =>
      use((kernel) => kernel.run(code, options), options?.signal).catch((error: unknown) => {
        if (!options?.signal?.aborted || error !== options.signal.reason) throw error;
        return notRun('aborted', 'Aborted', 'the cell was aborted before it began');
      }),
    writeFile(name, given) {
      const data = copyOf(given);
      return use((kernel) => kernel.writeFile(name, data));
    },
    readFile: (name) => use((kernel) => kernel.readFile(name)),
    changes: () => use((kernel) => kernel.changes()),
    snapshot: () => use((kernel) => kernel.snapshot()),
    fork: () => use((kernel) => kernel.fork()),
    reset: () => use((kernel) => kernel.reset()),
    close,
  };
}

/** The caller may reuse its array before the write's turn. */
function copyOf(data: Uint8Array | string): Uint8Array | string {
  return data instanceof Uint8Array ? new Uint8Array(data) : data;
}
