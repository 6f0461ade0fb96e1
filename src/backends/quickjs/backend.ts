/** JavaScript and TypeScript cells, in QuickJS on a worker thread. */
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { PassThrough, Writable } from 'node:stream';
import { Worker } from 'node:worker_threads';
import { messageOf, systemCodeOf } from '../../core/errors.js';
import { packageRoot } from '../../core/paths.js';
import type { Ending, Link, ScriptBackend, ScriptLaunchRequest } from '../../kernel/backend.js';
import { frameType } from '../../kernel/frames.js';
import { hashOf } from '../../kernel/state/chunks.js';
import {
  asBuffer,
  CONTROLS_VERSION,
  type FromWorker,
  type ToWorker,
  type WorkerStart,
  weightOf,
} from './messages.js';

/** The script backend of every sandbox. */
export const quickJs: ScriptBackend = { name: 'QuickJS', buildId, launch };

// The URL extension needs WebAssembly features that Node 20 lacks.
const EXTENSIONS = ['encoding', 'structured-clone'];

let compiled: WorkerStart['compiled'] | undefined;
let id: string | undefined;

/**
 * A worker thread that holds QuickJS, as a link. `undo` ends the thread, which stops any work at
 * all, and so the link: the state from before the cell is in the image that the next one gets.
 */
function launch({ limits, timeZone, image, onImage, transferFile }: ScriptLaunchRequest): Link {
  const { memoryMb } = limits;
  // One for all threads, since compiling it is most of what a thread costs to start.
  compiled ??= {
    wasm: compile('quickjs.wasm'),
    extensions: EXTENSIONS.map((name) => ({ name, wasm: compile(`${name}.so`) })),
  };
  const unread = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(join(packageRoot, 'dist/script/worker.js'), {
    workerData: { compiled, memoryMb, timeZone, snapshot: image, unread } satisfies WorkerStart,
    env: {},
    execArgv: [],
    // The stack must outlast QuickJS's own, which overflows as an ordinary error.
    resourceLimits: { maxOldGenerationSizeMb: Math.max(256, memoryMb), stackSizeMb: 32 },
  });
  const output = new PassThrough();
  const post = (message: ToWorker) => worker.postMessage(message);

  worker.on('message', (message: FromWorker) => {
    if (message.type === 'frame') {
      output.write(asBuffer(message.frame), () => {
        Atomics.sub(unread, 0, weightOf(message.frame));
        Atomics.notify(unread, 0);
      });
    } else if (message.type === 'snapshot') {
      onImage(message.snapshot);
    } else {
      const reply = { type: 'file-result', id: message.id } as const;
      transferFile(message.name, message.data).then(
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

function buildId(): string {
  const files = ['quickjs.wasm', ...EXTENSIONS.map((name) => `${name}.so`)];
  id ??= hashOf(Buffer.concat(files.map(read)));
  return `${CONTROLS_VERSION} ${id}`;
}

function compile(name: string): WebAssembly.Module {
  return new WebAssembly.Module(read(name));
}

function read(name: string): Buffer<ArrayBuffer> {
  return readFileSync(createRequire(import.meta.url).resolve(`quickjs-wasi/${name}`));
}
