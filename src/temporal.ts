export type { TemporalOptions } from './workflow/temporal/server.js';
export { temporalEngine } from './workflow/temporal/temporal-engine.js';
export {
  startWorker,
  type WorkflowWorker,
  type WorkflowWorkerOptions,
} from './workflow/temporal/worker.js';
