import { availableParallelism } from 'node:os';
import * as z from 'zod';
import { parseOptions } from '../../core/options.js';
import type { AnyWorkflow } from '../definition.js';
import { requestOf } from '../workflow.js';
import { createActivities } from './activities.js';
import {
  importSdk,
  serverFor,
  type TemporalOptions,
  temporalOptions,
  unreachable,
} from './server.js';
import { workflowBundle } from './workflow-bundle.js';

/** The options of {@link startWorker}. */
export interface WorkflowWorkerOptions extends TemporalOptions {
  /** How many tasks it takes at once. Default: four for each core. */
  concurrency?: number;
}

/** A worker that is taking tasks. */
export interface WorkflowWorker {
  taskQueue: string;
  /** Settles when it has stopped, and rejects if it failed. */
  stopped: Promise<void>;
  /** Gives its tasks 10 s to end, leaves the rest to other workers, and closes its resources. */
  close(): Promise<void>;
}

const workerOptions = temporalOptions.extend({
  concurrency: z
    .int()
    .min(1)
    .default(4 * availableParallelism()),
});

/** Serves a workflow's tasks from Temporal. Any number of these may serve the same one. */
export async function startWorker(
  flow: AnyWorkflow,
  options: WorkflowWorkerOptions = {},
): Promise<WorkflowWorker> {
  const { concurrency } = parseOptions(workerOptions, options, 'startWorker');
  // This refuses a workflow with no phase, which would fail every task that it took.
  const { definition } = requestOf(flow, '', {});
  const { namespace, taskQueue, connection: settings } = serverFor(options, definition.name);
  const { NativeConnection, Worker } = await importSdk(() => import('@temporalio/worker'));
  const activitySdk = await importSdk(() => import('@temporalio/activity'));
  const { activities, closeResources } = createActivities(definition, activitySdk);
  const bundle = await workflowBundle();

  const connection = await NativeConnection.connect({
    ...settings,
    // A payload that is too large fails its phase, and a smaller one is no news.
    payloadLimits: { payloadsWarnSize: 0 },
  }).catch((cause: unknown) => {
    throw unreachable(settings.address, cause);
  });
  const worker = await Worker.create({
    connection,
    namespace,
    taskQueue,
    activities,
    workflowBundle: bundle,
    maxConcurrentActivityTaskExecutions: concurrency,
    // A cancellation comes as the answer to a heartbeat.
    maxHeartbeatThrottleInterval: '1 second',
    shutdownGraceTime: '10 seconds',
  }).catch(async (cause: unknown) => {
    await connection.close();
    throw unreachable(settings.address, cause);
  });

  const stopped = worker.run().finally(async () => {
    await closeResources();
    await connection.close();
  });
  // Whoever waits for it hears of a failure. Nobody has to.
  stopped.catch(() => {});
  return {
    taskQueue,
    stopped,
    close() {
      if (worker.getState() === 'RUNNING') worker.shutdown();
      return stopped;
    },
  };
}
