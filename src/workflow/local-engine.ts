/** Runs a workflow in this process, with its agents' events and its own in one journal. */
import { setMaxListeners } from 'node:events';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { CodewrightError } from '../core/errors.js';
import { truncate } from '../core/text.js';
import { abortable } from '../core/timing.js';
import type { Json } from '../core/values.js';
import type { WorkflowResult } from '../runs/events.js';
import { Journal, recordsIn } from '../runs/journal.js';
import { contextOf, type Queuing, queueRun, takeOver } from '../runs/resume.js';
import { drive, type Run } from '../runs/run.js';
import { RunState } from '../runs/run-state.js';
import type { Heading, RunReader, RunStorage } from '../runs/storage.js';
import { type Engine, type EngineRequest, resultOf, startOf } from './engine.js';
import type { Effects, Graph } from './graph.js';
import { checkSameGraph, graphSchema } from './graph-changes.js';
import { PhaseRunner } from './phase-runner.js';
import { walk } from './walk.js';

const MAX_TASK_CHARS = 2000;
// Tasks that never wait would hold up timers, I/O and an abort for as long as they keep coming.
const MAX_BUSY_MS = 5;

const json = z.custom<Json>();
const beginning = z.object({ graph: graphSchema, input: json });

/** The default engine. With a `store`, its runs can be paused and resumed. */
export const localEngine: Engine = {
  async start(request, input) {
    const { runId, graph, listener } = request;
    const storage = request.store?.storage;
    const writer = await storage?.begin(runId, headingOf(request, input));
    writer?.addRecord(runId, 'workflow', { graph, input });
    return driveWorkflow(request, new Journal(listener, writer && { storage, writer }), input);
  },

  async resume(request, approvals) {
    const { runId, graph, listener } = request;
    let input: Json = null;
    const { journal } = await takeOver(storageIn(request), {
      runId,
      approvals,
      listener,
      check(_, { reader }) {
        const [begun] = recordsIn(reader, runId, 'workflow', beginning);
        if (!begun) {
          const message = `The run ${runId} is an agent's. Resume it with that agent.`;
          throw new CodewrightError('run-mismatch', message);
        }
        checkSameGraph(begun.graph, graph);
        input = begun.input;
      },
    });
    return driveWorkflow(request, journal, input);
  },

  async waiting(request) {
    const events = await (await storageIn(request).read(request.runId)).events();
    return new RunState(events).undecided.map(({ id }) => id);
  },
};

/** Records a run that has not begun. `flow.resume` starts it. */
export function queueWorkflow(
  request: EngineRequest,
  input: Json,
  queuing: Queuing,
): Promise<void> {
  const { runId, graph } = request;
  return queueRun(
    storageIn(request),
    runId,
    { ...headingOf(request, input), ...queuing },
    (writer) => writer.addRecord(runId, 'workflow', { graph, input }),
  );
}

/** The graph that a stored run began with, if it is a workflow's. */
export function recordedGraph(reader: RunReader, runId: string): Graph | undefined {
  return recordsIn(reader, runId, 'workflow', beginning)[0]?.graph;
}

/** The encoded result of a stored run's phase, if that has completed. */
export function recordedResult(reader: RunReader, runId: string, phase: string): Json | undefined {
  return phase.includes('#') ? undefined : recordsIn(reader, runId, `phase ${phase}`, json).at(-1);
}

function headingOf(request: EngineRequest, input: Json): Heading {
  const { task, workflow } = startOf(request, input, false);
  return { task: truncate(task, MAX_TASK_CHARS), workflow };
}

function storageIn({ store }: EngineRequest): RunStorage {
  if (store) return store.storage;
  throw new CodewrightError('store-required', 'flow.resume: give it the `store` that the run had.');
}

function driveWorkflow(
  request: EngineRequest,
  journal: Journal,
  input: Json,
): Promise<WorkflowResult> {
  const { runId, graph, definition, signal } = request;
  const context = contextOf(journal, runId);
  return drive(journal, { runId, signals: [signal], context }, async (run) => {
    const runner = new PhaseRunner(definition);
    run.emit(startOf(request, input, run.state !== undefined));
    const walked = await walk(graph, input, effectsFor(run, runner, request));
    return resultOf(request, walked, runner.causes.get(walked.error?.phase ?? ''));
  });
}

/** A walk's tasks, as recorded steps of a run. */
function effectsFor(run: Run, runner: PhaseRunner, request: EngineRequest): Effects {
  const { onApproval, onBreak } = request;
  const { signal } = run;
  // Each task that runs listens to it.
  setMaxListeners(0, signal);
  const messages = run.recorded('#messages', z.array(z.string())).at(-1) ?? [];
  const surroundings = {
    runId: run.id,
    user: run.journal.user,
    signal,
    run: async () => run,
    tell: run.emit.bind(run),
    around: run.journal.around.bind(run.journal),
    messages,
    onApproval,
    onBreak,
  };
  let hasBegun = false;
  let busySince = performance.now();
  // Shared, as lanes that each waited for a turn of their own would all be woken in one.
  let turning: Promise<void> | undefined;

  const takeBreak = async (phase: string) => {
    const choice = await abortable(Promise.resolve(onBreak?.({ phase })), signal);
    if (choice?.message) {
      run.record('#messages', [...messages, choice.message]);
      run.commit();
      messages.push(choice.message);
    }
    return !choice?.quit;
  };
  // One at a time, so that phases side by side are not asked about after a quit.
  let goesOn = Promise.resolve(true);
  const mayBegin = (phase: string) => {
    if (hasBegun) goesOn = goesOn.then((goes) => goes && takeBreak(phase));
    return goesOn;
  };

  return {
    perform: (task, upstream) => runner.perform(task, upstream, surroundings),
    release: (scope, names) => runner.release(scope, names),
    recall: (key) => run.recorded(`phase ${key}`, json).at(-1),
    remember(key, value) {
      hasBegun ||= !key.includes('#');
      run.record(`phase ${key}`, value);
      run.commit();
    },
    tell: surroundings.tell,
    sleep: (ms) => sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted()),
    async giveWay() {
      if (performance.now() - busySince < MAX_BUSY_MS) return;
      turning ??= setImmediate().then(() => {
        turning = undefined;
        busySince = performance.now();
      });
      await turning;
    },
    ...(onBreak && { mayBegin }),
    fanOutWidth: 8,
  };
}
