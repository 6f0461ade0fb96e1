import { AsyncResource } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { EventEmitter, on, setMaxListeners } from 'node:events';
import { CodewrightError } from '../core/errors.js';
import { identifier, parseOptions } from '../core/options.js';
import { progressPrinter } from '../core/progress.js';
import { abortable } from '../core/timing.js';
import { DOOR_TOOLS } from '../kernel/doors.js';
import { apiKeyOf, type ModelOption, openModel } from '../models/open-model.js';
import type { AgentEvent, RunEvent, RunResult } from '../runs/events.js';
import { awaitTurn } from '../runs/follow.js';
import { Journal, type RunListener } from '../runs/journal.js';
import { createMemory, type Memory } from '../runs/memory.js';
import { encodeContext, takeOver } from '../runs/resume.js';
import { drive, type Run, type RunSettings } from '../runs/run.js';
import type { RunStorage, RunSummary } from '../runs/storage.js';
import { openSqlite, type Store } from '../runs/store.js';
import type { Tool } from '../tools/tool.js';
import { nameTools } from '../tools/toolbox.js';
import { listTools } from '../tools/tools-option.js';
import { performJob } from './agent-run.js';
import { Conversations } from './conversations.js';
import { IdleKernels } from './idle-kernels.js';
import { loop } from './loop.js';
import {
  type AgentOptions,
  type AgentToolOptions,
  agentOptions,
  agentToolOptions,
  checkRun,
  type ResumeOptions,
  type RunOptions,
  resumeOptions,
} from './options.js';
import { storedJob } from './queued-task.js';
import { SandboxSource } from './sandbox-source.js';
import { type AgentParts, toolsOf } from './setup.js';
import { loadSkills, type Skill, withSkills } from './skills.js';
import { agentTool, colleaguesOf, type Delegate, type Job, modelsOf } from './team.js';
import { traceAgent } from './tracing/trace-agent.js';

type Events<Answer> = AsyncGenerator<AgentEvent<Answer>, void, undefined>;
type StreamedWork = (onEvent: (event: RunEvent) => void, left: AbortSignal) => Promise<void>;

// How much an agent with no store keeps of earlier steps' states.
const SCRATCH_REWIND_MB = 256;

/** A model that solves tasks by writing code, which runs confined and can call your tools. */
export class Agent implements Delegate {
  readonly name: string | undefined;
  readonly description: string | undefined;
  /** Where its runs are recorded, if anywhere. */
  readonly store: Store | undefined;
  /** Where its conversations are kept. */
  readonly memory: Memory;
  readonly #parts: AgentParts;
  readonly #running = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  #scratch: Promise<RunStorage> | undefined;
  #skills: Promise<Skill[]> | undefined;
  #closed: Promise<void> | undefined;

  /** Checks the options. Nothing is loaded or started until the first run. */
  constructor(options: AgentOptions = {}) {
    const limits = parseOptions(agentOptions, options, 'new Agent');
    const {
      store,
      providerOptions,
      headers,
      onProgress = progressPrinter(process.stderr),
    } = options;
    this.name = options.name;
    this.description = options.description;
    this.store = store;
    this.memory = options.memory ?? store?.memory ?? createMemory();
    const skills = () => this.#loadSkills();
    this.#parts = {
      options: { ...options },
      limits,
      skills,
      sandbox: new SandboxSource(options.sandbox, onProgress, async (own) =>
        withSkills(own, await skills()),
      ),
      model: openModel(options.model, { onProgress, providerOptions, headers }),
      conversations: new Conversations(this.memory),
      idleKernels: new IdleKernels(limits.sleep),
    };

    if ((options.images || options.calling === 'tool') && this.#parts.model.small) {
      const [what, name] = options.images
        ? ['takes no images', 'images']
        : ['makes no native calls', 'calling'];
      const message = `The embedded model ${what}. Name another model, or leave \`${name}\` out.`;
      throw new CodewrightError('invalid-option', message);
    }
    // A function may name agents that are yet to be made.
    const isLate = typeof options.handoffs === 'function';
    nameTools(isLate ? listTools(options.tools) : toolsOf(this.#parts).tools);
    store?.storage.hideKeys([apiKeyOf(options.model)]);
    setMaxListeners(0, this.#closing.signal);
  }

  /** Runs a task to its end, or to a pause. Runs may overlap: each has its own kernel. */
  run<Answer = unknown>(task: string, options?: RunOptions<Answer>): Promise<RunResult<Answer>> {
    return resultOf(this.stream(task, options));
  }

  /** Runs a task as events, the last of which holds the result. Leaving early aborts the run. */
  stream<Answer = unknown>(task: string, options: RunOptions<Answer> = {}): Events<Answer> {
    return this.#stream(async (onEvent, left) => {
      checkRun(task, options);
      const { runId = randomUUID(), signal, ...given } = options;
      const job = { ...given, tools: listTools(given.tools), runId, task, signals: [signal, left] };
      await traceAgent(this, this.#parts.model, job, onEvent, async (listener) =>
        this.#drive(await this.#begin(job, listener), job),
      );
    });
  }

  /** Goes on with a run in the store that was paused, killed or aborted, or that failed. */
  resume<Answer = unknown>(
    runId: string,
    options?: ResumeOptions<Answer>,
  ): Promise<RunResult<Answer>> {
    return resultOf(this.resumeStream(runId, options));
  }

  /** Like {@link resume}, as the events from here on. One that has ended gives its last again. */
  resumeStream<Answer = unknown>(
    runId: string,
    options: ResumeOptions<Answer> = {},
  ): Events<Answer> {
    return this.#stream(async (onEvent, left) => {
      parseOptions(identifier, runId, 'agent.resume');
      parseOptions(resumeOptions, options, 'agent.resume');
      const signals = [options.signal, left];
      const conversation = (await this.store?.storage.find(runId))?.conversation;
      const about = { runId, signals, conversation };
      await traceAgent(this, this.#parts.model, about, onEvent, (listener) =>
        this.#resume({ runId, signals }, options, listener),
      );
    });
  }

  /** This agent as a tool for another, whose code gives it a task and gets its answer. */
  asTool(options: AgentToolOptions = {}): Tool<{ task: string }> {
    parseOptions(agentToolOptions, options, 'agent.asTool');
    const { name = this.name, description = this.description, output } = options;
    if (!name) {
      throw new CodewrightError('invalid-option', 'asTool: give the agent or the tool a `name`.');
    }
    const runAlone = (task: string, signal: AbortSignal) => this.run(task, { output, signal });
    return agentTool(this, runAlone, { ...options, name, description });
  }

  /** Does a job inside another run, as for a handoff or a workflow's `ask`. */
  performIn(parent: Run, job: Job): Promise<RunResult> {
    const settings = this.#settingsFor(job, parent);
    return this.#track(parent.nest(settings, (run) => this.#perform(run, job)));
  }

  /** Its model, and those that it can hand off to or call. */
  team(): { model: ModelOption | undefined; colleagues: Delegate[] } {
    const { options } = this.#parts;
    return { model: options.model, colleagues: colleaguesOf(options) };
  }

  /** Aborts runs under way, and frees the model, the kernels and its own sandbox. */
  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  #stream<Answer>(work: StreamedWork): Events<Answer> {
    // A stream starts when it is first read, which may be in another's async context.
    const workHere = AsyncResource.bind(work);
    return streamOf((onEvent, left) => this.#track(workHere(onEvent, left)));
  }

  async #begin(job: Job, listener: RunListener): Promise<Journal> {
    const { runId, task, conversation, from, context } = job;
    const isScratch = !this.store && (conversation !== undefined || from !== undefined);
    const storage = isScratch ? await this.#openScratch() : this.store?.storage;
    if (!storage) return new Journal(listener);

    if (isScratch && from && !(await storage.find(from.runId))) {
      const message = `from: there is no run ${JSON.stringify(from.runId)}. With no \`store\`, an agent keeps only the turns of its own conversations.`;
      throw new CodewrightError('run-not-found', message);
    }
    // With no store, nothing says that an id may be used only once.
    if (isScratch && (await storage.find(runId))) await storage.delete([runId]);
    const kept = isScratch || context === undefined ? undefined : encodeContext(context);
    const writer = await storage.begin(runId, { task, agent: this.name, conversation });
    if (kept !== undefined) writer.addRecord(runId, 'context', kept);
    return new Journal(listener, { storage, writer, isScratch });
  }

  async #resume(
    { runId, signals }: Pick<Job, 'runId' | 'signals'>,
    { approvals = {}, output, tools }: ResumeOptions,
    listener: RunListener,
  ): Promise<void> {
    if (!this.store) {
      const message = 'agent.resume: this agent has no `store`. Give it the one that the run had.';
      throw new CodewrightError('store-required', message);
    }
    const { storage } = this.store;
    storage.hideKeys(modelsOf(this).map(apiKeyOf));
    let given: Partial<Job> = {};
    const { journal, before } = await takeOver(storage, {
      runId,
      approvals,
      listener,
      check: async (summary, journal) => {
        this.#checkIsOwn(summary, journal, listTools(tools));
        given = { ...(await storedJob(journal, runId)), tools: listTools(tools) };
      },
    });

    const { last } = journal.state;
    if (!journal.state.of(runId)?.result || !last) {
      const { task, conversation } = before;
      const job = { ...given, runId, task, conversation, signals, output: output ?? given.output };
      return this.#drive(journal, job);
    }
    await journal.writer?.release(before.status);
    const result = await journal.resultOf(runId);
    if (result)
      listener.onEvent({ type: 'run-end', result, runId, seq: last.seq, time: last.time });
  }

  #checkIsOwn(
    { runId, agent, workflow }: RunSummary,
    { state }: Journal,
    tools: Job['tools'],
  ): void {
    const refuse = (problem: string) =>
      new CodewrightError('run-mismatch', `agent.resume: ${problem}.`);
    if (workflow !== undefined) {
      throw refuse(`that run is the workflow "${workflow}"'s. Resume it with that`);
    }
    const own = state.of(runId);
    if (own?.result) return;
    if (agent !== undefined && agent !== this.name) {
      throw refuse(`that run is the agent ${JSON.stringify(agent)}'s. Resume it with that one`);
    }

    const names = toolsOf(this.#parts, tools).tools.map(({ name }) => name);
    // These are its sandbox's, which may not be open yet.
    names.push(...Object.values(DOOR_TOOLS));
    const calls = own?.steps.get(own.replies)?.cells.flatMap(({ calls }) => [...calls.values()]);
    const missing = calls?.find(({ tool }) => !names.includes(tool))?.tool;
    if (missing === undefined) return;
    throw refuse(
      `the run called the tool "${missing}", which this agent lacks. Give it the same tools`,
    );
  }

  async #drive(journal: Journal, job: Job): Promise<void> {
    await drive(journal, this.#settingsFor(job), (run) => this.#perform(run, job));
  }

  #settingsFor(job: Job, parent?: Run): RunSettings {
    const { options, limits } = this.#parts;
    const left = parent?.handoffsLeft;
    return {
      runId: job.runId,
      signals: [this.#closing.signal, ...job.signals],
      onApproval: options.onApproval ?? job.onApproval,
      context: job.context,
      maxTokens: limits.budget.tokens,
      // The default is for the first agent alone.
      handoffsLeft:
        left === undefined
          ? limits.maxHandoffs
          : Math.min(job.handedOver ? left - 1 : left, options.maxHandoffs ?? left),
    };
  }

  async #perform(run: Run, job: Job): Promise<RunResult> {
    const parts = this.#parts;
    const { writer, storage } = run.journal;
    writer?.hideKeys([apiKeyOf(parts.options.model)]);
    if (storage && job.conversation !== undefined) {
      await awaitTurn(storage, run.id, job.conversation, run.signal);
    }
    run.signal.throwIfAborted();
    const sandbox = await abortable(parts.sandbox.get(), run.signal);
    return performJob({ parts, run, job, sandbox }, loop);
  }

  /** They are read once. After a failure they are read again, as the user may have mended it. */
  #loadSkills(): Promise<Skill[]> {
    this.#skills ??= loadSkills(this.#parts.options.skills).catch((error: unknown) => {
      this.#skills = undefined;
      throw error;
    });
    return this.#skills;
  }

  /** Where an agent with no store keeps its conversations' states, until it is closed. */
  #openScratch(): Promise<RunStorage> {
    this.#closing.signal.throwIfAborted();
    this.#scratch ??= openSqlite(undefined, SCRATCH_REWIND_MB).catch(() =>
      // The temporary folder may be read-only.
      openSqlite(':memory:', SCRATCH_REWIND_MB),
    );
    return this.#scratch;
  }

  /** `close` waits for this work. */
  #track<Result>(work: Promise<Result>): Promise<Result> {
    this.#running.add(work);
    return work.finally(() => this.#running.delete(work));
  }

  async #close(): Promise<void> {
    const { idleKernels, sandbox, model } = this.#parts;
    this.#closing.abort(new CodewrightError('closed', 'This agent is closed. Make another.'));
    await Promise.allSettled(this.#running);
    await idleKernels.close();
    await (await this.#scratch?.catch(() => undefined))?.close();
    await Promise.all([sandbox.close(), model.close()]);
  }
}

/**
 * The events of an agent's run, which has no workflow in it, and whose answer has passed the schema
 * of `Answer`. Leaving the stream early aborts the work.
 */
async function* streamOf<Answer>(work: StreamedWork): Events<Answer> {
  const left = new AbortController();
  const source = new EventEmitter();
  const events = on(source, 'event', { close: ['over'] });
  const working = work((event) => source.emit('event', event), left.signal);
  const over = working.catch(() => {}).then(() => source.emit('over'));

  try {
    for await (const [event] of events) yield event;
    await working;
  } finally {
    left.abort();
    await over;
  }
}

async function resultOf<Answer>(events: Events<Answer>): Promise<RunResult<Answer>> {
  for await (const event of events) {
    if (event.type === 'run-end' && event.parentId === undefined) return event.result;
  }
  throw new Error('a run that does not throw always ends with run-end');
}
