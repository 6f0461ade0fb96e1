import { randomUUID } from 'node:crypto';
import { type Agent, type QueuedTask, queueTask } from '../agent/agent.js';
import { CodewrightError, messageOf } from '../core/errors.js';
import { suggest } from '../core/options.js';
import { truncate } from '../core/text.js';
import type { Decision } from '../kernel/call-handler.js';
import type { Changes } from '../kernel/workspace/changes.js';
import { changesOf } from '../runs/journal.js';
import { leaveDecisions, takeOver } from '../runs/resume.js';
import { isResumable } from '../runs/run-state.js';
import type { RunFilter, RunStorage } from '../runs/storage.js';
import type { Store } from '../runs/store.js';
import { graphOf } from '../workflow/definition.js';
import { checkSameGraph } from '../workflow/graph-changes.js';
import { queueWorkflow, recordedGraph } from '../workflow/local-engine.js';
import { type AnyWorkflow, requestOf } from '../workflow/workflow.js';
import { packInput } from '../workflow/workflow-input.js';
import { Feeds } from './feeds.js';
import type { ApiOptions, Limits } from './options.js';
import { Refusal } from './refusal.js';
import { headingOf, type RunHeading, type RunReport, reportOf } from './reports.js';
import { RunQueue } from './run-queue.js';

interface RunsOptions extends Required<Pick<ApiOptions, 'onError'>> {
  agent: Agent;
  store: Store;
  limits: Limits;
}

const MAX_LISTED_CHARS = 500;

/** The server's runs. Each is put in the store as it is accepted, and driven by resuming it. */
export class Runs {
  readonly storage: RunStorage;
  readonly queue: RunQueue;
  readonly feeds: Feeds;
  readonly workflows = new Map<string, AnyWorkflow>();
  readonly #options: RunsOptions;

  constructor(options: RunsOptions, workflows: readonly AnyWorkflow[] = []) {
    for (const flow of workflows) {
      const clash = `createApi: two workflows are named "${flow.name}".`;
      if (this.workflows.has(flow.name)) throw new CodewrightError('invalid-option', clash);
      this.workflows.set(flow.name, flow);
    }
    this.#options = options;
    this.storage = options.store.storage;
    this.queue = new RunQueue(options.limits, (runId) => this.feeds.wake(runId));
    const isUnderWay = (runId: string) =>
      this.queue.stateOf(runId) !== undefined || this.storage.find(runId)?.status === 'running';
    this.feeds = new Feeds(this.storage, isUnderWay, options.limits.streams);
  }

  start(job: Omit<QueuedTask, 'agent'>): RunHeading {
    const runId = randomUUID();
    this.queue.checkRoom();
    queueTask(this.storage, runId, { ...job, agent: this.#options.agent.name });
    return this.#enqueue(runId);
  }

  async startWorkflow(name: string, given: unknown): Promise<RunHeading> {
    const flow = this.workflows.get(name);
    if (!flow) {
      const message = `There is no workflow ${JSON.stringify(name)}. ${suggest(name, [...this.workflows.keys()])}`;
      throw new Refusal(404, 'workflow-not-found', message);
    }
    const request = requestOf(flow, randomUUID(), { store: this.#options.store });
    const input = await packInput(request.definition, given);
    this.queue.checkRoom();
    queueWorkflow(request, input);
    return this.#enqueue(request.runId, flow);
  }

  /** The decisions are in the store when this returns. */
  resume(runId: string, decisions: Record<string, Decision>): RunHeading {
    const heading = this.heading(runId);
    // A client may answer an `approval-request` before the run has come to rest.
    if (heading.status === 'running' && Object.keys(decisions).length > 0) {
      leaveDecisions(this.storage, runId, decisions);
      return heading;
    }
    const isQueued = heading.status === 'queued';
    if (!isQueued && !isResumable(heading)) {
      const state = heading.status === 'running' ? 'is under way' : 'has ended';
      throw new Refusal(409, 'not-resumable', `That run ${state}, so there is nothing to resume.`);
    }

    const flow = this.#driverOf(heading);
    if (!isQueued) this.queue.checkRoom();
    takeOver(this.storage, { runId, approvals: decisions }).journal.writer?.release('interrupted');
    return isQueued ? heading : this.#enqueue(runId, flow);
  }

  async cancel(runId: string): Promise<RunHeading> {
    if (!this.queue.stateOf(runId) && this.heading(runId).status === 'running') {
      throw new Refusal(409, 'run-busy', 'Another process drives that run. Stop it there.');
    }
    await this.queue.cancel(runId);
    if (this.heading(runId).status === 'paused') {
      this.storage.takeOver(runId).writer.release('interrupted');
    }
    return this.heading(runId);
  }

  delete(runId: string): void {
    if (this.queue.stateOf(runId)) {
      throw new Refusal(409, 'run-busy', 'That run is under way. Cancel it first.');
    }
    this.storage.delete([runId]);
  }

  async deleteConversation(conversation: string): Promise<void> {
    const runs = this.storage.list({ conversation, limit: Number.MAX_SAFE_INTEGER });
    if (runs.some(({ runId }) => this.queue.stateOf(runId))) {
      const message = 'A turn of that conversation is under way. Cancel it first.';
      throw new Refusal(409, 'run-busy', message);
    }
    await this.storage.memory.clear(conversation);
  }

  list(filter: RunFilter): RunHeading[] {
    return this.storage.list(filter).map((summary) => ({
      ...headingOf(summary, this.queue.stateOf(summary.runId)),
      task: truncate(summary.task, MAX_LISTED_CHARS),
    }));
  }

  heading(runId: string): RunHeading {
    const summary = this.storage.find(runId);
    if (summary) return headingOf(summary, this.queue.stateOf(runId));
    const message = `There is no run ${JSON.stringify(runId)}. GET /v1/runs lists those that there are.`;
    throw new Refusal(404, 'run-not-found', message);
  }

  report(runId: string): RunReport {
    return reportOf(this.heading(runId), this.storage.read(runId));
  }

  /** The calls that a page of paused runs wait on. */
  approvals(page: RunFilter) {
    return this.list({ ...page, isPaused: true }).flatMap(
      ({ runId }) => this.report(runId).approvals?.map((call) => ({ ...call, runId })) ?? [],
    );
  }

  /** Without a nested `run`, the run's own file comes first, and then any nested run's. */
  file(runId: string, name: string, { run, cell }: { run?: string; cell?: number }): Uint8Array {
    const reader = this.storage.read(this.heading(runId).runId);
    const file =
      reader.file(name, { part: run ?? runId, slot: cell }) ??
      (run === undefined ? reader.file(name, { slot: cell }) : undefined);
    if (file) return file.data;
    const message = `That run has no file ${JSON.stringify(name)}. Its result and its cell-end events list those that it has.`;
    throw new Refusal(404, 'file-not-found', message);
  }

  /** Those of the run itself, or of one that is nested in it. */
  changes(runId: string, { run = runId }: { run?: string }): Changes {
    const changes = changesOf(this.storage.read(this.heading(runId).runId), run);
    if (changes) return changes;
    const message =
      'That run has no changes. Its agent needs a `workspace`, and the run must have ended.';
    throw new Refusal(404, 'changes-not-found', message);
  }

  /** The workflow that can go on with a run, or nothing for the agent. Throws if neither can. */
  #driverOf({ runId, agent, workflow }: RunHeading): AnyWorkflow | undefined {
    const flow = this.workflows.get(workflow ?? '');
    const graph = recordedGraph(this.storage.read(runId), runId);
    if (flow && graph) checkSameGraph(graph, graphOf(flow.definition));
    if (flow || (!graph && (agent === undefined || agent === this.#options.agent.name))) {
      return flow;
    }

    const owner = graph ? `workflow "${workflow}"` : `agent "${agent}"`;
    const message = `That is a run of the ${owner}, which is not served here. Try \`codewright resume\`.`;
    throw new Refusal(409, 'not-resumable', message);
  }

  #enqueue(runId: string, flow?: AnyWorkflow): RunHeading {
    const { agent, store } = this.#options;
    const onEvent = () => this.feeds.wake(runId);
    this.queue.add(runId, this.heading(runId).conversation, async (signal) => {
      try {
        do {
          if (flow) await flow.resume(runId, { store, signal, onEvent });
          else for await (const _ of agent.resumeStream(runId, { signal })) onEvent();
        } while (!signal.aborted && this.#wasDecidedMeanwhile(runId));
      } catch (error) {
        if (!signal.aborted) this.#fail(runId, error);
      }
    });
    return this.heading(runId);
  }

  /** Whether a run has paused for a call whose decision came as it did so. */
  #wasDecidedMeanwhile(runId: string): boolean {
    const reader = this.storage.read(runId);
    const last = reader.lastEvent();
    if (last?.type !== 'run-end' || last.result.status !== 'paused') return false;
    const left = reader.leftDecisions();
    return last.result.approvals.some(({ id }) => Object.hasOwn(left, id));
  }

  /** A resume that is refused leaves the run as it was, and its client would never learn why. */
  #fail(runId: string, error: unknown): void {
    try {
      this.#options.onError(error, { runId });
      if (this.storage.find(runId)?.status !== 'interrupted') return;
      this.storage.takeOver(runId).writer.abandon('failed', messageOf(error));
    } catch {
      // The store has failed too, or another process has the run.
    }
  }
}
