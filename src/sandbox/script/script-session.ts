import { randomInt } from 'node:crypto';
import type { Snapshot } from 'quickjs-wasi';
import { scriptToolbox, type Toolbox } from '../../tools/toolbox.js';
import type { CellResult } from '../cell-result.js';
import { type CellRequest, CellRun } from '../cell-run.js';
import { Connection } from '../connection.js';
import type { SandboxSettings } from '../options.js';
import { CellFiles, type Folder } from './cell-files.js';
import { linkToWorker } from './script-link.js';

/** What a script session is made from. */
interface ScriptOptions {
  settings: SandboxSettings;
  toolbox: Toolbox;
  folder: Folder;
  /** Aborts when the kernel is closed. */
  closing: AbortSignal;
  /** For `Math.random`. Default: a new one after each reset. */
  seed?: number;
}

/** A kernel's JavaScript state. The host holds a snapshot of it, so it outlives any one thread. */
export class ScriptSession {
  readonly #options: ScriptOptions;
  readonly #toolbox: Toolbox;
  readonly #files: CellFiles;
  #connection: Connection | undefined;
  /** As the last cell that was not stopped left it. */
  #kept: Snapshot | undefined;
  /** As the current cell left it. It may yet be undone. */
  #offered: Snapshot | undefined;

  constructor(options: ScriptOptions) {
    this.#options = options;
    this.#toolbox = scriptToolbox(options.toolbox);
    this.#files = new CellFiles(options.folder);
  }

  /** Starts the thread, unless it is alive. */
  async connect(): Promise<Connection> {
    if (this.#connection?.isOpen) return this.#connection;
    const { settings, closing, seed = randomInt(2 ** 48 - 1) } = this.#options;
    await this.#connection?.closed;
    closing.throwIfAborted();

    const link = linkToWorker({
      memoryMb: settings.limits.memoryMb,
      snapshot: this.#kept,
      onSnapshot: (snapshot) => {
        this.#offered = snapshot;
      },
      transferFile: (request) => this.#files.transfer(request),
    });
    const connection = new Connection(link);
    this.#connection = connection;
    await connection.request({
      type: 'configure',
      tools: [...this.#toolbox.values()].map(({ binding }) => binding),
      policy: settings.policy,
      imports: { paths: [], preload: [] },
      seed,
    });
    return connection;
  }

  async run(request: CellRequest): Promise<CellResult> {
    const connection = await this.connect();
    const started = performance.now();
    const cell = new CellRun(connection, { ...request, toolbox: this.#toolbox });
    const { changes: _changes, ...outcome } = await cell.run();
    const durationMs = performance.now() - started;

    if (outcome.state === 'kept') this.#kept = this.#offered;
    this.#offered = undefined;
    // A stop ends the thread, which looks like a loss, but the next one starts from the snapshot.
    const isRestored = outcome.state === 'lost' && !this.#options.closing.aborted;
    const state = isRestored ? 'restored' : outcome.state;
    return { ...outcome, state, files: await this.#files.collect(), durationMs };
  }

  /** Ends the thread, and forgets the state. A later cell starts afresh. */
  async clear(): Promise<void> {
    this.#connection?.kill('it was closed');
    await this.#connection?.closed;
    this.#kept = undefined;
  }
}
