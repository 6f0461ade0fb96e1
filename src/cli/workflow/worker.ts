import { once } from 'node:events';
import type { LogEntry } from '@temporalio/worker';
import { messageOf } from '../../core/errors.js';
import { truncate } from '../../core/text.js';
import { importSdk } from '../../workflow/temporal/server.js';
import { startWorker } from '../../workflow/temporal/worker.js';
import { interruptible } from '../exit.js';
import type { Session } from '../session.js';
import { say } from '../terminal/print-result.js';
import { loadWorkflow, temporalOptionsOf } from './workflow.js';
import type { TemporalFlags } from './workflow-flags.js';

const MAX_LOG_CHARS = 500;

/** The flags of `codewright worker`. */
interface WorkerFlags extends TemporalFlags {
  config?: string | false;
  concurrency?: number;
  store?: string;
}

/** `codewright worker`. Being told to stop is how it ends, so that is no failure. */
export async function worker(session: Session, path: string, flags: WorkerFlags): Promise<void> {
  const flow = await loadWorkflow(path, flags);
  const options = await temporalOptionsOf(session, flags);
  const { Runtime, DefaultLogger } = await importSdk(() => import('@temporalio/worker'));
  Runtime.install({
    logger: new DefaultLogger('WARN', (entry) => say(lineOf(entry))),
    // Or else the SDK's core prints for itself, in colour.
    telemetryOptions: { logging: { forward: {} } },
    // The SDK would take the signals for itself, and a second Ctrl-C would then end nothing.
    shutdownSignals: [],
  });

  return interruptible(async (signal) => {
    const told = once(signal, 'abort');
    const { concurrency } = flags;
    const started = await startWorker(flow, { ...options, concurrency });
    say(`The worker is ready: ${flow.name}, on the task queue ${started.taskQueue}.`);

    await Promise.race([told, started.stopped]);
    say('Stopping, once its tasks have ended or been handed back.');
    await started.close();
    say('Stopped.');
  });
}

function lineOf({ level, message, meta }: LogEntry): string {
  const text = meta?.error ? `${message}: ${messageOf(meta.error)}` : message;
  const kind = level === 'WARN' ? 'warning' : 'error';
  return `Temporal ${kind}: ${truncate(text.replace(/\s+/g, ' '), MAX_LOG_CHARS)}`;
}
