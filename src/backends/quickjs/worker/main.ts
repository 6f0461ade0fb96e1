/**
 * The worker thread: the QuickJS end of the kernel protocol. It runs cells in turns. Each turn takes
 * one event, and then runs the microtasks that it caused. An uncaught error ends the thread, which
 * the link reports as a crash.
 */
import { parentPort, workerData } from 'node:worker_threads';
import { JSException, type JSValueHandle } from 'quickjs-wasi';
import { after } from '../../../core/timing.js';
import { isRecord } from '../../../core/values.js';
import {
  decodeFrame,
  encodeFrame,
  FrameTooLargeError,
  MAX_FRAME_BYTES,
} from '../../../kernel/frames.js';
import type { GuestMessage, HostMessage } from '../../../kernel/protocol.js';
import type { Progress } from '../inside/cell.js';
import {
  asBuffer,
  type FromWorker,
  type ToWorker,
  type WorkerStart,
  weightOf,
} from '../messages.js';
import { type HostFunctions, openEngine } from './engine.js';
import { localise } from './localise.js';
import { rewrite } from './rewrite.js';

const MAX_UNREAD = 1024 * 1024;
const OUTPUT_CHUNK_BYTES = 256 * 1024;
const PENDING = 0;

let phase: 'idle' | 'running' | 'answered' = 'idle';
let timer: { cancel(): void } | undefined;
let fileInTransfer: number | undefined;

/** Once a cell has answered, what is left of it can do nothing outside the engine. */
const host: HostFunctions = {
  print(stream, text) {
    const name = stream.toString() === 'stderr' ? 'stderr' : 'stdout';
    const bytes = Buffer.from(phase === 'running' ? text.toString() : '');
    for (let at = 0; at < bytes.length; at += OUTPUT_CHUNK_BYTES) {
      send({ type: 'output', stream: name }, bytes.subarray(at, at + OUTPUT_CHUNK_BYTES));
    }
  },
  callTool(id, name, input, readings) {
    if (phase !== 'running') return;
    const call = { id: id.toNumber(), name: name.toString(), input: parseValue(input) };
    send({
      type: 'tool-call',
      ...call,
      waiting: false,
      readings: readings.toString() || undefined,
    });
  },
  answer(value) {
    if (phase !== 'running') return;
    send({ type: 'answer', value: parseValue(value) });
    phase = 'answered';
  },
  transferFile(id, name, content) {
    if (phase !== 'running') return;
    if (fileInTransfer !== undefined) throw new Error('another file is on its way');
    const data = content.isUndefined ? undefined : content.toUint8Array();
    fileInTransfer = id.toNumber();
    post({ type: 'file', id: fileInTransfer, name: name.toString(), data }, data);
  },
  localise: (request) => localise(request.toString(), start.timeZone),
  isPending: (promise) => promise.promiseState === PENDING,
};

const start: WorkerStart = workerData;
const engine = await openEngine(start, host, () => phase === 'answered');
// The engine has its own copy, and `workerData` would keep this one for the thread's life.
start.snapshot = undefined;

parentPort?.on('message', (message: ToWorker) => {
  if (message.type === 'frame') {
    const { header } = decodeFrame(asBuffer(message.frame));
    if (isHostMessage(header)) handle(header);
  } else {
    if (message.id === fileInTransfer) fileInTransfer = undefined;
    turn(() => engine.call('takeFileResult', message.id, message.data, message.error));
  }
});

function isHostMessage(header: unknown): header is HostMessage {
  return isRecord(header) && typeof header.type === 'string';
}

function handle(message: HostMessage): void {
  if (message.type === 'configure') {
    attempt(() => engine.call('configure', JSON.stringify(message)));
    send({ type: 'done' });
  } else if (message.type === 'run') {
    phase = 'running';
    turn(() => begin(message));
  } else if (message.type === 'tool-result') {
    turn(() => engine.call('takeToolResult', JSON.stringify(message)));
  } else if (message.type === 'pause' && phase !== 'idle') {
    postSnapshot();
    send({ type: 'done' });
  } else if (message.type === 'freeze') {
    timer?.cancel();
  } else if (message.type === 'thaw') {
    turn(() => {});
  }
}

function begin({ code, language, number, readings }: Extract<HostMessage, { type: 'run' }>): void {
  const name = `<cell ${number}>`;
  const cell = rewrite(code, language);
  engine.call('begin', number, code, JSON.stringify(readings ?? null));
  if ('script' in cell) engine.evaluate(cell.script, name, cell.endsInExpression);
  else engine.call('failToParse', cell.syntaxError, `${name}:${cell.line}`);
}

function turn(takeEvent: () => void): void {
  if (phase === 'idle') return;
  timer?.cancel();
  send({ type: 'waiting', waiting: false });

  attempt(takeEvent);
  // Even after a failure, as microtasks that were left would run in the next cell.
  while (!attempt(engine.runMicrotasks));

  const progress = readProgress();
  if ('outcome' in progress) {
    finish(progress.outcome);
  } else {
    const { wakeInMs } = progress;
    send({ type: 'waiting', waiting: true, hasTimers: wakeInMs !== undefined });
    timer = after(wakeInMs ?? Number.POSITIVE_INFINITY, () => turn(() => engine.call('fireTimer')));
  }
}

/** Whether `work` ran to its end. What QuickJS throws fails the cell, unless it has answered. */
function attempt(work: () => void): boolean {
  try {
    work();
    return true;
  } catch (error) {
    if (!(error instanceof JSException)) throw error;
    checkMemory(error);
    if (phase === 'running') engine.call('fail', error.handle);
    error.dispose();
    return false;
  }
}

function readProgress(): Progress {
  let progress: Progress = { outcome: {} };
  if (phase === 'answered') return progress;
  // Showing a value can run the cell's own code, which may yet answer.
  const isKnown = attempt(() => {
    progress = JSON.parse(engine.call('progress', ...engine.firstUnhandled()) ?? '');
  });
  if (!isKnown && phase === 'running') throw new Error('the cell broke its own built-ins');
  return progress;
}

function finish({ value, error }: Extract<Progress, { outcome: unknown }>['outcome']): void {
  checkMemory(error);
  phase = 'idle';
  fileInTransfer = undefined;
  engine.forgetUnhandled();
  postSnapshot();
  send({ type: 'result', value, error, files: { changed: [], removed: [] } });
}

function postSnapshot(): void {
  let names: string[] = [];
  // A cell may have broken what lists them.
  attempt(() => {
    names = String(engine.call('names')).split('\n').filter(Boolean);
  });
  const snapshot = { ...engine.snapshot(), names };
  post({ type: 'snapshot', snapshot }, snapshot.memory);
}

/** Ends the thread if the engine ran out of memory. The host then undoes the cell. */
function checkMemory(error: { name: string; message: string } | undefined): void {
  const isRefused = error?.name === 'InternalError' && error.message.startsWith('out of memory');
  if (!isRefused && !engine.isOvergrown()) return;
  send({ type: 'out-of-memory' });
  throw new Error('it ran out of memory');
}

function parseValue(json: JSValueHandle): unknown {
  if (json.length > MAX_FRAME_BYTES) throw new FrameTooLargeError();
  return JSON.parse(json.toString());
}

/** Blocks while the host has too much to read. */
function send(message: GuestMessage, ...payload: Uint8Array[]): void {
  const { unread } = start;
  // A copy, since a small Buffer is a part of a pool, all of which would be sent.
  const frame = new Uint8Array(encodeFrame(message, ...payload));
  for (let now = Atomics.load(unread, 0); now > MAX_UNREAD; now = Atomics.load(unread, 0)) {
    Atomics.wait(unread, 0, now);
  }
  Atomics.add(unread, 0, weightOf(frame));
  post({ type: 'frame', frame }, frame);
}

function post(message: FromWorker, moved?: Uint8Array): void {
  parentPort?.postMessage(message, moved?.buffer instanceof ArrayBuffer ? [moved.buffer] : []);
}
