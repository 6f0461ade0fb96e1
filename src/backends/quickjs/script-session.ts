import { randomInt } from 'node:crypto';
import type { CellResult, Dropped, FileInfo } from '../../kernel/cell-result.js';
import { type CellRequest, CellRun } from '../../kernel/cell-run.js';
import { Connection } from '../../kernel/connection.js';
import { type ChunkStore, chunksOf, putChunk } from '../../kernel/state/chunks.js';
import { doesNotFit } from '../../kernel/state/exchange.js';
import type { ScriptState } from '../../kernel/state/kernel-state.js';
import { scriptToolbox, type Toolbox } from '../../tools/toolbox.js';
import type { SandboxSettings } from '../options.js';
import { CellFiles, type Folder } from './cell-files.js';
import { engineId } from './compiled-engine.js';
import type { Image } from './messages.js';
import { linkToWorker } from './script-link.js';

/** What a script session is made from. */
interface ScriptOptions {
  settings: SandboxSettings;
  toolbox: Toolbox;
  folder: Folder;
  chunks: ChunkStore;
  /** Aborts when the kernel is closed. */
  closing: AbortSignal;
  /** For `Math.random`. Default: a new one after each reset. */
  seed?: number;
}

// A cell changes a little of QuickJS's memory in many places.
const IMAGE_CHUNK_BYTES = 32 * 1024;

/** A kernel's JavaScript state. The host holds a snapshot of it, so it outlives any one thread. */
export class ScriptSession {
  readonly #options: ScriptOptions;
  readonly #toolbox: Toolbox;
  readonly #files: CellFiles;
  #connection: Connection | undefined;
  /** As the last cell that was not stopped left it. */
  #kept: Image | undefined;
  /** As the current cell left it. It may yet be undone. */
  #offered: Image | undefined;
  #cell: CellRun | undefined;
  #dropped: Dropped[] = [];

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
    this.#cell = new CellRun(connection, { ...request, toolbox: this.#toolbox });
    const { changes: _changes, isUndoInDoubt: _doubt, ...outcome } = await this.#cell.run();
    this.#cell = undefined;
    const durationMs = performance.now() - started;

    if (outcome.state === 'kept') this.#kept = this.#offered;
    this.#offered = undefined;
    // A stop ends the thread, which looks like a loss, but the next one starts from the snapshot.
    const isRestored = outcome.state === 'lost' && !this.#options.closing.aborted;
    const state = isRestored ? 'restored' : outcome.state;
    return {
      ...outcome,
      state,
      dropped: this.takeDropped(),
      files: await this.#files.collect(),
      durationMs,
    };
  }

  /** The thread's, and the host's copy of it. */
  get memoryBytes(): number {
    return 2 * (this.#kept?.memory.length ?? 0);
  }

  takeDropped(): Dropped[] {
    return this.#dropped.splice(0);
  }

  /** Has the running cell's state ready for `save`, and gives the files that it has written, unless it has ended. */
  async holdStill(): Promise<FileInfo[] | undefined> {
    const isHeld = await this.#cell?.interject({ type: 'pause' }, () => true);
    this.#cell?.setFrozen(true);
    return isHeld ? this.#files.written() : undefined;
  }

  setFrozen(isFrozen: boolean): void {
    this.#cell?.setFrozen(isFrozen);
  }

  /** Undefined if no such cell has run. */
  save(): ScriptState | undefined {
    const image = this.#offered ?? this.#kept;
    if (!image) return undefined;

    const { memory: bytes, names, ...pointers } = image;
    const memory = chunksOf(bytes, IMAGE_CHUNK_BYTES).map((chunk) =>
      putChunk(this.#options.chunks, chunk, true),
    );
    return { engine: engineId(), names, memory, pointers };
  }

  /** Ends the thread. A later cell starts afresh, or from `state`. */
  async reset(state?: ScriptState): Promise<void> {
    this.#connection?.kill('it was closed');
    await this.#connection?.closed;
    this.#kept = undefined;
    this.#dropped = [];
    if (!state) return;

    const { chunks, settings } = this.#options;
    if (state.engine !== engineId()) {
      const reason = 'it was saved by another build of QuickJS';
      this.#dropped = state.names.map((name) => ({ name, reason }));
      return;
    }
    if (state.memory.length * IMAGE_CHUNK_BYTES > 1.5 * settings.limits.memoryMb * 2 ** 20) {
      throw doesNotFit('its JavaScript variables need more than limits.memoryMb');
    }
    const memory = new Uint8Array(Buffer.concat(state.memory.map((hash) => chunks.get(hash))));
    this.#kept = { ...state.pointers, names: state.names, memory };
  }
}
