import { setMaxListeners } from 'node:events';
import { CodewrightError } from '../core/errors.js';
import { progressPrinter } from '../core/progress-printer.js';
import { abortable, whenAborted } from '../core/timing.js';
import { isRecord } from '../core/values.js';
import type { Model } from '../models/model.js';
import { openModel } from '../models/open-model.js';
import { settingsOf } from '../sandbox/options.js';
import { createSandbox, isSandbox, type Sandbox } from '../sandbox/sandbox.js';
import { createMemory } from '../store/memory.js';
import { archiveOf } from '../store/store.js';
import type { Tool } from '../tools/tool.js';
import { nameTools } from '../tools/toolbox.js';
import { Conversations, type Earlier } from './conversations.js';
import type { Past } from './durable/past.js';
import type { RunResult } from './events.js';
import { type AgentOptions, limitsOf, type RunLimits, type RunOptions } from './options.js';
import { performRun } from './perform-run.js';
import type { Caller } from './team/caller.js';
import { handoffTool } from './team/handoff.js';

/** A task for an agent. */
export interface Job extends Pick<RunOptions, 'files' | 'output' | 'conversation'> {
  runId: string;
  task: string;
  handedOver?: Earlier;
}

/** The key of an agent's core. Registered, so that one from another copy of this package has it. */
export const CORE = Symbol.for('codewright.core');

/** An agent as other agents and its own runs see it: its model, sandbox and conversations. */
export class AgentCore {
  readonly options: AgentOptions;
  readonly limits: RunLimits;
  readonly model: Model;
  readonly #conversations: Conversations;
  readonly #running = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  #ownSandbox: Promise<Sandbox> | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: AgentOptions) {
    const { sandbox, store, handoffs, onProgress = progressPrinter(process.stderr) } = options;
    this.limits = limitsOf(options);
    this.options = { ...options, onProgress };
    nameTools(typeof handoffs === 'function' ? (options.tools ?? []) : this.equipment().tools);
    if (typeof sandbox !== 'function' && !isSandbox(sandbox)) settingsOf(sandbox ?? {});

    this.model = openModel(options.model, { onProgress });
    if (options.images && this.model.small) {
      const message =
        'The embedded model takes no images. Name another model, or leave `images` out.';
      throw new CodewrightError('invalid-option', message);
    }
    const memory = options.memory ?? store?.memory ?? createMemory();
    this.#conversations = new Conversations(memory, this.limits.maxHistoryTokens);
    if (store) archiveOf(store).secrets.learn(this.apiKey);
    setMaxListeners(0, this.#closing.signal);
  }

  get apiKey(): string | undefined {
    const { model } = this.options;
    return isRecord(model) && typeof model.apiKey === 'string' ? model.apiKey : undefined;
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** The agents that it can hand off to, and its tools with a function for each of those. */
  equipment(): { tools: Tool[]; handoffs: AgentCore[] } {
    const { tools = [], handoffs: given = [] } = this.options;
    const handoffs = (typeof given === 'function' ? given() : given).map((agent) => {
      const core: AgentCore | undefined = Reflect.get(Object(agent), CORE);
      if (core?.options.name) return core;
      throw new CodewrightError('invalid-option', 'handoffs: each must be an Agent with a `name`.');
    });
    return { tools: [...tools, ...handoffs.map(handoffTool)], handoffs };
  }

  /** Without a tool that it had called, a run could only lose its variables. */
  checkHasTools(past: Past, runId: string): void {
    const names = new Set(this.equipment().tools.map(({ name }) => name));
    const called = [...past.calls.values()].filter(({ origin }) => origin.runId === runId);
    const missing = called.find(({ tool }) => !names.has(tool));
    if (!missing) return;
    const message = `agent.resume: the run called the tool "${missing.tool}", which this agent lacks. Give it the same tools.`;
    throw new CodewrightError('invalid-option', message);
  }

  /** Runs a job, or goes on with it if the journal has its beginning. The caller emits its end. */
  async perform(job: Job, above: Caller, given: AbortSignal): Promise<RunResult> {
    const stop = new AbortController();
    const watchers = [this.#closing.signal, given].map((each) =>
      whenAborted(each, () => stop.abort(each.reason)),
    );
    const { signal } = stop;
    const archive = above.journal.storage?.archive;
    archive?.secrets.learn(this.apiKey);

    const isResumed = above.journal.past.of(job.runId) !== undefined;
    const turn = { conversation: job.conversation, isResumed, archive, signal };
    const running = this.#conversations.take(turn, async (setup) => {
      signal.throwIfAborted();
      const sandbox = await abortable(this.#sandbox(), signal);
      return performRun({ ...setup, core: this, job, above, sandbox, signal });
    });
    return this.track(running).finally(() => {
      for (const watcher of watchers) watcher.cancel();
    });
  }

  /** Performs a run inside another, unless the journal has its result. */
  async performNested(job: Job, caller: Caller, signal: AbortSignal): Promise<RunResult> {
    const { journal, nested, runId: parentId } = caller;
    const known = journal.resultOf(job.runId);
    if (known) return known;

    const running = this.perform(job, caller, signal).then((result) => {
      journal.end({ runId: job.runId, parentId }, result);
      return result;
    });
    nested.add(running);
    return running.finally(() => nested.delete(running));
  }

  /** `close` waits for this work. */
  track<Result>(work: Promise<Result>): Promise<Result> {
    this.#running.add(work);
    return work.finally(() => this.#running.delete(work));
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    this.#closing.abort(new CodewrightError('closed', 'This agent is closed. Make another.'));
    await Promise.allSettled(this.#running);
    await this.#conversations.close();
    const sandbox = await this.#ownSandbox?.catch(() => undefined);
    await Promise.all([sandbox?.close(), this.model.close()]);
  }

  async #sandbox(): Promise<Sandbox> {
    const { sandbox, onProgress } = this.options;
    if (typeof sandbox === 'function') return sandbox();
    if (isSandbox(sandbox)) return sandbox;
    this.#ownSandbox ??= createSandbox({
      onProgress,
      signal: this.#closing.signal,
      ...sandbox,
    }).catch((error: unknown) => {
      this.#ownSandbox = undefined;
      throw error;
    });
    return this.#ownSandbox;
  }
}
