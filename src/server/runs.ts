import { truncate } from '../core/text.js';
import type { Decision } from '../kernel/call-handler.js';
import type { Changes } from '../kernel/workspace/changes.js';
import { cancelRun } from '../runs/follow.js';
import { changesOf } from '../runs/journal.js';
import type { Memory, Turn } from '../runs/memory.js';
import { isUnderWay, type RunFilter, type RunReader, type RunSummary } from '../runs/storage.js';
import type { Caller } from './callers.js';
import type { Repeatable } from './idempotency.js';
import { Refusal } from './refusal.js';
import { headingOf, type RunHeading, type RunReport, reportOf } from './reports.js';
import type { RunDriver, Task } from './run-driver.js';

const MAX_LISTED_CHARS = 500;

/** Gives those of whoever sent a request. */
export type RunsOf = (request: { raw: Request }) => Runs;

/** The runs and conversations that one caller has. Routes reach the store in no other way. */
export class Runs {
  readonly caller: Caller;
  readonly #driver: RunDriver;
  readonly #memory: Memory;

  constructor(driver: RunDriver, memory: Memory, caller: Caller) {
    this.#driver = driver;
    this.#memory = memory;
    this.caller = caller;
  }

  async start(task: Task, request: Repeatable | undefined): Promise<RunHeading> {
    const { caller } = this;
    if (task.from) await this.#summary(task.from.runId);
    const conversation = caller.stored(task.conversation);
    return this.heading(await this.#driver.start(caller, { ...task, conversation }, request));
  }

  async startWorkflow(name: string, input: unknown, request: Repeatable | undefined) {
    return this.heading(await this.#driver.startWorkflow(this.caller, name, input, request));
  }

  async resume(
    runId: string,
    decisions: Record<string, Decision>,
    request: Repeatable | undefined,
  ) {
    await this.#summary(runId);
    await this.#driver.resume(runId, decisions, request);
    return this.heading(runId);
  }

  async cancel(runId: string): Promise<RunHeading> {
    await this.#summary(runId);
    await cancelRun(this.#driver.storage, runId);
    return this.heading(runId);
  }

  async delete(runId: string): Promise<void> {
    if (isUnderWay(await this.#summary(runId))) {
      throw new Refusal(409, 'run-busy', 'That run is under way. Cancel it first.');
    }
    await this.#driver.storage.delete([runId]);
  }

  turns(conversation: string): Promise<Turn[]> {
    return this.#memory.load(this.caller.stored(conversation));
  }

  async deleteConversation(name: string): Promise<void> {
    const { storage } = this.#driver;
    const conversation = this.caller.stored(name);
    if ((await storage.line(conversation)).length > 0) {
      const message = 'A turn of that conversation is under way. Cancel it first.';
      throw new Refusal(409, 'run-busy', message);
    }
    await storage.memory.clear(conversation);
    if (this.#memory !== storage.memory) await this.#memory.clear(conversation);
  }

  async list(filter: Omit<RunFilter, 'user'>): Promise<RunHeading[]> {
    const { caller } = this;
    if (filter.before !== undefined) await this.#summary(filter.before);
    const conversation = caller.stored(filter.conversation);
    const found = await this.#driver.storage.list({ ...filter, conversation, user: caller.user });
    return found.map((summary) => ({
      ...headingOf(summary, caller),
      task: truncate(summary.task, MAX_LISTED_CHARS),
    }));
  }

  async heading(runId: string): Promise<RunHeading> {
    return headingOf(await this.#summary(runId), this.caller);
  }

  async reader(runId: string): Promise<RunReader> {
    await this.#summary(runId);
    return this.#driver.storage.read(runId);
  }

  async report(runId: string): Promise<RunReport> {
    return reportOf(await this.heading(runId), await this.#driver.storage.read(runId));
  }

  /** The calls that a page of paused runs wait on. */
  async approvals(page: Omit<RunFilter, 'user'>) {
    const paused = await this.list({ ...page, isPaused: true });
    const reports = await Promise.all(
      paused.map(async (heading) =>
        reportOf(heading, await this.#driver.storage.read(heading.runId)),
      ),
    );
    return reports.flatMap(({ runId, approvals = [] }) =>
      approvals.map((call) => ({ ...call, runId })),
    );
  }

  /** Without a nested `run`, the run's own file comes first, and then any nested run's. */
  async file(runId: string, name: string, { run, cell }: { run?: string; cell?: number }) {
    const reader = await this.reader(runId);
    const file =
      (await reader.file(name, { part: run ?? runId, slot: cell })) ??
      (run === undefined ? await reader.file(name, { slot: cell }) : undefined);
    if (file) return file.data;
    const message = `That run has no file ${JSON.stringify(name)}. Its result and its cell-end events list those that it has.`;
    throw new Refusal(404, 'file-not-found', message);
  }

  /** Those of the run itself, or of one that is nested in it. */
  async changes(runId: string, { run = runId }: { run?: string }): Promise<Changes> {
    const changes = await changesOf(await this.reader(runId), run);
    if (changes) return changes;
    const message =
      'That run has no changes. Its agent needs a `workspace`, and the run must have ended.';
    throw new Refusal(404, 'changes-not-found', message);
  }

  /** Another user's run is refused in the same words as one that is not there. */
  async #summary(runId: string): Promise<RunSummary> {
    const summary = await this.#driver.find(runId);
    if (summary && this.caller.owns(summary)) return summary;
    const message = `There is no run ${JSON.stringify(runId)}. GET /v1/runs lists those that there are.`;
    throw new Refusal(404, 'run-not-found', message);
  }
}
