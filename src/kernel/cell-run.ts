import { AsyncResource } from 'node:async_hooks';
import { messageOf } from '../core/errors.js';
import { after, Countdown, whenAborted } from '../core/timing.js';
import { decodeValue, type Json } from '../core/values.js';
import { type CellResult, type Display, hostError } from './cell-result.js';
import { type Connection, KernelGoneError, type Listener, untimely } from './connection.js';
import { plainFileName } from './files.js';
import type { NotebookOutput } from './notebook-output.js';
import { OutputCapture } from './output-capture.js';
import type { GuestMessage, GuestMessageOf, HostMessage, RunRequest } from './protocol.js';
import { SILENCE_MS, watchSilence } from './state/exchange.js';
import { tracebackOf } from './stopped-at.js';
import { type ToolCallContext, ToolCalls } from './tool-calls.js';
import { type ToolUse, ToolUses } from './tool-uses.js';

/** A piece of what a cell printed. */
export interface Output {
  stream: 'stdout' | 'stderr';
  text: string;
}

/** One cell, and all that it needs. */
export interface CellRequest
  extends Omit<ToolCallContext, 'send' | 'sendParts' | 'onChecked' | 'onSettled'> {
  message: RunRequest;
  timeoutMs: number;
  signal?: AbortSignal | undefined;
  onOutput(output: Output): void;
  onDisplay(display: Display): void;
  onNotebookOutput?(output: NotebookOutput): void;
  onUse(use: ToolUse): void;
  onIdle?(waiting: { hasTimers: boolean }): void;
  /** What errors call the engine of a script. It has no supervisor, so its end is a mere crash. */
  scriptEngine?: string;
}

type Stop = Required<Pick<CellResult, 'status' | 'error'>>;

// Time for `finally` blocks after an answer. A cell that caught the answer and went on is stopped.
const WIND_DOWN_MS = 3000;
// Past these, a display is only its text or its file.
const MAX_DISPLAYS = 1000;
const MAX_DISPLAY_CHARS = 500_000;

/** The host's side of one cell: its clock, output and tool calls, and stopping it. */
export class CellRun {
  readonly #connection: Connection;
  readonly #request: CellRequest;
  readonly #clock: Countdown;
  readonly #calls: ToolCalls;
  readonly #output: Record<Output['stream'], OutputCapture>;
  readonly #watchers: { cancel(): void }[] = [];
  readonly #uses = new ToolUses();
  readonly #displays: Display[] = [];
  #displayChars = 0;
  #isWaiting = false;
  #hasTimers = false;
  #isFrozen = false;
  #isOver = false;
  #interjection: { listen: Listener<void>; end(): void } | undefined;
  #ranOutOfMemory = false;
  #stack = '';
  #answer: CellResult['answer'];
  #finished: GuestMessageOf<'result'> | undefined;
  #stopped: Stop | undefined;

  constructor(connection: Connection, request: CellRequest) {
    this.#connection = connection;
    this.#request = request;
    this.#clock = new Countdown(request.timeoutMs, () => this.#stop(this.#timeout()));
    this.#calls = new ToolCalls({
      ...request,
      send: (message) => connection.send(message),
      sendParts: (...given) => connection.sendParts(...given),
      onChecked: () => this.#reportIdle(),
      onSettled: () => this.#setWaiting(this.#isWaiting),
    });
    const capture = (stream: Output['stream']) =>
      new OutputCapture((text) => request.onOutput({ stream, text }));
    this.#output = { stdout: capture('stdout'), stderr: capture('stderr') };
  }

  /** The result lists no files. The runner's own `report` has them, unless the cell was stopped. */
  async run(): Promise<{ result: CellResult; report: GuestMessageOf<'result'> | undefined }> {
    const { message, signal, onUse } = this.#request;
    const started = performance.now();
    this.#connection.send(message);
    this.#clock.resume();
    this.#watchers.push(whenAborted(signal, () => this.abort()));

    // Or tools would run in the async context of whoever opened the kernel's stream.
    const scope = new AsyncResource('CodewrightCell');
    const state = await this.#connection
      .until((reply, payload) => scope.runInAsyncScope(this.#handle, this, reply, payload))
      .catch((error: unknown) => this.#lose(error));
    this.#isOver = true;
    this.#interjection?.end();

    this.#clock.finish();
    for (const watcher of this.#watchers) watcher.cancel();
    await this.#calls.close();
    // An abort, such as a pause for approval, is no tool's fault.
    if (this.#stopped?.status !== 'aborted') this.#uses.finish().forEach(onUse);

    const stdout = this.#output.stdout.finish();
    const stderr = this.#output.stderr.finish();
    const result: CellResult = {
      ...this.#ending(),
      state,
      dropped: [],
      stdout: stdout.text,
      stderr: stderr.text,
      truncated: stdout.truncated || stderr.truncated,
      ...(this.#displays.length > 0 && { displays: this.#displays }),
      files: [],
      durationMs: performance.now() - started,
      ...(this.#finished?.profile && { profile: this.#finished.profile }),
    };
    return { result, report: this.#stopped ? undefined : this.#finished };
  }

  /** Stops it as its signal would. Making a signal for each cell would cost a tenth of a short one. */
  abort(): void {
    if (!this.#isOver) this.#stop(stopOf('aborted', 'Aborted', 'the cell was aborted'));
  }

  /** Sends a request while the cell waits for a tool. Gives undefined if the cell ends first. */
  interject<Result>(request: HostMessage, listen: Listener<Result>): Promise<Result | undefined> {
    if (this.#stopped || this.#finished) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      // Code that has work to do takes the request late, so silence counts from its first reply.
      let silence: ReturnType<typeof watchSilence> | undefined;
      const end = (result?: Result) => {
        silence?.cancel();
        this.#interjection = undefined;
        resolve(result);
      };
      this.#interjection = {
        end,
        listen: (message, payload) => {
          silence ??= watchSilence(SILENCE_MS.save, () =>
            this.#stop(this.#crash('its variables could not be saved')),
          );
          silence.hear();
          const result = message.type === 'progress' ? undefined : listen(message, payload);
          if (result !== undefined) end(result);
        },
      };
      this.#connection.send(request);
    });
  }

  /** Calls a tool for a program that the cell has started. */
  call(name: string, input: Json): Promise<unknown> {
    return this.#calls.callForProgram(name, input).catch((error: unknown) => {
      // Most programs would show only that a proxy had refused.
      this.#output.stderr.add(Buffer.from(`${messageOf(error)}\n`));
      throw error;
    });
  }

  /** A frozen cell uses no time, and does not keep Node from exiting. */
  setFrozen(isFrozen: boolean): void {
    if (this.#stopped || this.#finished) return;
    this.#isFrozen = isFrozen;
    this.#connection.send({ type: isFrozen ? 'freeze' : 'thaw' });
    this.#connection.hold(!isFrozen);
    this.#setWaiting(this.#isWaiting);
  }

  #handle(message: GuestMessage, payload: Buffer): CellResult['state'] | undefined {
    switch (message.type) {
      case 'output':
        this.#output[message.stream].add(payload);
        return undefined;
      case 'display':
        this.#display(message);
        return undefined;
      case 'notebook-output':
        this.#request.onNotebookOutput?.(message.output);
        if (this.#stopped) return undefined;
        this.#connection.send({ type: 'tool-result', id: message.id, value: null });
        return undefined;
      case 'tool-call':
        this.#calls.start(message);
        this.#hasTimers = false;
        this.#setWaiting(message.waiting);
        return undefined;
      case 'errand':
        this.#calls.runErrand(message);
        if (message.waiting) this.#setWaiting(true);
        return undefined;
      case 'waiting':
        this.#hasTimers = message.hasTimers ?? false;
        this.#setWaiting(message.waiting);
        this.#reportIdle();
        return undefined;
      case 'tool-use':
        this.#uses.add(message);
        return undefined;
      case 'tool-sample':
        this.#uses.addSample(message);
        return undefined;
      case 'answer':
        this.#takeAnswer(message.value);
        return undefined;
      case 'out-of-memory':
        this.#ranOutOfMemory = true;
        return undefined;
      case 'stack':
        this.#stack = message.text;
        return undefined;
      case 'crashed':
        this.#stop(this.#ranOutOfMemory ? this.#outOfMemory() : this.#crash(message.reason));
        return undefined;
      case 'result':
        this.#finished = message;
        if (this.#ranOutOfMemory) this.#stop(this.#outOfMemory());
        return this.#stopped ? undefined : 'kept';
      default:
        if (message.type === 'undone' && this.#stopped) return message.state;
        if (!this.#interjection) throw untimely(message);
        this.#interjection.listen(message, payload);
        return undefined;
    }
  }

  #display({ id, text, data, file }: GuestMessageOf<'display'>): void {
    const { stdout } = this.#output;
    const start = stdout.keptChars;
    stdout.add(Buffer.from(text));
    if (!this.#stopped) this.#connection.send({ type: 'tool-result', id, value: null });

    const chars = Object.entries(data).flat().join('').length;
    const fits = chars === 0 || this.#displayChars + chars <= MAX_DISPLAY_CHARS;
    const isSound = file === undefined || plainFileName(file) === file;
    if (!fits || !isSound || this.#displays.length >= MAX_DISPLAYS) return;
    const display = { ...(file && { file }), data, start, end: stdout.keptChars };
    this.#displayChars += chars;
    this.#displays.push(display);
    this.#request.onDisplay(display);
  }

  #reportIdle(): void {
    if (!this.#isWaiting || !this.#calls.areChecked) return;
    this.#request.onIdle?.({ hasTimers: this.#hasTimers });
  }

  /** A kernel's claim to be waiting counts only while the host is at work on a call. */
  #setWaiting(waiting: boolean): void {
    this.#isWaiting = waiting && this.#calls.arePending;
    if (this.#isFrozen) this.#clock.suspend();
    else if (this.#isWaiting) this.#clock.pause();
    else this.#clock.resume();
  }

  #takeAnswer(encoded: unknown): void {
    if (this.#answer || this.#stopped) return;
    this.#answer = { value: decodeValue(encoded) };
    void this.#calls.close();
    this.#watchers.push(after(WIND_DOWN_MS, () => this.#stop(this.#timeout())));
  }

  #stop(stop: Stop): void {
    if (this.#stopped) return;
    this.#stopped = stop;
    this.#clock.finish();
    this.#connection.undo();
    void this.#calls.close();
  }

  /** Not just the runner is gone, but all that stood over it: its container, say. */
  #lose(error: unknown): 'lost' {
    if (!(error instanceof KernelGoneError)) throw error;
    const { reason, outOfMemory } = error.ending;
    if (outOfMemory || this.#ranOutOfMemory) this.#stopped ??= this.#outOfMemory();
    else if (this.#request.scriptEngine) this.#stopped ??= this.#crash(reason);
    else this.#stopped ??= stopOf('crashed', 'KernelLost', `the kernel stopped: ${reason}`);
    return 'lost';
  }

  #timeout(): Stop {
    const message = `the cell ran past its time limit of ${this.#request.timeoutMs} ms`;
    return stopOf('timeout', 'Timeout', message);
  }

  #crash(reason: string): Stop {
    const { scriptEngine: runner = 'Python' } = this.#request;
    return stopOf('crashed', 'Crash', `${runner} crashed: ${reason}`);
  }

  #outOfMemory(): Stop {
    const limit = `the cell ran past the memory limit of ${this.#request.limits.memoryMb} MB`;
    const error = hostError('MemoryError', limit);
    const traceback = this.#finished?.error?.traceback ?? error.traceback;
    return { status: 'out-of-memory', error: { ...error, traceback } };
  }

  #ending(): Pick<CellResult, 'status' | 'exitCode' | 'answer' | 'error' | 'value'> {
    const stopped = this.#stopped;
    const { error, exitCode, value } = this.#finished ?? {};
    if (this.#answer) return { status: 'ok', answer: this.#answer, exitCode: 0 };
    if (stopped) {
      const { status, error: cause } = stopped;
      // Whoever aborts a cell has no fault to look for.
      const place =
        status === 'aborted' || error ? '' : tracebackOf(this.#stack, this.#request.message);
      const traceback = place + cause.traceback;
      return { status, error: { ...cause, traceback }, exitCode: status === 'timeout' ? 124 : 1 };
    }
    if (error) return { status: 'error', error, exitCode: exitCode || 1 };
    return { status: 'ok', ...(value !== undefined && { value }), exitCode: 0 };
  }
}

function stopOf(status: Stop['status'], name: string, message: string): Stop {
  return { status, error: hostError(name, message) };
}
