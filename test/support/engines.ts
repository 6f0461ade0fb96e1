import { randomUUID } from 'node:crypto';
import { Client, Connection } from '@temporalio/client';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { describe, onTestFinished } from 'vitest';
import { startWorker, type TemporalOptions, temporalEngine } from '../../src/temporal.js';
import type { EngineOptions } from '../../src/workflow/engine.js';
import { scratchStore } from './stores.js';
import { hasTemporal, temporalAddress } from './temporal.js';

// Warnings stay on, those of the SDK's core too: one that shows is a fault to mend.
Runtime.install({ logger: new DefaultLogger('WARN') });

type Served = Parameters<typeof startWorker>[0];

export const newQueue = () => ({ address: temporalAddress(), taskQueue: randomUUID() });

/** Temporal's own client, until the test ends. */
export async function connectToTemporal(): Promise<Client> {
  const connection = await Connection.connect({ address: temporalAddress() });
  onTestFinished(() => connection.close());
  return new Client({ connection });
}

/** Serves a workflow from a worker in this process, until the test ends. */
export async function onTemporal(
  flow: Served,
  queue: TemporalOptions = newQueue(),
): Promise<EngineOptions> {
  const worker = await startWorker(flow, queue);
  onTestFinished(() => worker.close());
  return { engine: temporalEngine(queue) };
}

/** `serve` gives the options that run a workflow there, such that it can be resumed. */
const ENGINES = [
  {
    name: 'local',
    isThere: true,
    serve: async (_flow: Served): Promise<EngineOptions> => ({ store: await scratchStore() }),
  },
  { name: 'temporal', isThere: hasTemporal, serve: (flow: Served) => onTemporal(flow) },
];

type Serve = (flow: Served) => Promise<EngineOptions>;

/** Defines the same tests for each engine. */
export function forEachEngine(title: string, define: (serve: Serve) => void): void {
  for (const { name, isThere, serve } of ENGINES)
    describe.runIf(isThere)(`${title} on the ${name} engine`, () => define(serve));
}
