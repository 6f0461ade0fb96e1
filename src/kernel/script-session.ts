import { randomInt } from 'node:crypto';
import { posix } from 'node:path';
import { scriptToolbox, type Toolbox } from '../tools/toolbox.js';
import type { ScriptBackend, ScriptImage } from './backend.js';
import type { CellResult, Dropped, FileInfo } from './cell-result.js';
import { type CellRequest, CellRun } from './cell-run.js';
import { Connection } from './connection.js';
import { checkFileName, collectFiles, mediaTypeOf } from './files.js';
import type { PythonSession, SavedInCell, SessionOptions } from './python-session.js';
import { chunksOf, getChunks, putChunk } from './state/chunks.js';
import { doesNotFit } from './state/exchange.js';
import type { ScriptState } from './state/kernel-state.js';

// A cell changes a little of the engine's memory in many places.
const IMAGE_CHUNK_BYTES = 32 * 1024;

/** A kernel's JavaScript state. The host holds an image of it, so it outlives any one thread. */
export class ScriptSession {
  readonly #backend: ScriptBackend;
  /** It has the working folder. */
  readonly #python: PythonSession;
  readonly #options: SessionOptions;
  readonly #toolbox: Toolbox;
  /** The files that the current cell has written. */
  readonly #written = new Map<string, FileInfo>();
  #lastTransfer: Promise<unknown> = Promise.resolve();
  #connection: Connection | undefined;
  /** As the last cell that was not stopped left it. */
  #kept: ScriptImage | undefined;
  /** As the current cell left it. It may yet be undone. */
  #offered: ScriptImage | undefined;
  #cell: CellRun | undefined;
  #dropped: Dropped[] = [];

  constructor(python: PythonSession, options: SessionOptions) {
    this.#backend = options.scriptBackend;
    this.#python = python;
    this.#options = options;
    this.#toolbox = scriptToolbox(options.toolbox);
  }

  /** Starts the thread, unless it is alive. */
  async connect(): Promise<Connection> {
    if (this.#connection?.isOpen) return this.#connection;
    const { settings, closing, seed = randomInt(2 ** 48 - 1) } = this.#options;
    await this.#connection?.closed;
    closing.throwIfAborted();

    const link = this.#backend.launch({
      limits: settings.limits,
      timeZone: settings.timeZone,
      image: this.#kept,
      onImage: (image) => {
        this.#offered = image;
      },
      transferFile: (name, data) => this.#transfer(name, data),
    });
    const connection = new Connection(link);
    this.#connection = connection;
    const tools = [...this.#toolbox.values()].map(({ binding }) => binding);
    await connection.request({
      type: 'configure',
      tools,
      policy: settings.policy,
      timeZone: settings.timeZone,
      seed,
    });
    return connection;
  }

  async run(request: CellRequest): Promise<CellResult> {
    const connection = await this.connect();
    this.#options.closing.throwIfAborted();
    const own = {
      toolbox: this.#toolbox,
      scriptEngine: this.#backend.name,
      saveFile: this.#saveFile,
    };
    this.#cell = new CellRun(connection, { ...request, ...own });
    const { result } = await this.#cell.run();
    this.#cell = undefined;

    if (result.state === 'kept') this.#kept = this.#offered;
    this.#offered = undefined;
    // A stop ends the thread, which looks like a loss, but the next one starts from the image.
    const isRestored = result.state === 'lost' && !this.#options.closing.aborted;
    const state = isRestored ? 'restored' : result.state;
    const files = await this.#writtenFiles();
    this.#written.clear();
    return { ...result, state, dropped: this.takeDropped(), files };
  }

  /** The thread's memory, and the host's copy of it. */
  get memoryBytes(): number {
    return 2 * (this.#kept?.memory.length ?? 0);
  }

  takeDropped(): Dropped[] {
    return this.#dropped.splice(0);
  }

  /** Freezes the waiting cell, with its variables ready for `save`. Undefined if it has ended. */
  async saveInCell(): Promise<SavedInCell | undefined> {
    const isHeld = await this.#cell?.interject({ type: 'pause' }, () => true);
    this.#cell?.setFrozen(true);
    if (!isHeld) return undefined;
    const written = await this.#writtenFiles();
    return {
      python: await this.#python.save(),
      files: await collectFiles(this.#python, written, this.#options.settings.limits),
    };
  }

  abortCell(): void {
    this.#cell?.abort();
  }

  setFrozen(isFrozen: boolean): void {
    this.#cell?.setFrozen(isFrozen);
  }

  /** The names that its cells have defined. */
  get variables(): string[] {
    return (this.#offered ?? this.#kept)?.names ?? [];
  }

  /** Undefined if no such cell has run. */
  save(): ScriptState | undefined {
    const image = this.#offered ?? this.#kept;
    if (!image) return undefined;

    const { memory: bytes, names, ...pointers } = image;
    const memory = chunksOf(bytes, IMAGE_CHUNK_BYTES).map((chunk) =>
      putChunk(this.#options.chunks, chunk, true),
    );
    return { engine: this.#backend.buildId(), names, memory, pointers };
  }

  /** Ends the thread. A later cell starts afresh, or from `state`. */
  async reset(state?: ScriptState): Promise<void> {
    this.#connection?.kill('it was closed');
    await this.#connection?.closed;
    this.#kept = undefined;
    this.#dropped = [];
    if (!state) return;

    const { chunks, settings } = this.#options;
    if (state.engine !== this.#backend.buildId()) {
      const reason = `it was saved by another build of ${this.#backend.name}`;
      this.#dropped = state.names.map((name) => ({ name, reason }));
      return;
    }
    if (state.memory.length * IMAGE_CHUNK_BYTES > 1.5 * settings.limits.memoryMb * 2 ** 20) {
      throw doesNotFit('its JavaScript variables need more than limits.memoryMb');
    }
    const memory = new Uint8Array(Buffer.concat(await getChunks(chunks, state.memory)));
    this.#kept = { ...state.pointers, names: state.names, memory };
  }

  /** Puts a tool's file in the working folder, under a name that no other file there has. */
  readonly #saveFile = async (wanted: string, data: Uint8Array): Promise<string> => {
    const { dir, name: stem, ext } = posix.parse(wanted);
    const taken = [...this.#python.folder.names, ...this.#written.keys()];
    let name = wanted;
    for (let count = 2; taken.includes(name); count += 1) {
      name = posix.join(dir, `${stem} (${count})${ext}`);
    }
    // At once, so that a call beside this one picks another.
    this.#written.set(name, { name, size: data.length, mediaType: mediaTypeOf(name) });
    await this.#transfer(name, data);
    return name;
  };

  /** Serves a cell's `readFile` or `writeFile`, one at a time. */
  #transfer(given: string, data: Uint8Array | undefined): Promise<Uint8Array | undefined> {
    const done = this.#lastTransfer.then(async () => {
      const name = checkFileName(given);
      if (!data) return this.#python.readFile(name);
      await this.#python.writeFile(name, data);
      this.#written.set(name, { name, size: data.length, mediaType: mediaTypeOf(name) });
      return undefined;
    });
    this.#lastTransfer = done.catch(() => {});
    return done;
  }

  async #writtenFiles(): Promise<FileInfo[]> {
    await this.#lastTransfer;
    return [...this.#written.values()];
  }
}
