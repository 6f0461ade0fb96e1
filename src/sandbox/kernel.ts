import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { callback, milliseconds, optionsObject, parseOptions } from '../core/options.js';
import { whenAborted } from '../core/timing.js';
import { extrasOf } from './cell-extras.js';
import { type CellResult, notRun } from './cell-result.js';
import type { Output } from './cell-run.js';
import { checkFileName } from './file-transfer.js';
import { plainLanguage, refuseLanguage } from './languages.js';
import { type ApprovalHandler, askingFirst, type ToolCall, type ToolResult } from './mediator.js';
import { isScript } from './script/is-script.js';
import { ScriptSession } from './script/script-session.js';
import { Session, type SessionOptions } from './session.js';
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

/** A session with its own variables and files. Its methods take effect in call order. */
export interface Kernel {
  /** Runs code as the next cell. Python has one set of variables, and the two scripts another. */
  run(code: string, options?: CellOptions): Promise<CellResult>;
  /** Writes a file in the working folder. Text is written as UTF-8. */
  writeFile(name: string, data: Uint8Array | string): Promise<void>;
  readFile(name: string): Promise<Uint8Array>;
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

interface QueuedKernelOptions extends Omit<SessionOptions, 'closing'> {
  onApproval: ApprovalHandler | undefined;
  onClosed(): void;
}

/** Checks what users pass, and keeps their calls in order. */
export class QueuedKernel implements Kernel {
  readonly #options: QueuedKernelOptions;
  readonly #session: Session;
  readonly #scripts: ScriptSession;
  readonly #closing = new AbortController();
  #last: Promise<unknown> = Promise.resolve();
  #cellCount = 0;
  #closed: Promise<void> | undefined;

  constructor(options: QueuedKernelOptions) {
    this.#options = options;
    const closing = this.#closing.signal;
    this.#session = new Session({ ...options, closing });
    this.#scripts = new ScriptSession({ ...options, closing, folder: this.#session });
  }

  async start(): Promise<void> {
    await this.#enqueue(() => this.#session.connect());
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

  reset(): Promise<void> {
    return this.#enqueue(async () => {
      this.#cellCount = 0;
      await this.#scripts.clear();
      await this.#session.reset();
    });
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    this.#closing.abort(new CodewrightError('closed', 'This kernel is closed. Open another.'));
    await Promise.all([this.#session.close(), this.#scripts.clear()]);
    await this.#last;
    this.#options.onClosed();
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
    this.#last = result.catch(() => {});
    return result;
  }

  async #runCell(language: string, code: string, options: CellOptions): Promise<CellResult> {
    const { toolbox, pythonTools, settings, onApproval } = this.#options;
    const { mediate = askingFirst(onApproval), entry, define, onUse, onIdle } = extrasOf(options);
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
      const result = await this.#sessionFor(language).run({
        language,
        code,
        fileName: options.fileName === undefined ? undefined : checkFileName(options.fileName),
        number: ++this.#cellCount,
        toolbox,
        mediate,
        entry,
        define,
        onIdle,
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
