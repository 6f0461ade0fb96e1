/** The QuickJS end of the kernel protocol. */
import { JSException } from 'quickjs-wasi';
import { after } from '../../../core/timing.js';
import { isRecord } from '../../../core/values.js';
import type { ScriptImage } from '../../../kernel/backend.js';
import { FrameTooLargeError, MAX_FRAME_BYTES } from '../../../kernel/frames.js';
import type { GuestMessage, HostMessage } from '../../../kernel/protocol.js';
import type { Progress } from '../inside/cell.js';
import type { LocaleMethod } from '../inside/locale.js';
import type { EngineStart, FileRequest, ToWorker } from '../messages.js';
import { Engine, type HostFunctions } from './engine.js';
import { rewrite } from './rewrite.js';

const OUTPUT_CHUNK_BYTES = 256 * 1024;
const PENDING = 0;

/** Where a runner's messages go. */
interface Outlet {
  send(message: GuestMessage, ...payload: Uint8Array[]): void;
  requestFile(request: FileRequest): void;
  keep(snapshot: ScriptImage): void;
}

/** Runs cells in turns: each turn takes one event, and then runs the microtasks that it caused. */
export class Runner {
  readonly #outlet: Outlet;
  #phase: 'idle' | 'running' | 'answered' = 'idle';
  #timer: { cancel(): void } | undefined;
  #fileInTransfer: number | undefined;
  #opened: Engine | undefined;

  constructor(outlet: Outlet) {
    this.#outlet = outlet;
  }

  async start(from: EngineStart): Promise<void> {
    const shouldInterrupt = () => this.#phase === 'answered';
    this.#opened = await Engine.open({ ...from, host: this.#host(), shouldInterrupt });
  }

  handle(message: HostMessage): void {
    if (message.type === 'configure') {
      this.#attempt(() => this.#engine.call('configure', JSON.stringify(message)));
      this.#outlet.send({ type: 'done' });
    } else if (message.type === 'run') {
      this.#phase = 'running';
      this.#turn(() => this.#begin(message));
    } else if (message.type === 'tool-result') {
      this.#turn(() => this.#engine.call('takeToolResult', JSON.stringify(message)));
    } else if (message.type === 'pause' && this.#phase !== 'idle') {
      this.#keep();
      this.#outlet.send({ type: 'done' });
    } else if (message.type === 'freeze') {
      this.#timer?.cancel();
    } else if (message.type === 'thaw') {
      this.#turn(() => {});
    }
  }

  takeFileResult({ id, data, error }: Extract<ToWorker, { type: 'file-result' }>): void {
    if (id === this.#fileInTransfer) this.#fileInTransfer = undefined;
    this.#turn(() => this.#engine.call('takeFileResult', id, data, error));
  }

  get #engine(): Engine {
    if (!this.#opened) throw new Error('start comes first');
    return this.#opened;
  }

  #begin({ code, language, number, readings }: Extract<HostMessage, { type: 'run' }>): void {
    const name = `<cell ${number}>`;
    const cell = rewrite(code, language);
    this.#engine.call('begin', number, code, JSON.stringify(readings ?? null));
    if ('script' in cell) this.#engine.evaluate(cell.script, name, cell.endsInExpression);
    else this.#engine.call('failToParse', cell.syntaxError, `${name}:${cell.line}`);
  }

  #turn(takeEvent: () => void): void {
    if (this.#phase === 'idle') return;
    this.#timer?.cancel();
    this.#outlet.send({ type: 'waiting', waiting: false });

    this.#attempt(takeEvent);
    // Even after a failure, as microtasks that were left would run in the next cell.
    while (!this.#attempt(() => this.#engine.runMicrotasks()));

    const progress = this.#progress();
    if ('outcome' in progress) {
      this.#finish(progress.outcome);
      return;
    }
    this.#outlet.send({
      type: 'waiting',
      waiting: true,
      hasTimers: progress.wakeInMs !== undefined,
    });
    this.#timer = after(progress.wakeInMs ?? Number.POSITIVE_INFINITY, () =>
      this.#turn(() => this.#engine.call('fireTimer')),
    );
  }

  /** Whether `work` ran to its end. What QuickJS throws fails the cell, unless it has answered. */
  #attempt(work: () => void): boolean {
    try {
      work();
      return true;
    } catch (error) {
      if (!(error instanceof JSException)) throw error;
      this.#checkMemory(error);
      if (this.#phase === 'running') this.#engine.call('fail', error.handle);
      error.dispose();
      return false;
    }
  }

  #progress(): Progress {
    if (this.#phase === 'answered') return { outcome: {} };
    let progress: Progress = { outcome: {} };
    // Showing a value can run the cell's own code, which may yet answer.
    const isKnown = this.#attempt(() => {
      progress = JSON.parse(this.#engine.call('progress', ...this.#engine.firstUnhandled()) ?? '');
    });
    if (!isKnown && this.#phase === 'running') throw new Error('the cell broke its own built-ins');
    return progress;
  }

  #finish({ value, error }: Extract<Progress, { outcome: unknown }>['outcome']): void {
    this.#checkMemory(error);
    this.#phase = 'idle';
    this.#fileInTransfer = undefined;
    this.#engine.forgetUnhandled();
    this.#keep();
    this.#outlet.send({ type: 'result', value, error, files: { changed: [], removed: [] } });
  }

  #keep(): void {
    let names: string[] = [];
    // A cell may have broken what lists them.
    this.#attempt(() => {
      names = String(this.#engine.call('names')).split('\n').filter(Boolean);
    });
    this.#outlet.keep({ ...this.#engine.snapshot(), names });
  }

  /** Ends the thread if the engine ran out of memory. The host then undoes the cell. */
  #checkMemory(error: { name: string; message: string } | undefined): void {
    const isRefused = error?.name === 'InternalError' && error.message.startsWith('out of memory');
    if (!isRefused && !this.#engine.isOvergrown()) return;
    this.#outlet.send({ type: 'out-of-memory' });
    throw new Error('it ran out of memory');
  }

  /** Once a cell has answered, what is left of it can do nothing outside the engine. */
  #host(): HostFunctions {
    const { send, requestFile } = this.#outlet;
    const isRunning = () => this.#phase === 'running';
    return {
      print(stream, text) {
        const name = stream.toString() === 'stderr' ? 'stderr' : 'stdout';
        const bytes = Buffer.from(isRunning() ? text.toString() : '');
        for (let at = 0; at < bytes.length; at += OUTPUT_CHUNK_BYTES) {
          send({ type: 'output', stream: name }, bytes.subarray(at, at + OUTPUT_CHUNK_BYTES));
        }
      },
      callTool(id, name, input, readings) {
        if (!isRunning()) return;
        const call = { id: id.toNumber(), name: name.toString(), input: parseValue(input) };
        send({
          type: 'tool-call',
          ...call,
          waiting: false,
          readings: readings.toString() || undefined,
        });
      },
      answer: (value) => {
        if (!isRunning()) return;
        send({ type: 'answer', value: parseValue(value) });
        this.#phase = 'answered';
      },
      transferFile: (id, name, data) => {
        if (!isRunning()) return;
        if (this.#fileInTransfer !== undefined) throw new Error('another file is on its way');
        const bytes = data.isUndefined ? undefined : data.toUint8Array();
        this.#fileInTransfer = id.toNumber();
        requestFile({ type: 'file', id: this.#fileInTransfer, name: name.toString(), data: bytes });
      },
      localise: (request) => localise(request.toString()),
      isPending: (promise) => promise.promiseState === PENDING,
    };
  }
}

function parseValue(json: { length: number; toString(): string }): unknown {
  if (json.length > MAX_FRAME_BYTES) throw new FrameTooLargeError();
  return JSON.parse(json.toString());
}

type Format = (values: string[], locales: string[], options: object) => string | number;

const MAX_REQUEST_CHARS = 1024 * 1024;

const dateOf = ([time]: string[]) => new Date(Number(time));

const METHODS: Record<LocaleMethod, Format> = {
  number: ([text], ...how) => Number(text).toLocaleString(...how),
  bigint: ([text = ''], ...how) => BigInt(text).toLocaleString(...how),
  dateTime: (values, ...how) => dateOf(values).toLocaleString(...how),
  date: (values, ...how) => dateOf(values).toLocaleDateString(...how),
  time: (values, ...how) => dateOf(values).toLocaleTimeString(...how),
  instant: (values, ...how) => new Intl.DateTimeFormat(...how).format(dateOf(values)),
  compare: ([a = '', b = ''], ...how) => a.localeCompare(b, ...how),
};

/** Formats or compares for a cell. The defaults are `en-US` and UTC, and never the host's own. */
function localise(request: string): string {
  if (request.length > MAX_REQUEST_CHARS) throw new Error('the text is too long');
  const [method, values, locales, options] = JSON.parse(request);
  const format = Object.entries(METHODS).find(([name]) => name === method)?.[1];
  if (!format) throw new Error('there is no such method');

  const wanted = [locales ?? [], 'en-US'].flat().map(String);
  const settings = { timeZone: 'UTC', ...(isRecord(options) && options) };
  return String(format([values].flat().map(String), wanted, settings));
}
