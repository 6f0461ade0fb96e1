import { join } from 'node:path';
import { PassThrough, Writable } from 'node:stream';
import { Worker } from 'node:worker_threads';
import type { Snapshot } from 'quickjs-wasi';
import { messageOf, systemCodeOf } from '../../core/errors.js';
import { packageRoot } from '../../core/paths.js';
import type { Ending, Link } from '../../kernel/backend.js';
import { frameType } from '../../kernel/frames.js';
import { compiledEngine } from './compiled-engine.js';
import {
  asBuffer,
  type FileRequest,
  type FromWorker,
  type Image,
  type ToWorker,
  weightOf,
} from './messages.js';

/** What a script link needs of its kernel. */
interface ScriptLinkOptions {
  memoryMb: number;
  /** The state to start from. */
  snapshot: Snapshot | undefined;
  /** Gets the state that a cell left, just before its result. */
  onSnapshot(snapshot: Image): void;
  /** Gives the bytes of a read. */
  transferFile(request: FileRequest): Promise<Uint8Array | undefined>;
}

/**
 * A worker thread that holds QuickJS, as a link. `undo` ends the thread, which stops any work at
 * all, and so the link: the state from before the cell is in the snapshot that the next one gets.
 */
export function linkToWorker(options: ScriptLinkOptions): Link {
  const { memoryMb, snapshot, onSnapshot, transferFile } = options;
  const compiled = compiledEngine();
  const worker = new Worker(join(packageRoot, 'dist/script/worker.js'), {
    env: {},
    execArgv: [],
    // The stack must outlast QuickJS's own, which overflows as an ordinary error.
    resourceLimits: { maxOldGenerationSizeMb: Math.max(256, memoryMb), stackSizeMb: 32 },
  });
  const output = new PassThrough();
  const unread = new Int32Array(new SharedArrayBuffer(4));
  const post = (message: ToWorker) => worker.postMessage(message);
  post({ type: 'start', engine: { compiled, memoryMb, snapshot }, unread });

  worker.on('message', (message: FromWorker) => {
    if (message.type === 'frame') {
      output.write(asBuffer(message.frame), () => {
        Atomics.sub(unread, 0, weightOf(message.frame));
        Atomics.notify(unread, 0);
      });
    } else if (message.type === 'snapshot') {
      onSnapshot(message.snapshot);
    } else {
      const reply = { type: 'file-result', id: message.id } as const;
      transferFile(message).then(
        (data) => post({ ...reply, data }),
        (error: unknown) => post({ ...reply, error: messageOf(error) }),
      );
    }
  });

  let ending: Ending = { reason: 'its thread ended', outOfMemory: false };
  worker.on('error', (error) => {
    const outOfMemory = systemCodeOf(error) === 'ERR_WORKER_OUT_OF_MEMORY';
    ending = { reason: messageOf(error), outOfMemory };
  });
  worker.on('exit', () => output.end());

  const kill = () => void worker.terminate();
  return {
    // A connection writes one whole frame at a time.
    input: new Writable({
      write(frame: Buffer, _encoding, done) {
        if (frameType(frame) === 'undo') kill();
        else post({ type: 'frame', frame });
        done();
      },
    }),
    output,
    ended: new Promise((resolve) => output.on('end', () => resolve(ending))),
    hold: (held) => (held ? worker.ref() : worker.unref()),
    kill,
  };
}
