import { truncate } from '../core/text.js';
import { decodeValue } from '../core/values.js';
import type { Decision } from '../kernel/call-handler.js';
import type { Changes } from '../kernel/workspace/changes.js';
import { cancelRun } from '../runs/follow.js';
import { changesOf } from '../runs/journal.js';
import type { Memory, Turn } from '../runs/memory.js';
import {
  isUnderWay,
  type RunFilter,
  type RunReader,
  type RunSummary,
  type ThreadFilter,
} from '../runs/storage.js';
import { recordedResult } from '../workflow/local-engine.js';
import type { Caller } from './callers.js';
import type { Repeatable } from './idempotency.js';
import { Refusal } from './refusal.js';
import { headingOf, type RunHeading, type RunReport, reportOf } from './reports.js';
import type { RunDriver, Task } from './run-driver.js';
import {
  nameOf,
  type ThreadContents,
  type ThreadHeading,
  type ThreadReader,
  type ThreadReport,
} from './threads.js';

const MAX_LISTED_CHARS = 500;

/** Gives those of whoever sent a request. */
export type RunsOf = (request: { raw: Request }) => Runs;

/** The runs and conversations that one caller has. Routes reach the store in no other way. */
export class Runs {
  readonly caller: Caller;
  readonly #driver: RunDriver;
  readonly #memory: Memory;
  readonly #threads: ThreadReader;

  constructor(driver: RunDriver, memory: Memory, threads: ThreadReader, caller: Caller) {
    this.#driver = driver;
    this.#memory = memory;
    this.#threads = threads;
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
    return found.map((summary) => this.#listed(summary));
  }

  async threads(filter: Omit<ThreadFilter, 'user'>): Promise<ThreadHeading[]> {
    const found = await this.#driver.storage.threads({ ...filter, user: this.caller.user });
    return found.map(({ first, last }) => ({ ...nameOf(first), last: this.#listed(last) }));
  }

  async thread(runId: string): Promise<ThreadReport> {
    const run = await this.#summary(runId);
    const { runs, turns } = await this.#threads.around(run, this.caller);
    return {
      ...nameOf(runs.at(-1) ?? run),
      conversation: this.#headingOf(run).conversation,
      turns: turns.map((turn) => this.#headingOf(turn)),
    };
  }

  async contents(runId: string): Promise<ThreadContents> {
    const thread = await this.#threads.around(await this.#summary(runId), this.caller);
    return this.#threads.contentsOf(thread);
  }

  async rename(runId: string, title: string): Promise<void> {
    await this.#summary(runId);
    await this.#driver.storage.setTitle(runId, title);
  }

  async heading(runId: string): Promise<RunHeading> {
    return this.#headingOf(await this.#summary(runId));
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

  /** The names of the files that it was given. */
  async attachments(runId: string): Promise<string[]> {
    const names = (await this.reader(runId)).fileNames(runId);
    return [...new Set(names.filter(({ slot }) => slot === 'input').map(({ name }) => name))];
  }

  async phaseResult(runId: string, phase: string): Promise<unknown> {
    const result = recordedResult(await this.reader(runId), runId, phase);
    if (result !== undefined) return decodeValue(result);
    const message = `That run has no phase ${JSON.stringify(phase)} that has completed.`;
    throw new Refusal(404, 'phase-not-found', message);
  }

  /** Without a nested `run`, the run's own file comes first, and then any nested run's. */
  async file(runId: string, name: string, { run, cell }: { run?: string; cell?: number }) {
    const reader = await this.reader(runId);
    const slot = cell === 0 ? 'input' : cell;
    const file =
      (await reader.file(name, { part: run ?? runId, slot })) ??
      (run === undefined ? await reader.file(name, { slot }) : undefined);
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

  #headingOf(summary: RunSummary): RunHeading {
    const waiting = this.#driver.waiting.get(summary.runId);
    return { ...headingOf(summary, this.caller), ...(waiting && { waiting }) };
  }

  #listed(summary: RunSummary): RunHeading {
    return { ...this.#headingOf(summary), task: truncate(summary.task, MAX_LISTED_CHARS) };
  }

  /** Another user's run is refused in the same words as one that is not there. */
  async #summary(runId: string): Promise<RunSummary> {
    const summary = await this.#driver.find(runId);
    if (summary && this.caller.owns(summary)) return summary;
    const message = `There is no run ${JSON.stringify(runId)}. GET /v1/runs lists those that there are.`;
    throw new Refusal(404, 'run-not-found', message);
  }
}
