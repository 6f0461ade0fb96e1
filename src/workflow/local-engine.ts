import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { CodewrightError, messageOf } from '../core/errors.js';
import { truncate } from '../core/text.js';
import { abortable } from '../core/timing.js';
import type { Json } from '../core/values.js';
import { decide, waitingIds } from '../runs/approvals.js';
import type { Archive, RunReader, RunWriter } from '../runs/archive.js';
import { outermost } from '../runs/caller.js';
import type { WorkflowEventBody, WorkflowResult } from '../runs/events.js';
import { Journal } from '../runs/journal.js';
import { archiveOf } from '../runs/store.js';
import { takeOver } from '../runs/take-over.js';
import { type Engine, type EngineRequest, resultOf, startOf } from './engine.js';
import { Executor } from './execution/executor.js';
import type { Effects, Graph } from './graph/graph.js';
import { checkSameGraph } from './graph/graph-changes.js';
import { graphSchema } from './graph/graph-schema.js';
import { walk } from './graph/walk.js';

const BEGINNING = '#beginning';
const MESSAGES = '#messages';
const MAX_TASK_CHARS = 2000;

const beginning = z.object({ graph: graphSchema, input: z.custom<Json>() });

/** Runs a workflow in this process, with its agents' events and its own in one journal. */
export const localEngine: Engine = {
  kind: 'local',

  start(request, input) {
    const { store, onEvent = () => {} } = request;
    const archive = store && archiveOf(store);
    const storage = archive && {
      archive,
      runId: request.runId,
      writer: begin(archive, request, input),
    };
    return drive(request, new Journal(onEvent, storage), input);
  },

  async resume(request, approvals) {
    const { runId, graph, onEvent: push } = request;
    const archive = archiveIn(request);
    return takeOver({ archive, runId, push }, ({ journal, reader }) => {
      const begun = reader.checkpoint(BEGINNING, beginning);
      if (!begun) {
        throw new CodewrightError(
          'invalid-option',
          `The run ${runId} is an agent's. Resume it with that agent.`,
        );
      }
      checkSameGraph(begun.graph, graph);

      decide(journal, approvals);
      return drive(request, journal, begun.input);
    });
  },

  async waiting(request) {
    return waitingIds(archiveIn(request).read(request.runId));
  },
};

/** Records a run that is to be started later, by resuming it. */
export function enrolWorkflow(request: EngineRequest, input: Json): void {
  const writer = begin(archiveIn(request), request, input);
  writer.commit();
  writer.release('interrupted');
}

/** The graph that a stored run began with, if it is a workflow's. */
export function recordedGraph(reader: RunReader): Graph | undefined {
  return reader.checkpoint(BEGINNING, beginning)?.graph;
}

function begin(archive: Archive, request: EngineRequest, input: Json): RunWriter {
  const { runId, graph } = request;
  const task = truncate(startOf(request, input, false).task, MAX_TASK_CHARS);
  const writer = archive.begin(runId, { task, workflow: graph.name });
  writer.setCheckpoint(BEGINNING, { graph, input });
  return writer;
}

function archiveIn({ store }: EngineRequest): Archive {
  if (store) return archiveOf(store);
  throw new CodewrightError('invalid-option', 'flow.resume: give it the `store` that the run had.');
}

async function drive(
  request: EngineRequest,
  journal: Journal,
  input: Json,
): Promise<WorkflowResult> {
  const { runId, graph, definition, signal } = request;
  const writer = journal.storage?.writer;
  const executor = new Executor(definition);
  const tell = (body: WorkflowEventBody) => {
    const event = journal.record({ runId }, body);
    request.onEvent?.(event);
  };

  try {
    tell(startOf(request, input, journal.state.last !== undefined));
    const walked = await walk(graph, input, effectsFor(request, { journal, executor, tell }));
    const result = resultOf(request, walked, executor.causes.get(walked.error?.phase ?? ''));
    const end = journal.record({ runId }, {
      type: 'run-end',
      result,
      workflow: graph.name,
    } as const);
    writer?.release(result.status, result.error?.message);
    request.onEvent?.(end);
    return result;
  } catch (error) {
    writer?.abandon(signal?.aborted ? undefined : messageOf(error));
    throw error;
  }
}

function effectsFor(
  { runId, onApproval, onBreak, signal: given }: EngineRequest,
  {
    journal,
    executor,
    tell,
  }: { journal: Journal; executor: Executor; tell(event: WorkflowEventBody): void },
): Effects {
  // Each task that runs listens to it.
  const signal = AbortSignal.any(given ? [given] : []);
  setMaxListeners(0, signal);
  const caller = { ...outermost(journal), runId, onApproval };
  const messages = [journal.recall(MESSAGES) ?? []].flat().map(String);
  const around = { runId, signal, caller: async () => caller, tell, messages, onBreak };
  let hasBegun = false;

  const takeBreak = async (phase: string) => {
    const choice = await abortable(Promise.resolve(onBreak?.({ phase })), signal);
    if (choice?.message) {
      journal.remember(MESSAGES, [...messages, choice.message]);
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
    perform: (task, upstream) => executor.perform(task, upstream, around),
    release: (scope, names) => executor.release(scope, names),
    recall: (key) => journal.recall(`phase ${key}`),
    remember(key, value) {
      hasBegun ||= !key.includes('#');
      journal.remember(`phase ${key}`, value);
    },
    tell,
    sleep: (ms) => sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted()),
    ...(onBreak && { mayBegin }),
    fanOutWidth: 8,
  };
}
