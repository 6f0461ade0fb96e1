import type { Sandbox } from '../backends/sandbox.js';
import { CodewrightError } from '../core/errors.js';
import { abortable } from '../core/timing.js';
import type { FileInfo } from '../kernel/cell-result.js';
import {
  collectFiles,
  isAboutFile,
  type LoadedFile,
  mediaTypeOf,
  type OutputFile,
} from '../kernel/files.js';
import type { RunKernel, Saved } from '../kernel/kernel.js';
import type { ChunkStore } from '../kernel/state/chunks.js';
import { type KernelState, readState } from '../kernel/state/kernel-state.js';
import type { Changes } from '../kernel/workspace/changes.js';
import { SET_ASIDE } from '../kernel/workspace/version.js';
import type { Run } from '../runs/run.js';
import type { FileSlot, StateMark } from '../runs/storage.js';
import type { AnyTool } from '../tools/tool.js';
import type { LiveCell } from './live-cell.js';
import type { Restored, RestorePoint } from './restore-point.js';
import { recordVariables } from './variables.js';

// A smaller one loads in a tenth of a second or so.
const LARGE_STATE_BYTES = 16 * 2 ** 20;

/** The run that a kernel serves now. */
export interface KernelUser {
  run: Run;
  sandbox: Sandbox;
  tools: readonly AnyTool[];
  /** Those of them that were given for this run alone. */
  runTools: readonly AnyTool[];
  seed: number;
  /** Where its states go. Undefined if it keeps none. */
  chunks: ChunkStore | undefined;
  /** Whether the names of its variables are recorded with each state. */
  listsVariables: boolean;
}

/** The first chunk of a state, which stands for all of it. An empty kernel has none. */
type Head = { hash: string | undefined };

/** Undefined if no kernel can be at that point. */
export async function headOf({ state }: RestorePoint): Promise<Head | undefined> {
  if (!state || state.kind === 'start') return undefined;
  return state.open().then(
    (chunks) => ({ hash: chunks?.[0] }),
    () => undefined,
  );
}

/** The kernel of one run, or of a conversation's turns, and the saving of its state. */
export class AgentKernel {
  /** The cell that waits in it for a paused run. */
  cell: LiveCell | undefined;
  /** About what its kernel takes, as of the last save. */
  memoryMb = 0;
  /** It changes for a conversation's next turn, and as a paused run is resumed. */
  user: KernelUser;
  /** What the kernel is exactly. Undefined while it has changes that are not saved. */
  #saved: { state: KernelState | undefined } | undefined = { state: undefined };
  #closing = new AbortController();
  readonly #names = new Set<string>();
  #opening: Promise<RunKernel> | undefined;
  #ready: Promise<RunKernel> | undefined;

  constructor(user: KernelUser) {
    this.user = user;
  }

  /** Undefined for a kernel that is empty, or that has changes which are not saved. */
  get state(): KernelState | undefined {
    return this.#saved?.state;
  }

  /** Lets an upload finish, and says whether a later run could go on in this kernel. */
  async settle(signal: AbortSignal): Promise<boolean> {
    if (!this.#saved) await this.ready(signal).catch(() => {});
    return this.#saved !== undefined;
  }

  /** Whether its kernel is just what the point with this {@link headOf} is. */
  isAt(head: Head | undefined): boolean {
    return Boolean(head && this.#saved && head.hash === this.#saved.state?.[0]);
  }

  /** Starts an empty kernel in the background, as the model need not wait for that. */
  start(): void {
    this.#open(undefined).catch(() => {
      this.#saved = undefined;
    });
  }

  /** Makes sure that a kernel which was kept is alive. */
  async wake(signal: AbortSignal): Promise<Restored> {
    const kernel = await this.ready(signal);
    const { state, dropped } = await abortable(kernel.wake(), signal);
    return {
      dropped,
      isNew: state === 'restored',
      ...(state === 'lost' && { lostBut: kernel.fileNames }),
    };
  }

  /**
   * Puts a new kernel at that point in the place of any other. A new run's model need not wait for a
   * large state, and then what turns out not to load is in the first cell's `dropped`.
   */
  async restore(point: RestorePoint, signal: AbortSignal, handedOver?: Changes): Promise<Restored> {
    const { run, chunks, sandbox } = this.user;
    const { state } = point;
    const fail = async (cause: unknown): Promise<never> => {
      throw await this.#failed(point, cause);
    };
    await this.close();
    this.#closing = new AbortController();

    try {
      const from = await state?.open();
      const isLarge = state && state.kind !== 'start' && state.bytes >= LARGE_STATE_BYTES;
      if (isLarge && from && chunks && point.runId !== run.id) {
        const { dropped } = (await readState(chunks, from)).python;
        this.#readyWhen(this.#open(from, state.bytes).catch(fail));
        return { dropped, isNew: true };
      }

      const kernel = await abortable(this.#open(from, state?.bytes), signal);
      const restored = await this.wake(signal);
      // A folder of the user's has its own files, which may be newer than the store's.
      const files = sandbox.workDir && !state ? [] : await point.files();
      // Nothing says what a workspace's files were when these were made from them.
      const folder = sandbox.workspace && !state ? SET_ASIDE : '';
      const placed = files.map(({ name, data }) => ({ name: folder + name, data }));
      const changes = state && state.kind !== 'start' ? undefined : handedOver;
      await this.put(placed, changes);
      if (files.length > 0 || changes) this.#note(await kernel.save());
      return state ? restored : { dropped: [], lostBut: kernel.fileNames };
    } catch (cause) {
      return fail(cause);
    }
  }

  /** Sends a task's files and changes in the background, and then records the state as that before cell 1. */
  upload(files: readonly LoadedFile[], changes?: Changes): void {
    const { run, chunks } = this.user;
    const kind = files.length > 0 || changes ? 'start' : 'cell';
    const { state } = this;
    if (chunks) run.write((writer) => writer.addState(run.id, { kind, cell: 0 }, state));
    if (kind === 'cell') return;

    const isStored = Boolean(chunks && run.journal.writer?.filesAreChunks);
    this.#saved = undefined;
    this.noteFiles(files);
    const uploading = this.ready().then(async (kernel) => {
      for (const { name, data } of await adopting(kernel, files, changes)) {
        await kernel.putFile(name, data, { isStored });
      }
      if (chunks) this.record({ kind: 'cell', cell: 0 }, await kernel.save());
      return kernel;
    });
    this.#readyWhen(uploading);
  }

  /** The kernel itself, once it has started and has its files. */
  ready(signal?: AbortSignal): Promise<RunKernel> {
    return abortable(this.#ready ?? Promise.reject(new Error('start comes first')), signal);
  }

  /** Says that the kernel is about to change. */
  touch(): void {
    this.#saved = undefined;
  }

  /**
   * Saves the state and these files while the run goes on. All that the run logs from now on waits
   * for that, and is then written with it.
   */
  saveMeanwhile(mark: StateMark, files: { slot: FileSlot; changed: readonly FileInfo[] }): void {
    const { run, chunks, sandbox, listsVariables } = this.user;
    if (!chunks) return;
    let done: { saved: Saved; changed: OutputFile[] } | undefined;
    run.holdUntil(
      this.ready().then(async (kernel) => {
        done = {
          saved: await kernel.save(),
          changed: await collectFiles(kernel, files.changed, sandbox.limits),
        };
        if (listsVariables) await recordVariables(run, kernel, mark.cell);
      }),
    );
    run.write((writer) => {
      if (!done) return;
      const { saved, changed } = done;
      writer.addFiles(run.id, files.slot, changed);
      writer.addState(run.id, saved.isLost ? { ...mark, kind: 'lost' } : mark, saved.state);
      this.#note(saved);
    });
  }

  /** Logs a state that has just been saved. */
  record(mark: StateMark, saved: Saved): void {
    const { run } = this.user;
    run.write((writer) => writer.addState(run.id, mark, saved.state));
    this.#note(saved);
  }

  /** Learns of files that are in the kernel. */
  noteFiles(files: readonly { name: string }[]): void {
    for (const { name } of files) this.#names.add(name);
  }

  /** One that does not fit is left out. Says whether all did. */
  async put(files: readonly LoadedFile[], changes?: Changes): Promise<boolean> {
    if (files.length === 0 && !changes) return true;
    const kernel = await this.ready();
    this.touch();
    this.noteFiles(files);
    let allFit = true;
    for (const { name, data } of await adopting(kernel, files, changes)) {
      await kernel.putFile(name, data, { isStored: false }).catch((error: unknown) => {
        if (!isAboutFile(error)) throw error;
        allFit = false;
      });
    }
    return allFit;
  }

  /** The files as they stand now. With none to fetch, the kernel is not waited for. */
  async collect(files: FileInfo[]): Promise<OutputFile[]> {
    return files.length === 0
      ? []
      : collectFiles(await this.ready(), files, this.user.sandbox.limits);
  }

  /** Undefined if its sandbox has no workspace. */
  async changes(): Promise<Changes | undefined> {
    return this.user.sandbox.workspace ? (await this.ready()).changes() : undefined;
  }

  /** All of the kernel's own, or those in a folder of the user's that were given or made. */
  async everyFile(): Promise<OutputFile[]> {
    const names = this.user.sandbox.workDir ? this.#names : (await this.ready()).fileNames;
    return this.collectNamed(names);
  }

  /** The names of its files, and of its variables with their types. */
  async contents(signal: AbortSignal): Promise<{ files: string[]; variables: string[] }> {
    const kernel = await this.ready(signal);
    const variables = await abortable(kernel.listVariables(), signal);
    return { files: kernel.fileNames, variables };
  }

  /** Like `collect`, for files whose sizes are not known. */
  collectNamed(names: Iterable<string>): Promise<OutputFile[]> {
    return this.collect(
      [...names].map((name) => ({ name, size: 0, mediaType: mediaTypeOf(name) })),
    );
  }

  /** Until its next use, nothing in the kernel runs. */
  freeze(): void {
    this.#ready?.then((kernel) => kernel.setFrozen(true)).catch(() => {});
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.cell = undefined;
    const kernel = await this.#opening?.catch(() => undefined);
    await kernel?.close();
  }

  #open(from: KernelState | undefined, bytes = 0): Promise<RunKernel> {
    const { run, sandbox, tools, seed } = this.user;
    const store = () => {
      if (this.user.chunks) return this.user.chunks;
      throw new Error('a kernel that is saved serves only runs that keep states');
    };
    // The kernel outlives each run, and saves through whichever one it serves.
    const chunks: ChunkStore | undefined = this.user.chunks && {
      get: (hash) => store().get(hash),
      release: (data) => this.user.chunks?.release?.(data),
      put: (...chunk) => store().put(...chunk),
    };

    this.#saved = { state: from };
    this.memoryMb = bytes / 2 ** 20;
    const signal = this.#closing.signal;
    this.#opening = sandbox.openForRun({ tools, seed, chunks, from, signal, runId: run.id });
    this.#ready = this.#opening;
    return this.#ready;
  }

  /** A failure is thrown when the kernel is first needed. */
  #readyWhen(ready: Promise<RunKernel>): void {
    this.#ready = ready;
    ready.catch(() => {});
  }

  /** What to throw when a kernel could not be put at that point. */
  async #failed({ runId, state }: RestorePoint, cause: unknown): Promise<unknown> {
    this.#saved = undefined;
    if (!(cause instanceof CodewrightError) || cause.code !== 'state-damaged') return cause;
    await state?.discard();
    const message = `The saved state of the run ${JSON.stringify(runId)} is damaged, and has been set aside. Try again to go on with the history and the files, but no variables.`;
    return new CodewrightError('state-damaged', message, { cause });
  }

  #note({ state, memoryMb }: Saved): void {
    this.#saved = { state };
    this.memoryMb = memoryMb;
  }
}

/** Has a kernel take over another's changes, if it can, and gives the files that it then lacks. */
async function adopting(kernel: RunKernel, files: readonly LoadedFile[], changes?: Changes) {
  if (!changes || !(await kernel.adopt(changes))) return files;
  const adopted = new Set(changes.files.map(({ name }) => name));
  return files.filter(({ name }) => !adopted.has(name));
}
