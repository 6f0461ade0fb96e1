/** The worker's second thread. It stays responsive while the main one runs Python. */
import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { type MessagePort, workerData } from 'node:worker_threads';
import { FrameSplitter, frameType, isUndoable } from '../../../kernel/frames.js';
import { OUT_OF_MEMORY_NOTE } from './settings.js';
import { StopGate } from './stop-gate.js';

/** What the main thread starts this one with. */
export interface WatchdogData {
  gate: SharedArrayBuffer;
  hasSignals: boolean;
  /** Carries the host's frames to the main thread. */
  port: MessagePort;
  maxResidentBytes: number;
}

const MEMORY_CHECK_MS = 100;

const data: WatchdogData = workerData;
const gate = new StopGate(data.hasSignals, data.gate);
const frames = new FrameSplitter();

// `process.exit` would end only this thread.
const die = () => process.kill(process.pid, 'SIGKILL');
process.on('uncaughtException', die);

// The pipe closes however the host ends, so a kernel never outlives it.
new Socket({ fd: 0, readable: true, writable: false })
  .on('close', die)
  .on('data', (chunk: Buffer) => {
    frames.push(chunk);
    for (let frame = frames.next(); frame; frame = frames.next()) {
      const type = frameType(frame);
      if (isUndoable(type)) gate.countCell();
      if (type === 'undo') gate.requestStop();
      const copy = new Uint8Array(frame);
      data.port.postMessage(copy, [copy.buffer]);
      gate.announce();
    }
  });

// The heap and the files have exact caps. This catches what lies outside both, such as pipes.
setInterval(() => {
  if (process.memoryUsage.rss() <= data.maxResidentBytes) return;
  writeSync(2, OUT_OF_MEMORY_NOTE);
  die();
}, MEMORY_CHECK_MS);
