import { CodewrightError } from '../core/errors.js';
import { definitionOf, type PythonTool } from '../tools/tool.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Backend, ScriptBackend } from './backend.js';
import type { CellResult, Dropped } from './cell-result.js';
import { type CellRequest, CellRun } from './cell-run.js';
import { Connection, KernelGoneError, type Reply } from './connection.js';
import type { Doors } from './doors.js';
import { collectFiles, isAboutFile, type OutputFile } from './files.js';
import type { Limits, Policy } from './limits.js';
import { changesIn, type FileChanges, NO_CHANGES, type RunnerRequest } from './protocol.js';
import { type ChunkStore, chunksOf, hashOf } from './state/chunks.js';
import { beginSave, converse, doesNotFit, load, type SavedPython } from './state/exchange.js';
import type { PythonState } from './state/kernel-state.js';
import { installAgain, openProxy, passDoors } from './through-doors.js';
import { filesIn, type Requester, WorkingFolder } from './working-folder.js';
import type { Changes } from './workspace/changes.js';
import type { WorkspaceCopy } from './workspace/copy.js';

/** What a kernel's sessions are made from. */
export interface SessionOptions {
  backend: Backend;
  scriptBackend: ScriptBackend;
  /** With a `workDir`, the working folder is the user's, and is never saved. */
  settings: {
    limits: Limits;
    policy: Policy;
    timeZone: string;
    env?: Record<string, string>;
    workDir?: string | undefined;
    mounts?: readonly { target: string }[];
  };
  toolbox: Toolbox;
  doors?: Doors | undefined;
  pythonTools: readonly PythonTool[];
  seed: number | undefined;
  /** Names its folder, until a saved state does. */
  folderId?: string | undefined;
  chunks: ChunkStore;
  /** What its working folder begins as. Only its edits to that are saved. */
  workspace?: WorkspaceCopy | undefined;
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

const TOO_LATE: Reply = {
  reply: { type: 'failed', reason: 'the cell has ended' },
  payload: Buffer.alloc(0),
};
const FOLDER_ID = /[/-]([0-9a-f]{12})\/\w+$/;
const OUTSIDE = 'it is not in the working folder';
const VARIABLES_CRASH = 'its variables crash Python, perhaps for want of memory';
const CANNOT_SAVE = { reason: 'its state could not be saved', outOfMemory: false };

/** A kernel's Python and files, started again whenever they die. It does one thing at a time. */
export class PythonSession {
  /** The last state that was saved between cells, or loaded. */
  saved: PythonState | undefined;
  readonly folder: WorkingFolder;
  readonly #options: SessionOptions;
  readonly #keepsCopies: boolean;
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
    const maxBytes = options.settings.limits.diskMb * 2 ** 20;
    // Edits to a workspace are the whole of the work, so no backend is trusted to keep those.
    this.#keepsCopies =
      Boolean(options.backend.filesAreFragile || options.workspace) && !options.isDurable;
    this.folder = new WorkingFolder({
      keepsCopies: this.#keepsCopies && !options.workspace,
      maxBytes,
      isUsers: Boolean(options.settings.workDir),
    });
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
    const connection = await this.connect();
    try {
      this.folder.noteFound(await listChanges(connection));
    } catch (error) {
      if (!(error instanceof KernelGoneError)) throw error;
      await this.connect();
    }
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
    // A notebook ends at a cell that is stopped, so its variables never have to come back.
    if (this.#isUndoInDoubt && !this.#isSaved && !request.message.notebook) await this.save();
    const connection = await this.connect();
    this.#options.closing.throwIfAborted();
    const before = this.#isSaved ? this.saved : undefined;
    const couldMiss = this.#hasState;
    this.#isSaved = false;

    this.#cell = new CellRun(connection, { ...request, ...passDoors(this.#options, connection) });
    const { result, report } = await this.#cell.run();
    this.#cell = undefined;
    this.#isUndoInDoubt = report?.isUndoInDoubt ?? this.#isUndoInDoubt;
    this.#hasState = result.state === 'kept' || (result.state === 'restored' && couldMiss);

    const changed = report?.files ?? (await this.#recover(connection, result.state, before));
    const { files, leftOut } = await this.folder.noteChanges(changed, connection);
    leftOut.push(...(report?.temporaryFiles ?? []).map((name) => ({ name, reason: OUTSIDE })));
    await this.#mirrorWorkspace(connection);
    if (!connection.isOpen) await this.#recoverWhole(result, before);

    // Before its first cell, a kernel was just what a new runner is.
    const isWhole = this.#connection?.isOpen && (this.#hasState || !couldMiss);
    const { state: unseen, dropped } = this.takeNews();
    const undone = result.state === 'kept' ? 'kept' : 'restored';
    const state = isWhole && unseen !== 'lost' ? undone : 'lost';
    this.#hasState &&= Boolean(isWhole);

    const { removed } = changed;
    return {
      ...result,
      state,
      dropped,
      files,
      ...(removed.length > 0 && { removed }),
      ...(leftOut.length > 0 && { leftOut }),
    };
  }

  /** Saves the variables and files as they are now. */
  async save(): Promise<SavedPython> {
    // The first try names no variable as it goes, which is quicker.
    for (let skip: string[] | undefined; ; ) {
      const connection = await this.connect();
      const saving = this.#saving();
      const request = { ...saving.request, skip };
      const outcome = await this.#saveWith(connection, request, saving.listen).catch(
        (error: unknown) => {
          // A runner that is new has nothing in it that could have caused this.
          if (!(error instanceof KernelGoneError) || !this.#hasState) throw error;
          return undefined;
        },
      );
      saving.throwIfFailed();
      if (!outcome) continue;
      if (!('type' in outcome)) {
        this.#remember(outcome);
        await this.#replaceSpare(connection);
        return outcome;
      }

      if (!this.#hasState) throw new KernelGoneError(CANNOT_SAVE);
      skip = outcome.skip;
      if (outcome.state === 'lost') {
        await this.#configure(connection);
        this.#hasState = false;
        this.#news.state = 'lost';
      } else if (outcome.isHopeless) {
        connection.kill(CANNOT_SAVE.reason);
      }
    }
  }

  /** Saves them in the middle of the cell, which waits for a tool. Undefined if that has ended. */
  async saveInCell(): Promise<SavedInCell | undefined> {
    const cell = this.#cell;
    const saving = this.#saving();
    const variables = await cell?.interject(
      { type: 'pause', request: saving.request },
      saving.listen,
    );
    saving.throwIfFailed();
    if (!variables) return undefined;

    let isLate = false;
    const ask = async (request: RunnerRequest) => {
      const pause = { type: 'pause', request } as const;
      const reply = await cell?.interject(pause, (reply, payload) => ({ reply, payload }));
      isLate ||= !reply;
      return reply ?? TOO_LATE;
    };
    const python = await this.#withEdits(variables, { request: ask }).catch((error: unknown) => {
      if (!isLate) throw error;
    });
    if (!python || isLate) return undefined;
    this.#known = python.chunks;

    const { changed } = changesIn((await ask({ type: 'list-changes' })).reply);
    const readFile = (name: string) => this.folder.read({ request: ask }, name);
    return {
      python,
      files: await collectFiles({ readFile }, filesIn(changed), this.#options.settings.limits),
    };
  }

  abortCell(): void {
    this.#cell?.abort();
  }

  /** Stops all of the kernel's processes until the next request, or lets them go on. */
  setFrozen(isFrozen: boolean): void {
    if (this.#cell) this.#cell.setFrozen(isFrozen);
    else if (this.#connection?.isOpen)
      this.#connection.send({ type: isFrozen ? 'freeze' : 'thaw' });
  }

  /** Hears that no job is under way. */
  noteIdle(): void {
    if (this.#options.backend.hasSpares) this.#connection?.noteIdle();
  }

  /** A file that `isStored` has its chunks in the store already. */
  async writeFile(name: string, data: Uint8Array, { isStored = false } = {}): Promise<void> {
    const connection = await this.connect();
    await this.folder.write(connection, name, data);
    this.#isSaved = false;
    await this.#mirrorWorkspace(connection);
    if (isStored) this.#known = [...this.#known, ...chunksOf(data).map(hashOf)];
  }

  async readFile(name: string): Promise<Uint8Array> {
    return this.folder.read(await this.connect(), name);
  }

  async changes(): Promise<Changes> {
    const { workspace } = this.#options;
    if (!workspace) throw needsWorkspace('kernel.changes: this sandbox has no `workspace`');
    await this.wake();
    return workspace.changes(await this.connect());
  }

  async adopt(changes: Changes): Promise<boolean> {
    const connection = await this.connect();
    if (!(await this.#options.workspace?.adopt(connection, changes))) return false;
    this.#isSaved = false;
    await this.folder.noteChanges(await listChanges(connection), connection);
    await this.#mirrorWorkspace(connection);
    return true;
  }

  async listVariables(): Promise<string[]> {
    const { reply } = await (await this.connect()).request({ type: 'list-variables' });
    return reply.type === 'done' ? (reply.variables ?? []) : [];
  }

  /** Empties the kernel, or makes it what `state` is. */
  async reset(state?: PythonState): Promise<void> {
    this.folder.clear();
    this.takeNews();
    this.saved = undefined;
    this.#known = [];
    this.#hasState = this.#isSaved = this.#isUndoInDoubt = false;
    if (state) this.#remember(state);

    const connection = this.#connection;
    const { backend, workspace } = this.#options;
    if (state || workspace || !backend.resetsInPlace) connection?.kill('it was reset');
    if (!connection?.isOpen) return connection?.closed;

    try {
      await connection.request({ type: 'reset' });
      this.folder.noteFound(await this.#configure(connection));
    } catch (error) {
      // The next request starts a new runner, which is as good as a reset.
      if (!(error instanceof KernelGoneError)) throw error;
    }
  }

  async close(): Promise<void> {
    this.folder.clear();
    this.#connection?.kill('it was closed');
    await this.#connection?.closed;
  }

  #remember<State extends PythonState>(state: State): State {
    this.saved = state;
    this.#known = state.chunks;
    this.#isSaved = true;
    return state;
  }

  #saving() {
    return beginSave(this.#options.chunks, this.#known, this.#options.settings.limits);
  }

  async #saveWith(...exchange: Parameters<typeof converse<SavedPython>>) {
    const outcome = await converse(...exchange);
    return 'type' in outcome ? outcome : this.#withEdits(outcome, exchange[0]);
  }

  /**
   * Python writes to each object that it reads, so after a save the spare has its own copy of them
   * all. This is waited for, as the kernel may be frozen next.
   */
  async #replaceSpare(connection: Connection): Promise<void> {
    if (!this.#options.backend.hasSpares) return;
    await connection.request({ type: 'replace-spare' }).catch((error: unknown) => {
      if (!(error instanceof KernelGoneError)) throw error;
    });
  }

  /** The runner saves all but a workspace. */
  async #withEdits(python: SavedPython, kernel: Requester): Promise<SavedPython> {
    const { workspace, chunks } = this.#options;
    if (!workspace) return python;
    const known = new Set(this.#known);
    const edits = await workspace.save(kernel, chunks, (hash) => known.has(hash));
    return {
      ...python,
      workspace: edits.index,
      chunks: [...new Set([...python.chunks, ...edits.chunks])],
      dropped: [...python.dropped, ...edits.dropped],
    };
  }

  async #mirrorWorkspace(connection: Connection): Promise<void> {
    if (!this.#keepsCopies || !connection.isOpen) return;
    await this.#options.workspace?.mirror(connection).catch((error: unknown) => {
      if (!isKernelsOwn(error)) throw error;
    });
  }

  async #start(): Promise<Connection> {
    const { backend, settings, closing, chunks, workspace } = this.#options;
    await this.#connection?.closed;
    closing.throwIfAborted();

    const { saved } = this;
    const folderId = FOLDER_ID.exec(saved?.folder ?? '')?.[1] ?? this.#options.folderId;
    if (saved?.workspace && !workspace)
      throw needsWorkspace('That state was saved in a `workspace`');
    const baseline = await workspace?.baseline();
    const request = { limits: settings.limits, signal: closing, folderId, baseline };
    const connection = new Connection(await backend.launch(request));
    this.#connection = connection;
    openProxy(this.#options.doors, connection, () => this.#cell);
    if (closing.aborted) connection.kill('it was closed');
    if (workspace) workspace.seal = new Uint8Array();
    const found = await this.#configure(connection);
    const isCopyNewer = !saved || (!this.#isSaved && this.#keepsCopies);
    if (workspace)
      await this.#fillWorkspace(connection, workspace, isCopyNewer ? undefined : saved);

    // The host's copies of the files are newer than a state that has been left behind.
    if (isCopyNewer) {
      await this.folder.putBack(connection);
      this.folder.noteFound(workspace?.isMirrored ? await listChanges(connection) : found);
      return connection;
    }
    try {
      const outcome = await load(connection, chunks, saved, { part: 'files' });
      if ('type' in outcome) throw doesNotFit('Python crashed as it wrote the files');
      this.folder.clear();
      await this.folder.noteChanges(await listChanges(connection), connection);
      this.folder.noteFound(found);
      if (this.#isSaved) await this.#loadVariables(connection, saved);
      return connection;
    } catch (error) {
      connection.kill('its state could not be loaded');
      throw error;
    }
  }

  async #fillWorkspace(connection: Connection, workspace: WorkspaceCopy, saved?: PythonState) {
    const { chunks } = this.#options;
    try {
      await workspace.fill(connection);
      if (!saved) await workspace.putBack(connection);
      if (!saved?.workspace) return;
      this.#news.dropped.push(...(await workspace.load(connection, chunks, saved.workspace)));
    } catch (error) {
      connection.kill('it could not be given its workspace');
      throw error;
    }
  }

  /** Sets up a new runner, and gives all the files that it finds. */
  async #configure(connection: Connection): Promise<FileChanges> {
    const { toolbox, settings, backend, seed, pythonTools, isDurable, workspace } = this.#options;
    const tools = [...toolbox.values()].map(({ binding }) => binding);
    const request: RunnerRequest = {
      type: 'configure',
      tools,
      policy: settings.policy,
      env: settings.env,
      timeZone: settings.timeZone,
      imports: backend.imports,
      seed,
      pythonTools: pythonTools.map(definitionOf),
      mounts: settings.mounts?.map(({ target }) => target),
      ownsFolder: !settings.workDir,
      hasWorkspace: workspace !== undefined,
      recordsReadings: isDurable,
      doors: this.#options.doors?.settings,
    };
    const { reply } = await connection.request(request, ...(workspace ? [workspace.seal] : []));
    return changesIn(reply);
  }

  /** Into a runner that has none. */
  async #loadVariables(connection: Connection, state: PythonState): Promise<void> {
    const { chunks } = this.#options;
    this.#isUndoInDoubt = true;
    const { installed, missing } = await installAgain(this.#options, connection, state.installs);
    for (let skip: string[] | undefined; ; ) {
      const outcome = await load(connection, chunks, state, { part: 'variables', skip, installed });
      if (!('type' in outcome)) {
        this.#hasState = true;
        if (this.#news.state === 'kept') this.#news.state = 'restored';
        this.#news.dropped.push(...missing, ...state.dropped, ...outcome);
        return;
      }
      if (outcome.state === 'lost') await this.#configure(connection);
      if (outcome.isHopeless) throw doesNotFit(VARIABLES_CRASH);
      skip = outcome.skip;
    }
  }

  /** After a stop: finds what the cell did to the files, and gives a new runner the variables. */
  async #recover(
    connection: Connection,
    state: CellResult['state'],
    before: PythonState | undefined,
  ): Promise<FileChanges> {
    let changes = NO_CHANGES;
    try {
      if (state !== 'lost') return await listChanges(connection);
      changes = this.folder.changesWithin(await this.#configure(connection));
      if (before) await this.#loadVariables(connection, before);
    } catch (error) {
      if (!isKernelsOwn(error)) throw error;
    }
    return changes;
  }

  /** After a cell that took the whole kernel down, and the files with it. */
  async #recoverWhole({ error, state }: CellResult, before: PythonState | undefined) {
    const { closing, settings } = this.#options;
    if (before && state !== 'kept' && !closing.aborted) {
      this.#remember(before);
      await this.connect().catch((failure: unknown) => {
        if (!isKernelsOwn(failure)) throw failure;
      });
    }

    const wouldSurvive = this.#options.workspace ? this.#keepsCopies : this.folder.wouldSurvive;
    if (!error || settings.workDir || (!this.#isSaved && wouldSurvive)) return;
    const note = this.#isSaved
      ? 'The files in the working folder are as they were before this cell.'
      : 'The files in the working folder may be gone too.';
    error.message += `. ${note}`;
    error.traceback += `${note}\n`;
  }
}

function needsWorkspace(problem: string): CodewrightError {
  return new CodewrightError('invalid-option', `${problem}. Create the sandbox with one.`);
}

async function listChanges(connection: Connection): Promise<FileChanges> {
  return changesIn((await connection.request({ type: 'list-changes' })).reply);
}

/** A failure of this kernel's, which a cell's result reports, and not one of the store's. */
function isKernelsOwn(error: unknown): boolean {
  return error instanceof KernelGoneError || isAboutFile(error);
}
