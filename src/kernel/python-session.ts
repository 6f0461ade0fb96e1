import { definitionOf, type PythonTool } from '../tools/tool.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Backend } from './backend.js';
import type { CellResult, Dropped } from './cell-result.js';
import { type CellOutcome, type CellRequest, CellRun } from './cell-run.js';
import { Connection, KernelGoneError } from './connection.js';
import { collectFiles, isAboutFile, type OutputFile, tooLarge } from './files.js';
import type { Limits, Policy } from './limits.js';
import {
  changesIn,
  type FileChanges,
  NO_CHANGES,
  NO_IMPORTS,
  type RunnerRequest,
} from './protocol.js';
import { type ChunkStore, chunksOf, hashOf } from './state/chunks.js';
import {
  converse,
  doesNotFit,
  load,
  type SavedPython,
  Saving,
  SILENCE_MS,
} from './state/exchange.js';
import type { PythonState } from './state/kernel-state.js';
import { download, filesIn, WorkingFolder } from './working-folder.js';

/** What a kernel's sessions are made from. */
export interface SessionOptions {
  backend: Backend;
  /** With a `workDir`, the working folder is the user's, and is never saved. */
  settings: { limits: Limits; policy: Policy; workDir?: string | undefined };
  toolbox: Toolbox;
  pythonTools: readonly PythonTool[];
  seed: number | undefined;
  chunks: ChunkStore;
  /** Its owner saves it after every cell, and may run a cell again that was cut off. */
  isDurable: boolean;
  /** Aborts when the kernel is closed. */
  closing: AbortSignal;
}

/** What has become of the variables since a result last said. */
export interface News {
  state: CellResult['state'];
  dropped: Dropped[];
}

/** What a cell that waits for a tool leaves in Python and in the working folder. */
export interface SavedInCell {
  python: SavedPython;
  /** Those that the cell has written so far. */
  files: OutputFile[];
}

const RUNNER = { name: 'Python', isSupervised: true };
const MAX_STUCK_VARIABLES = 8;
const TOO_LATE = {
  reply: { type: 'failed', reason: 'the cell has ended' },
  payload: Buffer.alloc(0),
} as const;
const CANNOT_SAVE = { reason: 'its state could not be saved', outOfMemory: false };

/** A kernel's Python and files, started again whenever they die. It does one thing at a time. */
export class PythonSession {
  /** The last state that was saved between cells, or loaded. */
  saved: PythonState | undefined;
  readonly #options: SessionOptions;
  readonly #maxFileBytes: number;
  readonly #files: WorkingFolder;
  #connection: Connection | undefined;
  #cell: CellRun | undefined;
  /** Nothing has changed since `saved`. */
  #isSaved = false;
  /** The chunks that need not be sent again. */
  #known: readonly string[] = [];
  /** There are variables that a user could miss. */
  #hasState = false;
  #isUndoInDoubt = false;
  #news: News = { state: 'kept', dropped: [] };

  constructor(options: SessionOptions) {
    this.#options = options;
    this.#maxFileBytes = options.settings.limits.diskMb * 2 ** 20;
    const keepsCopies = Boolean(options.backend.filesAreFragile) && !options.isDurable;
    this.#files = new WorkingFolder({ keepsCopies, maxBytes: this.#maxFileBytes });
  }

  /** The names of the files in the working folder. */
  get fileNames(): string[] {
    return this.#files.names;
  }

  /** Starts the runner, unless it is alive. */
  async connect(): Promise<Connection> {
    if (this.#connection?.isOpen) return this.#connection;
    if (this.#hasState && !this.#isSaved) this.#news.state = 'lost';
    this.#hasState = false;

    // No cell has run in a runner that dies as it starts, so one more try is safe.
    return this.#start().catch((error: unknown) => {
      if (error instanceof KernelGoneError) return this.#start();
      throw error;
    });
  }

  /** Like `connect`, and finds out a runner that has died unseen. */
  async wake(): Promise<void> {
    await this.#listChanges(await this.connect()).then(
      (changes) => this.#files.noteFound(changes),
      (error: unknown) => {
        if (!(error instanceof KernelGoneError)) throw error;
        return this.connect();
      },
    );
  }

  /** Whether the variables are gone, and no result has said so yet. */
  get hasLostVariables(): boolean {
    return this.#news.state === 'lost';
  }

  takeNews(): News {
    const news = this.#news;
    this.#news = { state: 'kept', dropped: [] };
    return news;
  }

  async run(request: CellRequest): Promise<CellResult> {
    if (this.#isUndoInDoubt && !this.#isSaved) await this.save();
    const connection = await this.connect();
    const before = this.#isSaved ? this.saved : undefined;
    const couldMiss = this.#hasState;
    this.#isSaved = false;

    const started = performance.now();
    this.#cell = new CellRun(connection, RUNNER, request);
    const { changes, isUndoInDoubt, ...outcome } = await this.#cell.run();
    const durationMs = performance.now() - started;
    this.#cell = undefined;
    this.#isUndoInDoubt = isUndoInDoubt ?? this.#isUndoInDoubt;
    this.#hasState = outcome.state === 'kept' || (outcome.state === 'restored' && couldMiss);

    const changed = changes ?? (await this.#recover(connection, outcome.state, before));
    const files = await this.#files.noteChanges(changed, connection);
    if (!connection.isOpen) await this.#recoverWhole(outcome, before);

    // Before its first cell, a kernel was just what a new runner is.
    const isWhole = this.#connection?.isOpen && (this.#hasState || !couldMiss);
    const { state: unseen, dropped } = this.takeNews();
    const undone = outcome.state === 'kept' ? 'kept' : 'restored';
    const state = isWhole && unseen !== 'lost' ? undone : 'lost';
    this.#hasState &&= Boolean(isWhole);

    const { removed } = changed;
    const rest = { dropped, files, ...(removed.length > 0 && { removed }), durationMs };
    return { ...outcome, state, ...rest };
  }

  /** Saves the variables and files as they are now. */
  async save(): Promise<SavedPython> {
    // The first try names no variable as it goes, which is quicker.
    for (let skip: string[] | undefined; ; ) {
      const connection = await this.connect();
      const saving = this.#saving();
      const request = { type: 'save', ...saving.request, skip } as const;
      const outcome = await converse(connection, request, SILENCE_MS.save, saving.listen).catch(
        (error: unknown) => {
          // A runner that is new has nothing in it that could have caused this.
          if (!(error instanceof KernelGoneError) || !this.#hasState) throw error;
          return undefined;
        },
      );
      saving.throwIfFailed();
      if (!outcome) continue;
      if (!('type' in outcome)) return this.#remember(outcome);

      if (!this.#hasState) throw new KernelGoneError(CANNOT_SAVE);
      const isHopeless = skip && (!outcome.variable || skip.length >= MAX_STUCK_VARIABLES);
      skip = [...(skip ?? []), ...(outcome.variable ? [outcome.variable] : [])];
      if (outcome.state === 'lost') {
        await this.#configure(connection);
        this.#hasState = false;
        this.#news.state = 'lost';
      } else if (isHopeless) {
        connection.kill(CANNOT_SAVE.reason);
      }
    }
  }

  /** Saves them in the middle of the cell, which waits for a tool. Undefined if that has ended. */
  async saveInCell(): Promise<SavedInCell | undefined> {
    const cell = this.#cell;
    const saving = this.#saving();
    const request = { type: 'save', ...saving.request } as const;
    const python = await cell?.interject({ type: 'pause', request }, saving.listen);
    saving.throwIfFailed();
    if (!python) return undefined;
    this.#known = python.chunks;

    const ask = async (request: RunnerRequest) => {
      const pause = { type: 'pause', request } as const;
      return (await cell?.interject(pause, (reply, payload) => ({ reply, payload }))) ?? TOO_LATE;
    };
    const { changed } = changesIn((await ask({ type: 'list-changes' })).reply);
    const readFile = (name: string) => download({ request: ask }, name, this.#maxFileBytes);
    return { python, files: await collectFiles({ readFile }, filesIn(changed)) };
  }

  /** Stops all of the kernel's processes until the next request, or lets them go on. */
  setFrozen(isFrozen: boolean): void {
    if (this.#cell) this.#cell.setFrozen(isFrozen);
    else if (this.#connection?.isOpen)
      this.#connection.send({ type: isFrozen ? 'freeze' : 'thaw' });
  }

  /** Throws if no file of this size can fit. */
  checkFileSize(name: string, bytes: number): void {
    if (bytes > this.#maxFileBytes) throw tooLarge(name, this.#maxFileBytes);
  }

  /** A file that `isStored` has its chunks in the store already. */
  async writeFile(name: string, data: Uint8Array, { isStored = false } = {}): Promise<void> {
    this.checkFileSize(name, data.length);
    await this.#files.write(await this.connect(), name, data);
    this.#isSaved = false;
    if (isStored) this.#known = [...this.#known, ...chunksOf(data).map(hashOf)];
  }

  async readFile(name: string): Promise<Uint8Array> {
    return download(await this.connect(), name, this.#maxFileBytes);
  }

  /** Empties the kernel, or makes it what `state` is. */
  async reset(state?: PythonState): Promise<void> {
    this.#files.clear();
    this.takeNews();
    this.saved = undefined;
    this.#known = [];
    this.#hasState = this.#isSaved = this.#isUndoInDoubt = false;
    if (state) this.#remember(state);

    const connection = this.#connection;
    if (state || !this.#options.backend.resetsInPlace) connection?.kill('it was reset');
    if (!connection?.isOpen) {
      await connection?.closed;
      return;
    }

    try {
      await connection.request({ type: 'reset' });
      this.#files.noteFound(await this.#configure(connection));
    } catch (error) {
      // The next request starts a new runner, which is as good as a reset.
      if (!(error instanceof KernelGoneError)) throw error;
    }
  }

  async close(): Promise<void> {
    this.#files.clear();
    this.#connection?.kill('it was closed');
    await this.#connection?.closed;
  }

  #remember<State extends PythonState>(state: State): State {
    this.saved = state;
    this.#known = state.chunks;
    this.#isSaved = true;
    return state;
  }

  #saving(): Saving {
    return new Saving(this.#options.chunks, this.#known, this.#options.settings.limits);
  }

  async #start(): Promise<Connection> {
    const { backend, settings, closing, chunks } = this.#options;
    await this.#connection?.closed;
    closing.throwIfAborted();

    const { saved } = this;
    const request = { limits: settings.limits, signal: closing, oldFolder: saved?.folder };
    const connection = new Connection(await backend.launch(request));
    this.#connection = connection;
    if (closing.aborted) connection.kill('it was closed');
    const found = await this.#configure(connection);

    // The host's copies of the files are newer than a state that has been left behind.
    if (!saved || (!this.#isSaved && this.#files.keepsCopies)) {
      await this.#files.putBack(connection);
      this.#files.noteFound(found);
      return connection;
    }
    try {
      const outcome = await load(connection, chunks, saved, { part: 'files' });
      if ('type' in outcome) throw doesNotFit('Python crashed as it wrote the files');
      this.#files.clear();
      await this.#files.noteChanges(await this.#listChanges(connection), connection);
      this.#files.noteFound(found);
      if (this.#isSaved) await this.#loadVariables(connection, saved);
      return connection;
    } catch (error) {
      connection.kill('its state could not be loaded');
      throw error;
    }
  }

  /** Sets up a new runner, and gives all the files that it finds. */
  async #configure(connection: Connection): Promise<FileChanges> {
    const { toolbox, settings, backend, seed, pythonTools, isDurable } = this.#options;
    const tools = [...toolbox.values()].map(({ binding }) => binding);
    const { reply } = await connection.request({
      type: 'configure',
      tools,
      policy: settings.policy,
      imports: backend.imports ?? NO_IMPORTS,
      seed,
      pythonTools: pythonTools.map(definitionOf),
      ownsFolder: !settings.workDir,
      recordsReadings: isDurable,
    });
    return changesIn(reply);
  }

  /** Into a runner that has none. */
  async #loadVariables(connection: Connection, state: PythonState): Promise<void> {
    this.#isUndoInDoubt = true;
    for (let skip: string[] | undefined; (skip?.length ?? 0) <= MAX_STUCK_VARIABLES; ) {
      const outcome = await load(connection, this.#options.chunks, state, {
        part: 'variables',
        skip,
      });
      if (!('type' in outcome)) {
        this.#hasState = true;
        if (this.#news.state === 'kept') this.#news.state = 'restored';
        this.#news.dropped.push(...state.dropped, ...outcome);
        return;
      }
      if (outcome.state === 'lost') await this.#configure(connection);
      if (skip && !outcome.variable) break;
      skip = [...(skip ?? []), ...(outcome.variable ? [outcome.variable] : [])];
    }
    throw doesNotFit('its variables crash Python, perhaps for want of memory');
  }

  async #listChanges(connection: Connection): Promise<FileChanges> {
    return changesIn((await connection.request({ type: 'list-changes' })).reply);
  }

  /** After a stop: finds what the cell did to the files, and gives a new runner the variables. */
  async #recover(
    connection: Connection,
    state: CellOutcome['state'],
    before: PythonState | undefined,
  ): Promise<FileChanges> {
    let changes = NO_CHANGES;
    try {
      if (state !== 'lost') return await this.#listChanges(connection);
      changes = this.#files.changesWithin(await this.#configure(connection));
      if (before) await this.#loadVariables(connection, before);
    } catch (error) {
      if (!isKernelsOwn(error)) throw error;
    }
    return changes;
  }

  /** After a cell that took the whole kernel down, and the files with it. */
  async #recoverWhole({ error, state }: CellOutcome, before: PythonState | undefined) {
    const { closing, settings } = this.#options;
    if (before && state !== 'kept' && !closing.aborted) {
      this.#remember(before);
      await this.connect().catch((failure: unknown) => {
        if (!isKernelsOwn(failure)) throw failure;
      });
    }

    if (!error || settings.workDir || (!this.#isSaved && this.#files.wouldSurvive)) return;
    const note = this.#isSaved
      ? 'The files in the working folder are as they were before this cell.'
      : 'The files in the working folder may be gone too.';
    error.message += `. ${note}`;
    error.traceback += `${note}\n`;
  }
}

/** A failure of this kernel's, which a cell's result reports, and not one of the store's. */
function isKernelsOwn(error: unknown): boolean {
  return error instanceof KernelGoneError || isAboutFile(error);
}
