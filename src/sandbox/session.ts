import { definitionOf, type PythonTool } from '../tools/python-tool.js';
import type { Toolbox } from '../tools/toolbox.js';
import type { Backend } from './backend.js';
import type { CellResult } from './cell-result.js';
import { type CellOutcome, type CellRequest, CellRun } from './cell-run.js';
import { Connection, KernelGoneError } from './connection.js';
import { FileLedger } from './file-ledger.js';
import { download, tooLarge } from './file-transfer.js';
import type { SandboxSettings } from './options.js';
import { changesIn, type FileChanges, NO_CHANGES } from './protocol.js';

/** What a kernel is made from. */
export interface SessionOptions {
  backend: Backend;
  settings: SandboxSettings;
  toolbox: Toolbox;
  pythonTools: readonly PythonTool[];
  seed: number | undefined;
  /** Aborts when the kernel is closed. */
  closing: AbortSignal;
}

/** A kernel's runner and files, started again whenever they die. It does one thing at a time. */
export class Session {
  readonly #options: SessionOptions;
  readonly #maxFileBytes: number;
  readonly #files: FileLedger;
  #connection: Connection | undefined;
  /** There are variables that a user could miss. */
  #hasState = false;
  /** The runner died between cells, and no result has said so yet. */
  #lostUnseen = false;

  constructor(options: SessionOptions) {
    this.#options = options;
    this.#maxFileBytes = options.settings.limits.diskMb * 2 ** 20;
    const keepsCopies = options.backend.filesAreFragile;
    this.#files = new FileLedger({ keepsCopies, maxBytes: this.#maxFileBytes });
  }

  /** Starts the runner, unless it is alive. */
  async connect(): Promise<Connection> {
    if (this.#connection?.isOpen) return this.#connection;
    this.#lostUnseen ||= this.#hasState;
    this.#hasState = false;

    // No code has run in a runner that dies as it starts, so one more try is safe.
    return this.#start().catch((error: unknown) => {
      if (error instanceof KernelGoneError) return this.#start();
      throw error;
    });
  }

  async #start(): Promise<Connection> {
    const { backend, closing } = this.#options;
    await this.#connection?.closed;
    closing.throwIfAborted();

    const connection = new Connection(await backend.launch(closing));
    this.#connection = connection;
    if (closing.aborted) connection.kill('it was closed');
    const found = await this.#configure(connection);
    await this.#files.putBack(connection);
    this.#files.noteFound(found);
    return connection;
  }

  async run(request: CellRequest): Promise<CellResult> {
    const connection = await this.connect();
    const started = performance.now();
    const { changes, ...outcome } = await new CellRun(connection, request).run();
    const durationMs = performance.now() - started;

    const changed = changes ?? (await this.#recover(connection, outcome.state));
    const files = await this.#files.noteChanges(changed, connection);
    const state = this.#stateAfter(outcome.state, connection);
    this.#lostUnseen = false;
    this.#hasState =
      connection.isOpen && (outcome.state === 'kept' || (state === 'restored' && this.#hasState));

    // Only the copies come back when the whole kernel has to be started again.
    const losesFiles = !connection.isOpen && !this.#options.settings.workDir;
    if (outcome.error && losesFiles && !this.#files.wouldSurvive) {
      const note = 'The files in the working folder may be gone too.';
      outcome.error.message += `. ${note}`;
      outcome.error.traceback += `${note}\n`;
    }
    const { removed } = changed;
    return { ...outcome, state, files, ...(removed.length > 0 && { removed }), durationMs };
  }

  /** Throws if no file of this size can fit. */
  checkFileSize(name: string, bytes: number): void {
    if (bytes > this.#maxFileBytes) throw tooLarge(name, this.#maxFileBytes);
  }

  async writeFile(name: string, data: Uint8Array): Promise<void> {
    this.checkFileSize(name, data.length);
    await this.#files.write(await this.connect(), name, data);
  }

  async readFile(name: string): Promise<Uint8Array> {
    return download(await this.connect(), name, this.#maxFileBytes);
  }

  async reset(): Promise<void> {
    this.#files.clear();
    this.#hasState = false;
    this.#lostUnseen = false;

    const connection = this.#connection;
    if (!this.#options.backend.resetsInPlace) connection?.kill('it was reset');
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

  /** Sets up a new runner, and gives all the files that it finds. */
  async #configure(connection: Connection): Promise<FileChanges> {
    const { toolbox, settings, backend, seed, pythonTools } = this.#options;
    const tools = [...toolbox.values()].map(({ binding }) => binding);
    const { reply } = await connection.request({
      type: 'configure',
      tools,
      policy: settings.policy,
      imports: backend.imports,
      seed,
      pythonTools: pythonTools.map(definitionOf),
    });
    return changesIn(reply);
  }

  #stateAfter(reported: CellResult['state'], connection: Connection): CellResult['state'] {
    if (this.#lostUnseen || !connection.isOpen) return 'lost';
    // Before its first cell, a kernel was just what a new runner is.
    return reported === 'lost' && !this.#hasState ? 'restored' : reported;
  }

  /** After a stop: finds what the cell did to the files, and sets up a runner that is new. */
  async #recover(connection: Connection, state: CellOutcome['state']): Promise<FileChanges> {
    try {
      if (state === 'lost') return this.#files.changesWithin(await this.#configure(connection));
      return changesIn((await connection.request({ type: 'list-changes' })).reply);
    } catch (error) {
      if (error instanceof KernelGoneError) return NO_CHANGES;
      throw error;
    }
  }
}
