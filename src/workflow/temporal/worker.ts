import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { readCached, writeCached } from '../../core/cached-file.js';
import { parseOptions } from '../../core/options.js';
import { cacheFolder, packageRoot } from '../../core/paths.js';
import { type AnyWorkflow, requestOf } from '../workflow.js';
import { importSdk, serverFor, temporalOptions, unreachable } from './server.js';

/** A worker that is taking tasks. */
export interface WorkflowWorker {
  taskQueue: string;
  /** Settles when it has stopped, and rejects if it failed. */
  stopped: Promise<void>;
  /** Gives its tasks 10 s to end, leaves the rest to other workers, and closes its resources. */
  close(): Promise<void>;
}

const workerOptions = temporalOptions.extend({
  /** How many tasks it takes at once. Default: four for each core. */
  concurrency: z
    .int()
    .min(1)
    .default(4 * availableParallelism()),
});

/** The options of {@link startWorker}. */
export interface WorkflowWorkerOptions extends z.input<typeof workerOptions> {}

/** Serves a workflow's tasks from Temporal. Any number of these may serve the same one. */
export async function startWorker(
  flow: AnyWorkflow,
  options: WorkflowWorkerOptions = {},
): Promise<WorkflowWorker> {
  const { concurrency, store } = parseOptions(workerOptions, options, 'startWorker');
  // This refuses a workflow with no phase, which would fail every task that it took.
  const { definition } = requestOf(flow, '', {});
  const { namespace, taskQueue, connection: settings } = serverFor(options, definition.name);
  const { NativeConnection, Worker } = await importSdk(() => import('@temporalio/worker'));
  const activitySdk = await importSdk(() => import('@temporalio/activity'));
  const { createActivities } = await import('./activities.js');
  const { activities, closeResources } = createActivities(definition, store, activitySdk);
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
    // Each poll that a stalled worker has left open takes one attempt at a task, and sits on it.
    maxConcurrentActivityTaskPolls: Math.min(2, concurrency),
    maxConcurrentWorkflowTaskPolls: 2,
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

const workflowsPath = join(packageRoot, 'dist', 'temporal', 'workflow.js');

/**
 * The generic workflow, bundled with the user's copy of the SDK. That takes webpack seconds, so it
 * is cached. It holds nothing of any user's workflow.
 */
export async function workflowBundle(): Promise<{ code: string }> {
  const { bundleWorkflowCode, Runtime } = await importSdk(() => import('@temporalio/worker'));
  const path = join(cacheFolder(), 'temporal', `${bundleKey()}.bundle`);
  const cached = await readCached(path);
  if (cached) return { code: cached.toString() };

  const { code } = await bundleWorkflowCode({ workflowsPath, logger: Runtime.instance().logger });
  await writeCached(path, Buffer.from(code));
  return { code };
}

function bundleKey(): string {
  const { resolve } = createRequire(import.meta.url);
  const manifests = ['worker', 'workflow'].map((part) =>
    resolve(`@temporalio/${part}/package.json`),
  );
  const hash = createHash('sha256');
  // Paths count too, as a bundle's stack traces name them.
  for (const path of [workflowsPath, ...manifests]) hash.update(path).update(readFileSync(path));
  return hash.digest('hex');
}
