/** A worker process: one kernel, or one run that makes an image for kernels to start from. */
import { writeSync } from 'node:fs';
import { MessageChannel, Worker } from 'node:worker_threads';
import { messageOf } from '../../../core/errors.js';
import { frameType, isUndoable } from '../../../kernel/frames.js';
import type { HostCalls } from '../realm/host.js';
import type { PackageLoader } from '../realm/image.js';
import type { Interpreter } from '../realm/interpreter.js';
import { entriesOf } from './baseline.js';
import { HostPipe } from './host-pipe.js';
import { loadRealm, readAll } from './load-realm.js';
import { findMounted, readMounted } from './mounted.js';
import {
  IMAGE_DESCRIPTOR,
  IMAGE_SIZE_BYTES,
  type ImportPlan,
  type WorkerSettings,
} from './settings.js';
import { StopGate } from './stop-gate.js';
import type { WatchdogData } from './watchdog.js';

function startWatchdog(gate: StopGate, maxResidentBytes: number): HostPipe {
  const { port1, port2 } = new MessageChannel();
  const workerData: WatchdogData = {
    gate: gate.memory,
    hasSignals: gate.hasSignals,
    port: port2,
    maxResidentBytes,
  };
  // Given streams of its own, the thread does not make Node turn stdout non-blocking.
  const options = { workerData, transferList: [port2], stdout: true, stderr: true };
  new Worker(new URL('./watchdog.js', import.meta.url), options).on('error', fail);
  return new HostPipe(port1, gate);
}

// Node's own report would print the failing line of Pyodide's source, which is 1 MB long.
function fail(error: unknown): void {
  writeSync(2, `${messageOf(error).slice(0, 500)}\n`);
  exit();
}

// An orderly exit would give what a guest left in the realm a turn to run.
function exit(): void {
  process.kill(process.pid, 'SIGKILL');
}

async function main(settingsBytes: number): Promise<void> {
  const settings: WorkerSettings = JSON.parse(
    String(readAll(IMAGE_DESCRIPTOR, Buffer.alloc(settingsBytes))),
  );
  const gate = new StopGate(settings.hasSignals);
  const pipe = startWatchdog(gate, settings.maxResidentBytes);
  const realm = await loadRealm(settings);
  const { entry, transfer } = realm;
  const { kernel } = settings;
  const mounted = findMounted(kernel?.mounts ?? []);
  const calls: HostCalls = {
    ...pipe.callsFor(transfer, !kernel || kernel.imports !== undefined),
    readMounted: (index, position, size) =>
      readMounted(mounted[index], position, transfer.subarray(0, size)),
  };

  if (!kernel) {
    entry.saveBareImage(await realm.start(calls));
    pipe.send({ type: 'done' });
    return;
  }

  const imageBytes = readAll(IMAGE_DESCRIPTOR, Buffer.alloc(IMAGE_SIZE_BYTES)).readUInt32BE();
  const image = realm.readBytes(IMAGE_DESCRIPTOR, imageBytes);
  const machine = await realm.start(
    calls,
    image,
    mounted.map(({ entry }) => entry),
  );
  // An image with packages is as little trusted as a cell, so all is at hand before it is loaded.
  const { load, mount, lay, ...interpreter } = entry.resume(
    machine,
    image,
    kernel.diskBytes,
    !gate.hasSignals,
  );
  const loader = { ...entry.packageLoader(machine) };

  pipe.onMount = (added) => {
    if (mounted.some(({ entry }) => entry.path === added.target)) return;
    const [first, found] = [mounted.length, findMounted([added])];
    for (const each of found) mounted.push(each);
    contained(() => mount(JSON.stringify(found.map(({ entry }) => entry)), first));
  };

  if (kernel.baseline) {
    const [first, found] = [mounted.length, entriesOf(kernel.baseline)];
    for (const { source } of found) mounted.push({ source, entry: { path: '' } });
    contained(() => lay(JSON.stringify(found.map(({ entry }) => entry)), first));
  }

  const problem = contained(load);
  if (problem !== '') fail(typeof problem === 'string' ? problem : 'its image could not be loaded');
  else if (kernel.imports) importPackages(loader, kernel.imports, pipe);
  else supervise(interpreter, pipe, gate);
  exit();
}

process.on('uncaughtException', fail);
main(Number(process.argv[2])).then(exit, fail);

/** Answers once for the set-up, once for each module, and once for the image, up to a failure. */
function importPackages(loader: PackageLoader, { modules, ...setUp }: ImportPlan, pipe: HostPipe) {
  const { begin, load, save } = loader;
  const steps = [
    () => begin(JSON.stringify(setUp)),
    ...modules.map((name) => () => load(name)),
    () => save(),
  ];
  for (const step of steps) {
    const outcome = contained(step);
    if (outcome !== 'kept') {
      pipe.send({ type: 'failed', reason: outcome === 'unfit' ? 'unfit' : 'broken' });
      return;
    }
    pipe.send({ type: 'done' });
  }
}

/**
 * Answers the host until the interpreter is unusable. It never yields to the event loop, so no
 * promise or callback that a guest left in the realm ever runs.
 */
function supervise(
  interpreter: Omit<Interpreter, 'load' | 'mount' | 'lay'>,
  pipe: HostPipe,
  gate: StopGate,
): void {
  const { serve, checkpoint, writeStack, undo, reset } = interpreter;

  // A save changes nothing, so the checkpoint before it serves the cell after it too.
  let isCheckpointFresh = false;

  for (;;) {
    const frame = pipe.nextRequest();
    const type = frameType(frame);
    const needsCheckpoint = isUndoable(type) && !isCheckpointFresh;
    isCheckpointFresh = type === 'save';

    if (type === 'undo') {
      const state = contained(undo);
      if (state !== 'restored' && state !== 'lost') return;
      pipe.send({ type: 'undone', state });
    } else if (type === 'reset') {
      if (contained(reset) !== true) return;
      pipe.send({ type: 'done' });
    } else {
      if (needsCheckpoint && contained(checkpoint) === null) return;
      pipe.feed(frame);
      const crash = isUndoable(type) ? gate.runCell(() => contained(serve)) : contained(serve);
      if (crash === undefined && type === 'run' && gate.hasSignals) {
        pipe.send({ type: 'stack', text: pipe.catchOutput(() => contained(writeStack)) });
      }
      if (crash === '' || crash === undefined) continue;
      const reason = typeof crash === 'string' ? crash.slice(0, 200) : 'it hit a fault';
      pipe.send({ type: 'crashed', reason });
    }
  }
}

/** Calls into the realm. What it throws is a guest's object, so it is not even looked at. */
function contained(call: () => unknown): unknown {
  try {
    return call();
  } catch {
    return null;
  }
}
