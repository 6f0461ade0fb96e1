/** The entry of the worker thread. An uncaught error ends it, which the link reports as a crash. */
import { parentPort } from 'node:worker_threads';
import { isRecord } from '../../../core/values.js';
import { decodeFrame, encodeFrame } from '../../../kernel/frames.js';
import type { HostMessage } from '../../../kernel/protocol.js';
import { asBuffer, type FromWorker, type ToWorker, weightOf } from '../messages.js';
import { Runner } from './runner.js';

const MAX_UNREAD = 1024 * 1024;

let unread: Int32Array = new Int32Array(1);
let started: Promise<void> | undefined;

function post(message: FromWorker, moved?: Uint8Array): void {
  parentPort?.postMessage(message, moved?.buffer instanceof ArrayBuffer ? [moved.buffer] : []);
}

const runner = new Runner({
  send(message, ...payload) {
    // A copy, since a small Buffer is a part of a pool, all of which would be sent.
    const frame = new Uint8Array(encodeFrame(message, ...payload));
    for (let now = Atomics.load(unread, 0); now > MAX_UNREAD; now = Atomics.load(unread, 0)) {
      Atomics.wait(unread, 0, now);
    }
    Atomics.add(unread, 0, weightOf(frame));
    post({ type: 'frame', frame }, frame);
  },
  requestFile: (request) => post(request, request.data),
  keep: (snapshot) => post({ type: 'snapshot', snapshot }, snapshot.memory),
});

function isHostMessage(header: unknown): header is HostMessage {
  return isRecord(header) && typeof header.type === 'string';
}

parentPort?.on('message', async (message: ToWorker) => {
  if (message.type === 'start') {
    unread = message.unread;
    started = runner.start(message.engine);
  }
  await started;

  if (message.type === 'file-result') runner.takeFileResult(message);
  if (message.type === 'frame') {
    const { header } = decodeFrame(asBuffer(message.frame));
    if (isHostMessage(header)) runner.handle(header);
  }
});
