/** A worker's side of a workflow: it performs tasks, and writes their journals to the workflow. */
import type * as Sdk from '@temporalio/activity';
import { LinkedStop } from '../../core/timing.js';
import { fieldOf } from '../../core/unknown-values.js';
import { Journal } from '../../runs/journal.js';
import { Run } from '../../runs/run.js';
import { type Definition, graphOf } from '../definition.js';
import type { Outcome } from '../graph.js';
import { fingerprintOf } from '../graph-changes.js';
import { PhaseRunner } from '../phase-runner.js';
import {
  type Activities,
  type Append,
  type JournalPiece,
  NAMES,
  overLimit,
  PIECE_CHARS,
  sizeOf,
} from './messages.js';
import { type JournalCopy, TaskJournal } from './task-journal.js';

type TaskCall = Parameters<Activities['perform']>[0];

/** What a worker keeps for one execution. */
interface Served {
  runner: PhaseRunner;
  tasks: number;
  idle?: NodeJS.Timeout;
  /** The last of its large writes. They take turns, or all would count on the same room. */
  lastLargeWrite?: Promise<unknown>;
}

const HEARTBEAT_MS = 500;
// Only one worker hears that a resource is no longer needed. The others close theirs after this.
const IDLE_MS = 300_000;
// Past this, files and variables are left out of journals. Temporal ends a history at 50 MB.
const ROOMY_HISTORY_BYTES = 25_000_000;
const CHANGED =
  "This worker's workflow has other phases than the run's. Restart the workers and the run with the same file.";

/** The SDK is optional, so the caller loads it. */
export function createActivities(definition: Definition, { Context }: typeof Sdk) {
  const ownFingerprint = fingerprintOf(graphOf(definition));
  const runs = new Map<string, Served>();

  const forget = async (key: string) => {
    const run = runs.get(key);
    runs.delete(key);
    clearTimeout(run?.idle);
    await run?.runner.close();
  };

  /** Keeps the run's resources, and tells the server that this worker lives, while `work` goes on. */
  async function withRun<Result>(work: (served: Served) => Promise<Result>) {
    const context = Context.current();
    const key = context.info.workflowExecution?.runId ?? '';
    const run = runs.get(key) ?? { runner: new PhaseRunner(definition), tasks: 0 };
    runs.set(key, run);
    clearTimeout(run.idle);
    run.tasks += 1;

    const beating = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    try {
      return await work(run);
    } finally {
      clearInterval(beating);
      run.tasks -= 1;
      if (run.tasks === 0) run.idle = setTimeout(() => void forget(key), IDLE_MS).unref();
    }
  }

  const activities: Activities = {
    async perform(call) {
      if (call.fingerprint !== ownFingerprint) return { error: CHANGED, isFinal: true };
      const outcome = await withRun((served) => perform(served, call, Context.current()));
      const what = 'approvals' in outcome ? 'Its calls that wait' : 'Its result';
      const error = overLimit(what, sizeOf(outcome));
      return error ? { error, isFinal: true } : outcome;
    },
    release: ({ scope, names }) =>
      withRun(async ({ runner }) => ({ error: await runner.release(scope, names) })),
  };
  return { activities, closeResources: () => Promise.all([...runs.keys()].map(forget)) };
}

/** If its journal cannot be read or written it throws, and Temporal hands the task out again. */
async function perform(served: Served, call: TaskCall, context: Sdk.Context): Promise<Outcome> {
  const { task, results } = call;
  const runId = context.info.workflowExecution?.workflowId ?? '';
  const stop = new LinkedStop(context.cancellationSignal);
  const copy = copyInWorkflow(served, context, call, (error) => stop.abort(error));
  let writer: TaskJournal | undefined;
  let opening: Promise<Run> | undefined;

  async function open(): Promise<Run> {
    const { text, decisions } = await copy.read();
    writer = new TaskJournal(copy, text, runId);
    const journal = new Journal(undefined, { writer, events: writer.earlier });
    journal.decide(decisions);
    return new Run(journal, { runId, signals: [] });
  }

  const upstream = {
    names: () => Object.keys(results),
    get: (name: string) => (Object.hasOwn(results, name) ? results[name] : undefined),
  };
  const run = () => (opening ??= open());
  try {
    const outcome = await served.runner.perform(task, upstream, {
      runId,
      signal: stop.signal,
      run,
    });
    if ('approvals' in outcome) await writer?.flushAll();
    else await writer?.sent.catch(() => {});
    return outcome;
  } catch (error) {
    // The calls are in the copy already. This adds the replies since, the files and the variables.
    await writer?.flushAll().catch(() => {});
    throw error;
  } finally {
    stop.unlink();
  }
}

function copyInWorkflow(
  served: Served,
  { client, info }: Sdk.Context,
  { task: { key }, isNew }: TaskCall,
  onFailure: (error: unknown) => void,
): JournalCopy & { read(): Promise<Omit<JournalPiece, 'isLast'>> } {
  const { workflowId = '', runId } = info.workflowExecution ?? {};
  const handle = client.workflow.getHandle(workflowId, runId);
  const writer: Append['writer'] = [Number(info.activityId), info.attempt];
  const fail = (error: unknown): never => {
    onFailure(error);
    throw error;
  };

  return {
    async read() {
      if (isNew && info.attempt === 1) return { text: '', decisions: {} };
      for (let text = ''; ; ) {
        const piece = await handle
          .query<JournalPiece, [string, number]>(NAMES.journal, key, text.length)
          .catch(fail);
        text += piece.text;
        if (piece.isLast) return { text, decisions: piece.decisions };
      }
    },

    async write(at, whole) {
      for (let start = 0; start < whole.length; start += PIECE_CHARS) {
        const text = whole.slice(start, start + PIECE_CHARS);
        const append: Append = { key, writer, at: at + start, text };
        await handle.signal(NAMES.append, append).catch(fail);
      }
      // The server refuses the heartbeat of a worker that it has taken for dead. If it takes this
      // one, any other worker gets the task only after those signals, and so will read them.
      await client.activity.heartbeat(info.taskToken).catch((error: unknown) => {
        if (fieldOf(error, 'name') !== 'ActivityCancelledError') fail(error);
      });
    },

    withRoom(send) {
      const turn = Promise.allSettled([served.lastLargeWrite]).then(async () => {
        const { historySize = 0 } = await handle.describe().catch(fail);
        await send(historySize < ROOMY_HISTORY_BYTES);
      });
      served.lastLargeWrite = turn;
      return turn;
    },
  };
}
