/** A worker's side of a workflow: it performs tasks, and writes their journals to the workflow. */
import type * as Sdk from '@temporalio/activity';
import { CodewrightError } from '../../core/errors.js';
import { LinkedStop } from '../../core/timing.js';
import { fieldOf } from '../../core/unknown-values.js';
import type { Json } from '../../core/values.js';
import { Journal } from '../../runs/journal.js';
import { Run } from '../../runs/run.js';
import type { Store } from '../../runs/store.js';
import { type Definition, graphOf } from '../definition.js';
import type { Outcome, Task } from '../graph.js';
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
import { StoredValues } from './stored-values.js';
import { type JournalCopy, TaskJournal } from './task-journal.js';

type TaskCall = Parameters<Activities['perform']>[0];

/** What a worker keeps for one execution. */
interface Served {
  runner: PhaseRunner;
  store: Store | undefined;
  /** Set if the run keeps its large values in that store. */
  values?: StoredValues | undefined;
  /** The inputs that were fetched from it, by their references. Every item of a fan-out has one. */
  inputs: Map<string, Json>;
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
// Trying again mends no store that is missing, is the wrong one, or has lost a value.
const LASTING_FAULTS = ['invalid-option', 'state-gone', 'state-damaged'];
const CHANGED =
  "This worker's workflow has other phases than the run's. Restart the workers and the run with the same file.";

/** The SDK is optional, so the caller loads it. */
export function createActivities(
  definition: Definition,
  store: Store | undefined,
  { ApplicationFailure, Context }: typeof Sdk,
) {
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
    const run: Served = runs.get(key) ?? {
      runner: new PhaseRunner(definition),
      store,
      inputs: new Map(),
      tasks: 0,
    };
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

  /** The task is cut off and not failed, so that a resumed run goes on from its journal. */
  function giveUpIfLasting(error: unknown): never {
    const isLasting = error instanceof CodewrightError && LASTING_FAULTS.includes(error.code);
    throw isLasting ? ApplicationFailure.nonRetryable(error.message, error.code) : error;
  }

  const activities: Activities = {
    async perform(call) {
      if (call.fingerprint !== ownFingerprint) return { error: CHANGED, isFinal: true };
      const outcome = await withRun((served) =>
        performWithStore(served, call, Context.current()),
      ).catch(giveUpIfLasting);
      const what = 'approvals' in outcome ? 'Its calls that wait' : 'Its result';
      const error = overLimit(what, sizeOf(outcome));
      return error ? { error, isFinal: true } : outcome;
    },
    release: ({ scope, names }) =>
      withRun(async ({ runner }) => ({ error: await runner.release(scope, names) })),
    end: ({ valueSet }) => withRun(async () => store?.storage.values?.mark(valueSet, 'ended')),
  };
  return { activities, closeResources: () => Promise.all([...runs.keys()].map(forget)) };
}

/** Fetches the large values that a task is given, and stores those that it gives. */
async function performWithStore(
  served: Served,
  call: TaskCall,
  context: Sdk.Context,
): Promise<Outcome> {
  served.values ??= await StoredValues.find(served.store, call.valueSet, 'worker');
  const { values, inputs } = served;
  if (!values) return perform(served, call, context);

  const { input, item, kind } = call.task;
  const reference = JSON.stringify(input);
  const task: Task = {
    ...call.task,
    input: inputs.get(reference) ?? (await values.get(input)),
    item: item && { ...item, value: await values.get(item.value) },
  };
  inputs.set(reference, task.input);
  const results = await values.getResults(call.results);
  const outcome = await perform(served, { ...call, task, results }, context);

  try {
    if ('error' in outcome) return outcome;
    if ('approvals' in outcome) return { approvals: await values.putCalls(outcome.approvals) };
    const { value } = outcome;
    return { value: await (kind === 'run' ? values.put(value) : values.putParts(value)) };
  } catch (error) {
    if (!(error instanceof CodewrightError && error.code === 'limit-exceeded')) throw error;
    return { error: error.message, isFinal: true };
  }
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
  const { values, store } = served;
  /** Where the copy's last whole line ends. */
  let end = 0;

  return {
    hideKeys: (keys) => store?.storage.hideKeys(keys),

    async read() {
      if (isNew && info.attempt === 1) return { text: '', decisions: {} };
      for (let text = ''; ; ) {
        const piece = await handle
          .query<JournalPiece, [string, number]>(NAMES.journal, key, text.length)
          .catch(fail);
        text += piece.text;
        if (!piece.isLast) continue;
        end = text.lastIndexOf('\n') + 1;
        const whole = values ? await values.getLines(text).catch(fail) : text;
        return { text: whole, decisions: piece.decisions };
      }
    },

    async append(lines) {
      const whole = values ? await values.putLines(lines).catch(fail) : lines;
      for (let start = 0; start < whole.length; start += PIECE_CHARS) {
        const text = whole.slice(start, start + PIECE_CHARS);
        const append: Append = { key, writer, at: end + start, text };
        await handle.signal(NAMES.append, append).catch(fail);
      }
      end += whole.length;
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
