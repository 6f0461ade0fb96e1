import { AsyncResource } from 'node:async_hooks';
import { after, Countdown, whenAborted } from '../core/timing.js';
import { decodeValue } from '../core/values.js';
import { type CellResult, hostError } from './cell-result.js';
import { type Connection, KernelGoneError } from './connection.js';
import { OutputCapture } from './output-capture.js';
import type { FileChanges, GuestMessage, HostMessage, RunRequest } from './protocol.js';
import { type Listener, SILENCE_MS, watchSilence } from './state/exchange.js';
import { type ToolCallContext, ToolCalls, type ToolUse, ToolUses } from './tool-calls.js';

/** A piece of what a cell printed. */
export interface Output {
  stream: 'stdout' | 'stderr';
  text: string;
}

/** One cell, and all that it needs. */
export interface CellRequest extends Omit<ToolCallContext, 'send' | 'onChecked' | 'onSettled'> {
  message: RunRequest;
  timeoutMs: number;
  signal: AbortSignal;
  onOutput(output: Output): void;
  onUse(use: ToolUse): void;
  onIdle?(waiting: { hasTimers: boolean }): void;
}

/** What a cell runs in. */
interface Runner {
  /** What errors call it. */
  name: string;
  /** A supervisor outlives a crash. With none, a link that ends is no more than a crash. */
  isSupervised: boolean;
}

/** A result, but for what the kernel adds. A stopped cell could not report its `changes`. */
export type CellOutcome = Omit<CellResult, 'files' | 'dropped' | 'durationMs'> & {
  changes?: FileChanges;
  isUndoInDoubt?: boolean;
};

type Finished = Extract<GuestMessage, { type: 'result' }>;
type Stop = Pick<CellResult, 'status' | 'error'>;

// Time for `finally` blocks after an answer. A cell that caught the answer and went on is stopped.
const WIND_DOWN_MS = 3000;
// Time for a backend to stop a cell, before its process is killed.
const UNDO_MS = 5000;

/** The host's side of one cell: its clock, output and tool calls, and stopping it. */
export class CellRun {
  readonly #connection: Connection;
  readonly #runner: Runner;
  readonly #request: CellRequest;
  readonly #clock: Countdown;
  readonly #calls: ToolCalls;
  readonly #output: Record<Output['stream'], OutputCapture>;
  readonly #watchers: { cancel(): void }[] = [];
  readonly #uses = new ToolUses();
  #isWaiting = false;
  #hasTimers = false;
  #isFrozen = false;
  #interjection: { listen: Listener<void>; end(): void } | undefined;
  #ranOutOfMemory = false;
  #answer: CellResult['answer'];
  #finished: Finished | undefined;
  #stopped: Stop | undefined;

  constructor(connection: Connection, runner: Runner, request: CellRequest) {
    this.#runner = runner;
    this.#connection = connection;
    this.#request = request;
    this.#clock = new Countdown(request.timeoutMs, () => this.#stop(this.#timeout()));
    this.#calls = new ToolCalls({
      ...request,
      send: (message) => connection.send(message),
      onChecked: () => this.#reportIdle(),
      onSettled: () => this.#setWaiting(this.#isWaiting),
    });
    const capture = (stream: Output['stream']) =>
      new OutputCapture((text) => request.onOutput({ stream, text }));
    this.#output = { stdout: capture('stdout'), stderr: capture('stderr') };
  }

  async run(): Promise<CellOutcome> {
    const { message, signal } = this.#request;
    this.#connection.send(message);
    this.#clock.resume();
    const aborted: Stop = {
      status: 'aborted',
      error: hostError('Aborted', 'the cell was aborted'),
    };
    this.#watchers.push(whenAborted(signal, () => this.#stop(aborted)));

    // Or tools would run in the async context of whoever opened the kernel's stream.
    const handle = AsyncResource.bind(this.#handle, 'CodewrightCell', this);
    const state = await this.#connection.until(handle).catch((error: unknown) => this.#lose(error));
    this.#interjection?.end();

    this.#clock.finish();
    for (const watcher of this.#watchers) watcher.cancel();
    await this.#calls.close();
    // An abort, such as a pause for approval, is no tool's fault.
    if (this.#stopped?.status !== 'aborted') this.#uses.finish().forEach(this.#request.onUse);
    return this.#outcome(state);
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
      case 'tool-call':
        this.#calls.start({
          id: message.id,
          name: message.name,
          given: decodeValue(message.input),
          isBlocking: message.waiting,
          readings: message.readings,
        });
        this.#hasTimers = false;
        this.#setWaiting(message.waiting);
        return undefined;
      case 'waiting':
        this.#hasTimers = message.hasTimers ?? false;
        this.#setWaiting(message.waiting);
        this.#reportIdle();
        return undefined;
      case 'tool-use':
        this.#uses.add(message);
        return undefined;
      case 'answer':
        this.#takeAnswer(message.value);
        return undefined;
      case 'out-of-memory':
        this.#ranOutOfMemory = true;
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
        if (!this.#interjection) throw new Error(`an untimely "${message.type}"`);
        this.#interjection.listen(message, payload);
        return undefined;
    }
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
    this.#connection.hold(true);
    this.#connection.send({ type: 'undo' });
    void this.#calls.close();
    this.#watchers.push(after(UNDO_MS, () => this.#connection.kill('it could not be stopped')));
  }

  #lose(error: unknown): 'lost' {
    if (!(error instanceof KernelGoneError)) throw error;
    const { reason, outOfMemory } = error.ending;
    this.#stopped ??=
      outOfMemory || this.#ranOutOfMemory ? this.#outOfMemory() : this.#kernelLost(reason);
    return 'lost';
  }

  #timeout(): Stop {
    const message = `the cell ran past its time limit of ${this.#request.timeoutMs} ms`;
    return { status: 'timeout', error: hostError('Timeout', message) };
  }

  #crash(reason: string): Stop {
    const message = `${this.#runner.name} crashed: ${reason}`;
    return { status: 'crashed', error: hostError('Crash', message) };
  }

  /** Not just the runner, but all that stood over it: its container, say. */
  #kernelLost(reason: string): Stop {
    if (!this.#runner.isSupervised) return this.#crash(reason);
    return { status: 'crashed', error: hostError('KernelLost', `the kernel stopped: ${reason}`) };
  }

  #outOfMemory(): Stop {
    const limit = `the cell ran past the memory limit of ${this.#request.limits.memoryMb} MB`;
    const error = hostError('MemoryError', limit);
    const traceback = this.#finished?.error?.traceback ?? error.traceback;
    return { status: 'out-of-memory', error: { ...error, traceback } };
  }

  #outcome(state: CellResult['state']): CellOutcome {
    const stdout = this.#output.stdout.finish();
    const stderr = this.#output.stderr.finish();
    const finished = this.#stopped ? undefined : this.#finished;
    const common = {
      state,
      stdout: stdout.text,
      stderr: stderr.text,
      truncated: stdout.truncated || stderr.truncated,
      changes: finished?.files,
      isUndoInDoubt: finished?.isUndoInDoubt,
    };

    if (this.#answer) return { status: 'ok', ...common, answer: this.#answer, exitCode: 0 };
    if (this.#stopped) {
      return {
        ...this.#stopped,
        ...common,
        exitCode: this.#stopped.status === 'timeout' ? 124 : 1,
      };
    }
    const { error, exitCode, value } = finished ?? {};
    if (error) return { status: 'error', ...common, error, exitCode: exitCode || 1 };
    return { status: 'ok', ...common, ...(value !== undefined && { value }), exitCode: 0 };
  }
}
