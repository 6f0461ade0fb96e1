import type * as Sdk from '@temporalio/activity';
import { messageOf } from '../../core/errors.js';
import { type Definition, graphOf } from '../definition.js';
import { Executor } from '../execution/executor.js';
import { fingerprintOf } from '../graph/graph-changes.js';
import { type CarriedJournal, openCarriedJournal } from './carried-journal.js';
import { type Activities, overLimit, sizeOf } from './messages.js';

const HEARTBEAT_MS = 500;
// Only one worker hears that a resource is no longer needed. The others close theirs after this.
const IDLE_MS = 300_000;
const CHANGED =
  "This worker's workflow has other phases than the run's. Restart the workers and the run with the same file.";

/** A worker's side of a workflow. The SDK is optional, so the caller loads it. */
export function createActivities(
  definition: Definition,
  { Context, CancelledFailure }: typeof Sdk,
) {
  const ownFingerprint = fingerprintOf(graphOf(definition));
  const runs = new Map<string, { executor: Executor; tasks: number; idle?: NodeJS.Timeout }>();

  const forget = async (key: string) => {
    const run = runs.get(key);
    runs.delete(key);
    clearTimeout(run?.idle);
    await run?.executor.close();
  };

  /**
   * Keeps the run's resources, and tells the server that this worker lives, while `work` goes on.
   */
  async function withRun<Result>(
    work: (executor: Executor, runId: string, signal: AbortSignal) => Promise<Result>,
  ) {
    const context = Context.current();
    const { workflowId = '', runId: key = '' } = context.info.workflowExecution ?? {};
    const run = runs.get(key) ?? { executor: new Executor(definition), tasks: 0 };
    runs.set(key, run);
    clearTimeout(run.idle);
    run.tasks += 1;

    const beating = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    try {
      return await work(run.executor, workflowId, context.cancellationSignal);
    } finally {
      clearInterval(beating);
      run.tasks -= 1;
      if (run.tasks === 0) run.idle = setTimeout(() => void forget(key), IDLE_MS).unref();
    }
  }

  const activities: Activities = {
    perform: ({ fingerprint, task, results, carried }) =>
      withRun(async (executor, runId, signal) => {
        if (fingerprint !== ownFingerprint) return { error: CHANGED, isFinal: true };
        let opening: Promise<CarriedJournal> | undefined;
        const caller = async () => {
          opening ??= openCarriedJournal(runId, carried);
          return (await opening).caller;
        };
        const upstream = {
          names: () => Object.keys(results),
          get: (name: string) => (Object.hasOwn(results, name) ? results[name] : undefined),
        };

        /** So that a resumed run repeats nothing that the task's agents have done. */
        const cancelWithJournal = async (reason: unknown): Promise<never> => {
          const journal = (await opening)?.pack();
          if (!journal || overLimit('', journal.length)) throw reason;
          throw new CancelledFailure(messageOf(reason), [{ journal }]);
        };

        try {
          const around = { runId, signal, caller, tell() {}, messages: [] };
          const outcome = await executor.perform(task, upstream, around).catch(cancelWithJournal);
          const isPaused = 'approvals' in outcome;
          const whole = isPaused ? { ...outcome, journal: (await opening)?.pack() } : outcome;
          const error = overLimit(
            isPaused ? "Its paused agent's journal and files" : 'Its result',
            sizeOf(whole),
          );
          return error ? { error, isFinal: true } : whole;
        } finally {
          await opening?.then(
            ({ close }) => close(),
            () => {},
          );
        }
      }),

    release: ({ scope, names }) =>
      withRun(async (executor) => ({ error: await executor.release(scope, names) })),
  };
  return { activities, closeResources: () => Promise.all([...runs.keys()].map(forget)) };
}
