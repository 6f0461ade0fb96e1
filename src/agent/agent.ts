import { randomUUID } from 'node:crypto';
import { CodewrightError } from '../core/errors.js';
import { progressPrinter } from '../core/progress-printer.js';
import { abortable, whenAborted } from '../core/timing.js';
import type { Model } from '../models/model.js';
import { openModel } from '../models/open-model.js';
import { settingsOf } from '../sandbox/options.js';
import { createSandbox, isSandbox, type Sandbox } from '../sandbox/sandbox.js';
import { nameTools } from '../tools/toolbox.js';
import { streamOf } from './event-stream.js';
import type { AgentEvent, EventBody, RunResult } from './events.js';
import {
  type AgentOptions,
  checkRun,
  limitsOf,
  type RunLimits,
  type RunOptions,
} from './options.js';
import { performRun } from './perform-run.js';
import { Workspace } from './workspace.js';

/** A model that solves tasks by writing code, which runs confined and can call your tools. */
export class Agent {
  readonly name: string | undefined;
  readonly description: string | undefined;
  readonly #options: AgentOptions;
  readonly #limits: RunLimits;
  readonly #model: Model;
  readonly #conversations = new Map<string, { workspace: Workspace; idle: Promise<unknown> }>();
  readonly #runs = new Map<AbortController, Promise<unknown>>();
  readonly #closing = new AbortController();
  #ownSandbox: Promise<Sandbox> | undefined;
  #closed: Promise<void> | undefined;

  /** Checks the options. Nothing is loaded or started until the first run. */
  constructor(options: AgentOptions = {}) {
    this.#limits = limitsOf(options);
    nameTools(options.tools ?? []);
    if (!isSandbox(options.sandbox)) settingsOf(options.sandbox ?? {});

    const { onProgress = progressPrinter(process.stderr) } = options;
    this.#model = openModel(options.model, { onProgress });
    if (options.images && this.#model.small) {
      throw new CodewrightError(
        'invalid-option',
        'The embedded model takes no images. Name another model, or leave `images` out.',
      );
    }
    this.#options = { ...options, onProgress };
    this.name = options.name;
    this.description = options.description;
  }

  /** Runs a task to its end. Runs may overlap: each has its own kernel. */
  async run<Answer = unknown>(
    task: string,
    options?: RunOptions<Answer>,
  ): Promise<RunResult<Answer>> {
    for await (const event of this.stream(task, options)) {
      if (event.type === 'run-end') return event.result;
    }
    throw new Error('a run that does not throw always ends with run-end');
  }

  /** Runs a task as events, the last of which holds the result. Leaving early aborts the run. */
  stream<Answer = unknown>(
    task: string,
    options: RunOptions<Answer> = {},
  ): AsyncGenerator<AgentEvent<Answer>, void, undefined> {
    return streamOf(async (push, left) => {
      if (this.#closed) throw closedError();
      checkRun(task, options);

      const { runId = randomUUID() } = options;
      let seq = 0;
      const emit = (event: EventBody<Answer>) => push({ ...event, runId, seq: ++seq });
      const stop = new AbortController();
      const watchers = [options.signal, left].map((signal) =>
        whenAborted(signal, () => stop.abort(signal?.reason)),
      );

      const running = this.#inWorkspace(options.conversation, stop.signal, async (workspace) => {
        const parts = { agent: this.#options, limits: this.#limits, model: this.#model, workspace };
        const sandbox = await abortable(this.#sandbox(), stop.signal);
        await performRun({ ...options, ...parts, task, runId, sandbox, signal: stop.signal, emit });
      });
      this.#runs.set(stop, running);
      await running.finally(() => {
        this.#runs.delete(stop);
        for (const watcher of watchers) watcher.cancel();
      });
    });
  }

  /** Aborts runs under way, and frees the model, the kernels and its own sandbox. */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    this.#closing.abort(closedError());
    for (const stop of this.#runs.keys()) stop.abort(closedError());
    await Promise.allSettled(this.#runs.values());
    await Promise.all([...this.#conversations.values()].map(({ workspace }) => workspace.close()));
    this.#conversations.clear();

    const sandbox = await this.#ownSandbox?.catch(() => undefined);
    await Promise.all([sandbox?.close(), this.#model.close()]);
  }

  async #sandbox(): Promise<Sandbox> {
    const { sandbox, onProgress } = this.#options;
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

  /** A conversation's runs take turns in one workspace. Any other run has one to itself. */
  async #inWorkspace(
    id: string | undefined,
    signal: AbortSignal,
    work: (workspace: Workspace) => Promise<void>,
  ): Promise<void> {
    if (id === undefined) {
      const workspace = new Workspace();
      return work(workspace).finally(() => workspace.close());
    }

    const { workspace, idle } = this.#conversations.get(id) ?? {
      workspace: new Workspace(),
      idle: Promise.resolve(),
    };
    const turn = abortable(idle, signal).then(() => work(workspace));
    this.#conversations.set(id, { workspace, idle: Promise.allSettled([idle, turn]) });
    return turn;
  }
}

function closedError(): CodewrightError {
  return new CodewrightError('closed', 'This agent is closed. Make another.');
}
