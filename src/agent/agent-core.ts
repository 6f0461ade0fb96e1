import { setMaxListeners } from 'node:events';
import { CodewrightError } from '../core/errors.js';
import { progressPrinter } from '../core/progress.js';
import { abortable, LinkedStop } from '../core/timing.js';
import type { Model } from '../models/model.js';
import { apiKeyOf, openModel } from '../models/open-model.js';
import type { Archive } from '../runs/archive.js';
import type { Caller } from '../runs/caller.js';
import type { RunResult } from '../runs/events.js';
import { createMemory } from '../runs/memory.js';
import type { RunState } from '../runs/run-state.js';
import { archiveOf, openArchive } from '../runs/store.js';
import { toIdentifier } from '../tools/python-syntax.js';
import { type AnyTool, isPythonTool } from '../tools/python-tool.js';
import type { Tool } from '../tools/tool.js';
import { nameTools } from '../tools/toolbox.js';
import { Conversations } from './conversations.js';
import { chooseDialect } from './dialects/choose-dialect.js';
import { IdleKernels } from './idle-kernels.js';
import { type Borrower, type Library, libraryIn } from './library.js';
import { lookUpFor } from './look-up-tools.js';
import { type AgentOptions, limitsOf, type RunLimits } from './options.js';
import { performRun } from './perform-run.js';
import { SandboxSource } from './sandbox-source.js';
import { handoffTool } from './team/handoff.js';
import { isHandoffTarget, type Job, type Specialist, specialistIn } from './team/specialist.js';

// How much an agent with no store keeps of earlier steps' states.
const SCRATCH_REWIND_MB = 256;

/** An agent as other agents and its own runs see it: its model, sandbox and conversations. */
export class AgentCore implements Specialist {
  /** Empty if it has none. */
  readonly name: string;
  readonly description: string | undefined;
  readonly apiKey: string | undefined;
  readonly library: Library | undefined;
  readonly options: AgentOptions;
  readonly limits: RunLimits;
  readonly model: Model;
  readonly conversations: Conversations;
  readonly idleKernels: IdleKernels;
  readonly #running = new Set<Promise<unknown>>();
  readonly #closing = new AbortController();
  readonly #sandbox: SandboxSource;
  #scratch: Promise<Archive> | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: AgentOptions) {
    const { sandbox, store, handoffs, onProgress = progressPrinter(process.stderr) } = options;
    this.limits = limitsOf(options);
    this.options = { ...options, onProgress };
    this.name = options.name ?? '';
    this.description = options.description;
    this.apiKey = apiKeyOf(options.model);
    this.library = options.registry && libraryIn(options.registry);
    this.#sandbox = new SandboxSource(sandbox, onProgress);

    this.model = openModel(options.model, { onProgress });
    if (options.images && this.model.small) {
      const message =
        'The embedded model takes no images. Name another model, or leave `images` out.';
      throw new CodewrightError('invalid-option', message);
    }
    nameTools(typeof handoffs === 'function' ? (options.tools ?? []) : this.equipment().tools);
    const memory = options.memory ?? store?.memory ?? createMemory();
    this.conversations = new Conversations(memory);
    this.idleKernels = new IdleKernels(this.limits.sleep);
    if (store) archiveOf(store).secrets.learn(this.apiKey);
    setMaxListeners(0, this.#closing.signal);
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** The agents that it can hand off to, and its tools with a function for each of those. */
  equipment(): { tools: AnyTool[]; handoffs: Specialist[] } {
    const { tools = [], handoffs: given = [] } = this.options;
    const targets = typeof given === 'function' ? given() : given;
    const handoffs = targets.map((target) => {
      if (isHandoffTarget(target) && specialistIn(target).name) return specialistIn(target);
      throw new CodewrightError('invalid-option', 'handoffs: each must be an Agent with a `name`.');
    });
    const colleagues = targets.flatMap((target) => libraryIn(target) ?? []);
    const finders = this.library?.toolsFor(this.borrower, colleagues) ?? [];
    const lookUp = lookUpFor(tools, {
      dialect: async () => chooseDialect(this.options.language, (await this.#sandbox.get()).policy),
      maxObservationChars: this.limits.maxObservationChars,
    });
    return { tools: [...tools, ...lookUp, ...finders, ...handoffs.map(handoffTool)], handoffs };
  }

  /** Where an agent with no store keeps its conversations' states, until it is closed. */
  async scratch(): Promise<Archive> {
    this.#closing.signal.throwIfAborted();
    this.#scratch ??= openArchive(undefined, SCRATCH_REWIND_MB).catch(() =>
      // The temporary folder may be read-only.
      openArchive(':memory:', SCRATCH_REWIND_MB),
    );
    return this.#scratch;
  }

  /** A run needs the tools that its last step called. */
  checkHasTools(state: RunState, runId: string): void {
    const names = new Set(this.equipment().tools.map(({ name }) => name));
    const step = state.of(runId)?.steps;
    const missing = [...state.calls.values()].find(
      ({ origin, cell, tool }) => origin.runId === runId && cell.step === step && !names.has(tool),
    );
    if (!missing) return;
    const message = `agent.resume: the run called the tool "${missing.tool}", which this agent lacks. Give it the same tools.`;
    throw new CodewrightError('invalid-option', message);
  }

  /** Runs a job, or goes on with it if the journal has its beginning. The caller emits its end. */
  async perform(job: Job, above: Caller, given: AbortSignal): Promise<RunResult> {
    const stop = new LinkedStop(this.#closing.signal, given);
    const { signal } = stop;
    above.journal.storage?.archive.secrets.learn(this.apiKey);

    const running = this.conversations.inTurn(job.conversation, signal, async () => {
      signal.throwIfAborted();
      const sandbox = await abortable(this.#sandbox.get(), signal);
      return performRun({ core: this, job, above, sandbox, signal });
    });
    return this.track(running).finally(() => stop.unlink());
  }

  performNested(job: Job, caller: Caller, signal: AbortSignal): Promise<RunResult> {
    return caller.journal.nest(job.runId, caller, () => this.perform(job, caller, signal));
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
    await this.idleKernels.close();
    (await this.#scratch?.catch(() => undefined))?.close();
    await Promise.all([this.#sandbox.close(), this.model.close()]);
  }

  /** How a library sees it. */
  get borrower(): Borrower {
    const { tools = [], createTools = !this.model.small } = this.options;
    return {
      model: () => this.model,
      sandbox: () => this.#sandbox.get(),
      hostTools: tools.filter((each): each is Tool => !isPythonTool(each)),
      takenNames: tools.map(({ name }) => toIdentifier(name)),
      createsTools: createTools,
    };
  }
}
