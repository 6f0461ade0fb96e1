import { CodewrightError } from '../core/errors.js';
import { LANGUAGES, normaliseLanguage } from '../core/language.js';
import { parseOptions } from '../core/options.js';
import { whenAborted } from '../core/timing.js';
import type { Definition } from '../tools/tool.js';
import { isScript } from './backend.js';
import { type ApprovalHandler, askingFirst } from './call-handler.js';
import { type CellResult, notRun } from './cell-result.js';
import { checkFileName, type OutputFile } from './files.js';
import {
  type Kernel,
  type RunCellOptions,
  type RunKernel,
  runCellOptions,
  type Saved,
  type Snapshot,
} from './kernel.js';
import { isAllowed } from './limits.js';
import { type News, PythonSession, type SessionOptions } from './python-session.js';
import { ScriptSession } from './script-session.js';
import { MemoryChunks } from './state/chunks.js';
import type { SavedPython } from './state/exchange.js';
import { type KernelState, type Manifest, packSnapshot, writeState } from './state/kernel-state.js';
import type { ToolUse } from './tool-uses.js';
import type { Changes } from './workspace/changes.js';

const MAX_CODE_CHARS = 4 * 1024 * 1024;
const DEFAULT_IDLE_MB = 32;

/** What a kernel is opened with. */
export interface QueuedKernelOptions extends Omit<SessionOptions, 'closing'> {
  onApproval: ApprovalHandler | undefined;
  /** The state to begin from, whose chunks are in `chunks`. */
  from: KernelState | undefined;
  /** What that state is made of. */
  manifest: Manifest | undefined;
  openTwin(chunks: MemoryChunks, from: KernelState): Promise<Kernel>;
  onClosed(): void;
}

/** The one kernel: it checks what users pass, keeps their calls in order, and hands each to a session. */
export class QueuedKernel implements RunKernel {
  readonly #options: QueuedKernelOptions;
  readonly #python: PythonSession;
  readonly #scripts: ScriptSession;
  readonly #closing = new AbortController();
  readonly #seed: number | undefined;
  #running: PythonSession | ScriptSession | undefined;
  #last: Promise<unknown> = Promise.resolve();
  #cellCount = 0;
  #closed: Promise<void> | undefined;

  constructor(options: QueuedKernelOptions) {
    this.#options = options;
    const closing = this.#closing.signal;
    this.#seed = options.seed ?? options.manifest?.seed;
    const shared = { ...options, closing, seed: this.#seed };
    this.#python = new PythonSession(shared);
    this.#scripts = new ScriptSession(this.#python, shared);
  }

  get fileNames(): string[] {
    return this.#python.folder.names;
  }

  start(): Promise<void> {
    return this.#enqueue(async () => {
      await this.#begin();
      await this.#python.connect();
    });
  }

  async run(code: string, options: RunCellOptions = {}): Promise<CellResult> {
    this.#closing.signal.throwIfAborted();
    parseOptions(runCellOptions, options, 'kernel.run');
    const { language: tag = 'python', trusted } = options;
    const language = normaliseLanguage(tag) ?? tag;
    checkCode(code, language, trusted);
    const refusal = trusted ? undefined : this.#refuse(language);
    if (refusal) return refusal;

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
    this.#python.folder.checkSize(plain, data.length);
    // Copied now, as the caller may reuse its array before this call's turn.
    const bytes = typeof data === 'string' ? Buffer.from(data) : new Uint8Array(data);
    await this.putFile(plain, bytes, { isStored: false });
  }

  async readFile(name: string): Promise<Uint8Array> {
    return this.readPath(checkFileName(name));
  }

  readPath(path: string): Promise<Uint8Array> {
    return this.#enqueue(() => this.#python.readFile(path));
  }

  putFile(name: string, data: Uint8Array, options: { isStored: boolean }): Promise<void> {
    return this.#enqueue(() => this.#python.writeFile(name, data, options));
  }

  changes(): Promise<Changes> {
    return this.#enqueue(() => this.#python.changes());
  }

  adopt(changes: Changes): Promise<boolean> {
    return this.#enqueue(() => this.#python.adopt(changes));
  }

  isBehind(): Promise<boolean> {
    return this.#enqueue(async () => (await this.#options.workspace?.isBehind()) ?? false);
  }

  snapshot(): Promise<Snapshot> {
    return this.#enqueue(async () => {
      const { state, dropped } = this.#combine(await this.#python.save());
      return { data: await packSnapshot(this.#options.chunks, state), dropped };
    });
  }

  async fork(): Promise<Kernel> {
    const { chunks, openTwin } = this.#options;
    const { copy, state } = await this.#enqueue(async () => {
      const { state } = this.#combine(await this.#python.save());
      return { copy: await MemoryChunks.copyOf(chunks, state), state };
    });
    return openTwin(copy, state);
  }

  listVariables(): Promise<string[]> {
    return this.#enqueue(async () => [
      ...(await this.#python.listVariables()),
      ...this.#scripts.variables,
    ]);
  }

  save(): Promise<Saved> {
    return this.#enqueue(async () => this.#combine(await this.#python.save()));
  }

  async saveInCell(): Promise<(Saved & { files: OutputFile[] }) | undefined> {
    const saved = await this.#running?.saveInCell();
    return saved && { ...this.#combine(saved.python), files: saved.files };
  }

  setFrozen(isFrozen: boolean): void {
    this.#python.setFrozen(isFrozen);
    this.#scripts.setFrozen(isFrozen);
  }

  wake(): Promise<News> {
    return this.#enqueue(async () => {
      await this.#python.wake();
      const { state, dropped } = this.#python.takeNews();
      return { state, dropped: [...dropped, ...this.#scripts.takeDropped()] };
    });
  }

  reset(): Promise<void> {
    return this.#enqueue(() => this.#begin().then(() => this.#options.workspace?.release()));
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    this.#closing.abort(new CodewrightError('closed', 'This kernel is closed. Open another.'));
    this.#running?.abortCell();
    await Promise.all([this.#python.close(), this.#scripts.reset()]);
    await this.#last;
    await this.#options.workspace?.release();
    this.#options.onClosed();
  }

  async #begin(): Promise<void> {
    const { from: chunks = [] } = this.#options;
    const { cells = 0, python, script } = this.#options.manifest ?? {};
    this.#cellCount = cells;
    await this.#scripts.reset(script);
    await this.#python.reset(python && { ...python, chunks });
  }

  #combine({ memoryBytes, ...python }: SavedPython): Saved {
    const { chunks, backend } = this.#options;
    const { idleMb = DEFAULT_IDLE_MB } = backend;
    const script = this.#scripts.save();
    const state = writeState(chunks, { seed: this.#seed, cells: this.#cellCount, python, script });
    const memoryMb = idleMb + (memoryBytes + this.#scripts.memoryBytes) / 2 ** 20;
    return { state, isLost: this.#python.hasLostVariables, dropped: python.dropped, memoryMb };
  }

  /** With no store behind it, a kernel keeps only the states that it could go back to. */
  #forgetOldStates(): void {
    const { chunks, from = [] } = this.#options;
    if (!(chunks instanceof MemoryChunks) || chunks.size <= from.length) return;
    chunks.keepOnly([...from, ...(this.#python.saved?.chunks ?? [])]);
  }

  /** The result of a cell whose language is not allowed, or not on offer. */
  #refuse(language: string): CellResult | undefined {
    const { settings, backend } = this.#options;
    if (!isAllowed(language, settings.policy)) {
      const allowed = settings.policy.languages?.join(', ') || 'none';
      const message = `${language} is not allowed. Allowed languages: ${allowed}`;
      return notRun('error', 'PolicyError', message);
    }

    const hasShell = backend.capabilities.includes('shell');
    const offered: string[] = LANGUAGES.filter((each) => hasShell || each !== 'bash');
    if (offered.includes(language)) return undefined;
    const message = `this kernel cannot run ${language}. It runs: ${offered.join(', ')}`;
    return notRun('error', 'LanguageError', message);
  }

  #whyNoShell(): string | undefined {
    const refusal = this.#refuse('bash')?.error;
    if (refusal?.name !== 'LanguageError') return refusal?.message;
    return 'this backend has no shell. Write it in Python, or use the native or docker backend';
  }

  #sessionFor(language: string): PythonSession | ScriptSession {
    return isScript(language) ? this.#scripts : this.#python;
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
      () => {
        this.#forgetOldStates();
        this.#python.noteIdle();
      },
      () => {},
    );
    return result;
  }

  async #runCell(language: string, code: string, options: RunCellOptions): Promise<CellResult> {
    const { toolbox, pythonTools, settings, onApproval } = this.#options;
    const { trusted, define, readings, answerShape } = options;
    const tellTool = (use: ToolUse) => {
      const isUsed = ({ name, version }: Definition) =>
        name === use.name && version === use.version;
      pythonTools.find((tool) => isUsed(tool) || tool.needs?.some(isUsed))?.onUse?.(use);
    };

    // A listener that throws stops the cell, and its error is thrown once the kernel is sound.
    const failures: unknown[] = [];
    const guard =
      <Event>(listen?: (event: Event) => void) =>
      (event: Event) => {
        try {
          if (failures.length === 0) listen?.(event);
        } catch (error) {
          failures.push(error);
          this.#running?.abortCell();
        }
      };

    try {
      const fileName = options.fileName === undefined ? undefined : checkFileName(options.fileName);
      const number = ++this.#cellCount;
      this.#running = this.#sessionFor(language);
      const result = await this.#running.run({
        ...options,
        message: {
          type: 'run',
          language,
          notebook: options.onNotebookOutput && { whyNoShell: this.#whyNoShell() },
          code,
          number,
          fileName,
          trusted,
          profile: (language === 'python' && options.profile) || undefined,
          define,
          readings,
          answerShape,
        },
        toolbox,
        handleCall: options.handleCall ?? askingFirst(options.onApproval ?? onApproval),
        onUse: guard(options.onUse ?? tellTool),
        limits: settings.limits,
        timeZone: settings.timeZone,
        timeoutMs: options.timeoutMs ?? settings.limits.timeoutMs,
        onOutput: guard(options.onOutput),
        onDisplay: guard(options.onDisplay),
        onToolCall: guard(options.onToolCall),
        onToolResult: guard(options.onToolResult),
      });
      if (failures.length > 0) throw failures[0];
      return result;
    } finally {
      this.#running = undefined;
    }
  }
}

function checkCode(code: unknown, language: string, trusted = false): void {
  if (typeof code !== 'string') {
    throw new CodewrightError('invalid-option', 'kernel.run: pass the code as a string.');
  }
  if (trusted && language !== 'python') {
    throw new CodewrightError('invalid-option', 'kernel.run: only Python can be `trusted`.');
  }
  // Trusted code has no variables to take its data from, so it is held only to a frame's limit.
  if (!trusted && code.length > MAX_CODE_CHARS) {
    const message = `A cell may hold ${MAX_CODE_CHARS} characters. Pass large data with writeFile.`;
    throw new CodewrightError('limit-exceeded', message);
  }
}
