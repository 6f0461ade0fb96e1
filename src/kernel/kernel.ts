import * as z from 'zod';
import { isScript } from '../backends/quickjs/is-script.js';
import { ScriptSession } from '../backends/quickjs/script-session.js';
import { CodewrightError } from '../core/errors.js';
import { callback, milliseconds, optionsObject, parseOptions } from '../core/options.js';
import { whenAborted } from '../core/timing.js';
import { extrasOf } from './cell-extras.js';
import { type CellResult, type Dropped, notRun } from './cell-result.js';
import type { Output } from './cell-run.js';
import { checkFileName } from './file-transfer.js';
import { collectFiles, type OutputFile } from './kernel-files.js';
import { plainLanguage, refuseLanguage } from './languages.js';
import { type ApprovalHandler, askingFirst, type ToolCall, type ToolResult } from './mediator.js';
import { type News, Session, type SessionOptions } from './session.js';
import { MemoryChunks } from './state/chunks.js';
import type { SavedPython } from './state/exchange.js';
import {
  type KernelState,
  type Manifest,
  packSnapshot,
  readState,
  writeState,
} from './state/kernel-state.js';
import type { ToolUse } from './tool-uses.js';

/** The options of {@link Kernel.run}. */
export interface CellOptions {
  /** `python`, the default, `javascript`, `typescript`, or `bash` where the sandbox has a `shell`. */
  language?: string;
  /** Where in the working folder this code has been saved: Python's `__file__`, a shell's `$0`. */
  fileName?: string;
  /** Overrides the sandbox's `limits.timeoutMs` for this cell. */
  timeoutMs?: number;
  /** Stops the cell, which then has the status `aborted`. */
  signal?: AbortSignal;
  /** Passed on to the tools that the cell calls. */
  runId?: string;
  /** Receives output as it is printed. */
  onOutput?(output: Output): void;
  /** A tool starts: its arguments are valid, and any approval was given. */
  onToolCall?(call: ToolCall): void;
  onToolResult?(result: ToolResult): void;
}

/** What {@link Kernel.snapshot} gives. */
export interface Snapshot {
  data: Uint8Array;
  /** The variables that are not in it, such as generators and connections. */
  dropped: Dropped[];
}

/** A state in a kernel's chunk store, and about how much memory the kernel takes. */
export interface Saved {
  state: KernelState;
  /** Its process had died, and the variables with it. */
  isLost: boolean;
  dropped: Dropped[];
  memoryMb: number;
}

/** A session with its own variables and files. Its methods take effect in call order. */
export interface Kernel {
  /** Runs code as the next cell. Python has one set of variables, and the two scripts another. */
  run(code: string, options?: CellOptions): Promise<CellResult>;
  /** Writes a file in the working folder. Text is written as UTF-8. */
  writeFile(name: string, data: Uint8Array | string): Promise<void>;
  readFile(name: string): Promise<Uint8Array>;
  /** Saves its variables and files, for `sandbox.open({ from })`. */
  snapshot(): Promise<Snapshot>;
  /** Opens another kernel with the same variables, files and tools. They share nothing after that. */
  fork(): Promise<Kernel>;
  /** Makes the kernel as it was when opened, for the same user's next job. */
  reset(): Promise<void>;
  /** Aborts any running cell and ends the process. Closing twice is fine. */
  close(): Promise<void>;
}

const MAX_CODE_CHARS = 4 * 1024 * 1024;

/** Checks {@link CellOptions}. */
export const cellOptions = optionsObject({
  language: z.string().optional(),
  fileName: z.string().optional(),
  timeoutMs: milliseconds.optional(),
  signal: z.instanceof(AbortSignal).optional(),
  runId: z.string().optional(),
  onOutput: callback.optional(),
  onToolCall: callback.optional(),
  onToolResult: callback.optional(),
});

/** What a kernel is opened with. */
export interface QueuedKernelOptions extends Omit<SessionOptions, 'closing'> {
  onApproval: ApprovalHandler | undefined;
  /** The state to begin from, whose chunks are in `chunks`. */
  from: KernelState | undefined;
  openTwin(chunks: MemoryChunks, from: KernelState): Promise<Kernel>;
  onClosed(): void;
}

/** Checks what users pass, and keeps their calls in order. */
export class QueuedKernel implements Kernel {
  readonly #options: QueuedKernelOptions;
  readonly #session: Session;
  readonly #scripts: ScriptSession;
  readonly #closing = new AbortController();
  readonly #origin: Manifest | undefined;
  readonly #seed: number | undefined;
  #running: Session | ScriptSession | undefined;
  #last: Promise<unknown> = Promise.resolve();
  #cellCount = 0;
  #closed: Promise<void> | undefined;

  constructor(options: QueuedKernelOptions) {
    this.#options = options;
    const closing = this.#closing.signal;
    this.#origin = options.from && readState(options.chunks, options.from);
    this.#seed = options.seed ?? this.#origin?.seed;
    const shared = { ...options, closing, seed: this.#seed };
    this.#session = new Session(shared);
    this.#scripts = new ScriptSession({ ...shared, folder: this.#session });
  }

  /** The names of the files in the working folder, as of the last request. */
  get fileNames(): string[] {
    return this.#session.fileNames;
  }

  start(): Promise<void> {
    return this.#enqueue(async () => {
      await this.#begin();
      await this.#session.connect();
    });
  }

  async run(code: string, options: CellOptions = {}): Promise<CellResult> {
    this.#closing.signal.throwIfAborted();
    parseOptions(cellOptions, options, 'kernel.run');
    checkCode(code);
    const language = plainLanguage(options.language ?? 'python');
    const { settings, backend } = this.#options;
    const refusal = refuseLanguage(language, settings.policy, backend.capabilities);
    if (refusal && !extrasOf(options).entry) return refusal;

    // A cell that is aborted while it waits its turn answers at once, and is then skipped.
    return new Promise((resolve, reject) => {
      const skip = () => notRun('aborted', 'Aborted', 'the cell was aborted before it began');
      const waiting = whenAborted(options.signal, () => resolve(skip()));
      this.#enqueue(async () => {
        if (options.signal?.aborted) return skip();
        await this.#sessionFor(language).connect();
        waiting.cancel();
        return options.signal?.aborted ? skip() : this.#runCell(language, code, options);
      })
        .then(resolve, reject)
        .finally(waiting.cancel);
    });
  }

  async writeFile(name: string, data: Uint8Array | string): Promise<void> {
    const plain = checkFileName(name);
    if (typeof data !== 'string' && !(data instanceof Uint8Array)) {
      throw new CodewrightError('invalid-option', 'writeFile: pass a string or a Uint8Array.');
    }
    this.#session.checkFileSize(plain, data.length);
    // Copied now, as the caller may reuse its array before this call's turn.
    const bytes = typeof data === 'string' ? Buffer.from(data) : new Uint8Array(data);
    await this.#enqueue(() => this.#session.writeFile(plain, bytes));
  }

  async readFile(name: string): Promise<Uint8Array> {
    const plain = checkFileName(name);
    return this.#enqueue(() => this.#session.readFile(plain));
  }

  /** Like `writeFile`, for bytes that will not change. Those that are `isStored` are in `chunks`. */
  putFile(name: string, data: Uint8Array, options: { isStored: boolean }): Promise<void> {
    return this.#enqueue(() => this.#session.writeFile(name, data, options));
  }

  snapshot(): Promise<Snapshot> {
    return this.#enqueue(async () => {
      const { state, dropped } = this.#combine(await this.#session.save());
      return { data: packSnapshot(this.#options.chunks, state), dropped };
    });
  }

  async fork(): Promise<Kernel> {
    const { chunks, openTwin } = this.#options;
    const { copy, state } = await this.#enqueue(async () => {
      const { state } = this.#combine(await this.#session.save());
      return { copy: MemoryChunks.copyOf(chunks, state), state };
    });
    return openTwin(copy, state);
  }

  /** Saves its state into its chunk store. */
  save(): Promise<Saved> {
    return this.#enqueue(async () => this.#combine(await this.#session.save()));
  }

  /**
   * Saves its state while its cell waits for a tool, and gives the files that the cell has written
   * so far too. Undefined if the cell ends first.
   */
  async saveInCell(): Promise<(Saved & { files: OutputFile[] }) | undefined> {
    if (this.#running === this.#scripts) {
      const written = await this.#scripts.holdStill();
      if (!written) return undefined;
      const saved = this.#combine(await this.#session.save());
      return { ...saved, files: await collectFiles(this.#session, written) };
    }
    const saved = await this.#session.saveInCell();
    return saved && { ...this.#combine(saved.python), files: saved.files };
  }

  /** A frozen kernel, and any cell in it, uses no CPU and does not keep Node from exiting. */
  setFrozen(isFrozen: boolean): void {
    this.#session.setFrozen(isFrozen);
    this.#scripts.setFrozen(isFrozen);
  }

  /** Makes sure that it is alive, and says what has become of its variables since the last cell. */
  wake(): Promise<News> {
    return this.#enqueue(async () => {
      await this.#session.wake();
      const { state, dropped } = this.#session.takeNews();
      return { state, dropped: [...dropped, ...this.#scripts.takeDropped()] };
    });
  }

  reset(): Promise<void> {
    return this.#enqueue(() => this.#begin());
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    this.#closing.abort(new CodewrightError('closed', 'This kernel is closed. Open another.'));
    await Promise.all([this.#session.close(), this.#scripts.reset()]);
    await this.#last;
    this.#options.onClosed();
  }

  async #begin(): Promise<void> {
    const { from: chunks = [] } = this.#options;
    const { cells = 0, python, script } = this.#origin ?? {};
    this.#cellCount = cells;
    await this.#scripts.reset(script);
    await this.#session.reset(python && { ...python, chunks });
  }

  #combine({ memoryBytes, ...python }: SavedPython): Saved {
    const { chunks, backend } = this.#options;
    const script = this.#scripts.save();
    const state = writeState(chunks, { seed: this.#seed, cells: this.#cellCount, python, script });
    const memoryMb = backend.idleMb + (memoryBytes + this.#scripts.memoryBytes) / 2 ** 20;
    return { state, isLost: this.#session.hasLostVariables, dropped: python.dropped, memoryMb };
  }

  /** With no store behind it, a kernel keeps only the states that it could go back to. */
  #forgetOldStates(): void {
    const { chunks, from = [] } = this.#options;
    if (!(chunks instanceof MemoryChunks) || chunks.size <= from.length) return;
    chunks.keepOnly([...from, ...(this.#session.saved?.chunks ?? [])]);
  }

  #sessionFor(language: string): Session | ScriptSession {
    return isScript(language) ? this.#scripts : this.#session;
  }

  #enqueue<Result>(work: () => Promise<Result>): Promise<Result> {
    const { signal } = this.#closing;
    const result = this.#last
      .then(() => {
        signal.throwIfAborted();
        return work();
      })
      .catch((error: unknown) => {
        throw signal.aborted ? signal.reason : error;
      });
    this.#last = result.then(
      () => this.#forgetOldStates(),
      () => {},
    );
    return result;
  }

  async #runCell(language: string, code: string, options: CellOptions): Promise<CellResult> {
    const { toolbox, pythonTools, settings, onApproval } = this.#options;
    const { mediate = askingFirst(onApproval), onUse, ...extras } = extrasOf(options);
    const tellTool = (use: ToolUse) =>
      pythonTools
        .find(({ name, version }) => name === use.name && version === use.version)
        ?.onUse?.(use);
    const stop = new AbortController();
    const watchers = [options.signal, this.#closing.signal].map((signal) =>
      whenAborted(signal, () => stop.abort()),
    );

    // A listener that throws stops the cell, and its error is thrown once the kernel is sound.
    const failures: unknown[] = [];
    const guard =
      <Event>(listen?: (event: Event) => void) =>
      (event: Event) => {
        try {
          if (failures.length === 0) listen?.(event);
        } catch (error) {
          failures.push(error);
          stop.abort();
        }
      };

    try {
      this.#running = this.#sessionFor(language);
      const result = await this.#running.run({
        language,
        code,
        fileName: options.fileName === undefined ? undefined : checkFileName(options.fileName),
        number: ++this.#cellCount,
        toolbox,
        mediate,
        entry: extras.entry,
        define: extras.define,
        readings: extras.readings,
        onIdle: extras.onIdle,
        onUse: guard(onUse ?? tellTool),
        limits: settings.limits,
        timeoutMs: options.timeoutMs ?? settings.limits.timeoutMs,
        signal: stop.signal,
        runId: options.runId,
        onOutput: guard(options.onOutput),
        onToolCall: guard(options.onToolCall),
        onToolResult: guard(options.onToolResult),
      });
      if (failures.length > 0) throw failures[0];
      return result;
    } finally {
      this.#running = undefined;
      for (const watcher of watchers) watcher.cancel();
    }
  }
}

function checkCode(code: unknown): void {
  if (typeof code !== 'string') {
    throw new CodewrightError('invalid-option', 'kernel.run: pass the code as a string.');
  }
  if (code.length > MAX_CODE_CHARS) {
    const message = `A cell may hold ${MAX_CODE_CHARS} characters. Pass large data with writeFile.`;
    throw new CodewrightError('limit-exceeded', message);
  }
}
