/**
 * The one run engine. An agent, a toolsmith and a workflow each do their work through a `Run`, which
 * journals it, so that nothing is done twice when the run is resumed.
 */
import type * as z from 'zod';
import { CodewrightError, messageOf } from '../core/errors.js';
import { LinkedStop } from '../core/timing.js';
import type { ApprovalHandler, ToolCall } from '../kernel/call-handler.js';
import {
  addUsage,
  estimatePromptTokens,
  estimateTokens,
  type FullReply,
  type Model,
  type ModelRequest,
  noUsage,
  type Usage,
} from '../models/model.js';
import type { ToolContext } from '../tools/tool.js';
import type { AnyEventBody, Origin, RunResult, WorkflowResult } from './events.js';
import { type Journal, recordsIn } from './journal.js';
import { echoSchema } from './memory.js';
import type { PartState } from './run-state.js';
import type { RunWriter } from './storage.js';
import { checkAllowance, onBehalfOf } from './users.js';

/** How a run is to go. A nested one takes what is left out from the run above it. */
export interface RunSettings {
  runId: string;
  /** Any of these stops it. It then journals no more, as if killed, and so can be resumed. */
  signals: (AbortSignal | undefined)[];
  onApproval?: ApprovalHandler | undefined;
  /** Given to tools and approval checks. */
  context?: unknown;
  /** For it and the runs nested in it together. Their own limits hold too. */
  maxTokens?: number | undefined;
  handoffsLeft?: number | undefined;
}

/** What a `resumable` tool is told: the run that calls it too, unless a bare kernel does. */
export type RunToolContext = ToolContext & { run?: Run };

/** Thrown where a call cannot go on until a person has decided. */
export class Paused extends Error {
  readonly approvals: ToolCall[];

  constructor(approvals: ToolCall[]) {
    super('the run is waiting for approval');
    this.approvals = approvals;
  }
}

const MAX_DEPTH = 32;

/** Performs an outermost run, and lets go of it in the store however that ends. */
export async function drive<Result extends RunResult | WorkflowResult>(
  journal: Journal,
  settings: RunSettings,
  work: (run: Run) => Promise<Result>,
): Promise<Result> {
  const run = new Run(journal, {
    ...settings,
    signals: [...settings.signals, journal.writer?.signal],
  });
  try {
    return await onBehalfOf(run, () => run.perform(work));
  } catch (error) {
    if (run.isInterrupted) await journal.writer?.abandon('interrupted');
    else await journal.writer?.abandon('failed', messageOf(error));
    throw error;
  }
}

/** One run in a journal, while this process works on it. */
export class Run {
  readonly id: string;
  readonly journal: Journal;
  readonly parent: Run | undefined;
  readonly onApproval: ApprovalHandler | undefined;
  readonly context: unknown;
  readonly handoffsLeft: number | undefined;
  /** With that of the runs nested in it. */
  readonly usage: Usage;
  readonly #settings: RunSettings;
  readonly #origin: Origin;
  /** Itself, and each run above it. */
  readonly #lineage: Run[];
  readonly #stop: LinkedStop;
  readonly #nested = new Set<Promise<unknown>>();
  #heldBack: (() => void)[] | undefined;
  #written: Promise<void> = Promise.resolve();

  constructor(journal: Journal, settings: RunSettings, parent?: Run) {
    this.#lineage = [this, ...(parent ? parent.#lineage : [])];
    if (this.#lineage.length > MAX_DEPTH) {
      const message = `Runs may be nested ${MAX_DEPTH} deep. Do this one yourself.`;
      throw new CodewrightError('limit-exceeded', message);
    }
    this.id = settings.runId;
    this.journal = journal;
    this.parent = parent;
    this.onApproval = settings.onApproval ?? parent?.onApproval;
    this.context = parent ? parent.context : settings.context;
    this.handoffsLeft = settings.handoffsLeft ?? parent?.handoffsLeft;
    this.usage = { ...(this.state?.usage ?? noUsage()) };
    this.#settings = settings;
    this.#origin = { runId: this.id, ...(parent && { parentId: parent.id }) };
    this.#stop = new LinkedStop(...settings.signals);
  }

  /** What its events come to so far. Undefined until it has one. */
  get state(): PartState | undefined {
    return this.journal.state.of(this.id);
  }

  /** Aborts when the run is interrupted, or stops itself. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  /** Whether it was stopped from outside. */
  get isInterrupted(): boolean {
    return this.#settings.signals.some((signal) => signal?.aborted);
  }

  /** Whether it, or any run above it, has used all of its tokens. */
  get isOverBudget(): boolean {
    return this.#lineage.some(
      (run) => run.usage.totalTokens >= (run.#settings.maxTokens ?? Number.POSITIVE_INFINITY),
    );
  }

  /** Throws the reason of whatever has interrupted it. */
  throwIfInterrupted(): void {
    for (const signal of this.#settings.signals) signal?.throwIfAborted();
  }

  /** Stops the work under way without interrupting the run, which can then give a result. */
  stop(reason: Error): void {
    this.#stop.abort(reason);
  }

  /** Does the run's work, and emits its end. */
  async perform<Result extends RunResult | WorkflowResult>(
    work: (run: Run) => Promise<Result>,
  ): Promise<Result> {
    const result = await work(this).finally(() => this.close());
    await this.journal.end(this.#origin, result);
    return result;
  }

  /** Lets go of its signals, which may be long-lived. */
  close(): void {
    this.#stop.unlink();
  }

  /** Performs a run inside this one, unless the journal has its result. */
  async nest(settings: RunSettings, work: (run: Run) => Promise<RunResult>): Promise<RunResult> {
    const known = this.journal.state.of(settings.runId)?.result;
    if (known) return (await this.journal.resultOf(settings.runId)) ?? known;

    const running = new Run(this.journal, settings, this).perform(work);
    this.#nested.add(running);
    return running.finally(() => this.#nested.delete(running));
  }

  /** Settles once the runs nested in it have stopped, and all that was held back is written. */
  async settle(): Promise<void> {
    await Promise.allSettled([...this.#nested, this.#written]);
  }

  /** Throws if its user has no tokens left. A call that is stopped is charged by an estimate. */
  async callModel(model: Model, request: ModelRequest): Promise<FullReply> {
    if (this.journal.user === undefined) return model.reply(request);
    await checkAllowance(this.journal, this.#lineage.at(-1)?.id ?? this.id);
    let written = '';
    const onText = (text: string) => {
      written += text;
      request.onText?.(text);
    };
    return model.reply({ ...request, onText }).catch((error: unknown) => {
      const tokens = estimatePromptTokens(request.messages) + estimateTokens(written);
      if (request.signal?.aborted) this.journal.charge(tokens);
      throw error;
    });
  }

  /** The model's reply for a step. Its text is passed on as it comes. */
  async askModel(
    model: Model,
    step: number,
    request: Pick<ModelRequest, 'messages' | 'tool'>,
  ): Promise<FullReply> {
    const { echo, ...reply } = await this.callModel(model, {
      ...request,
      signal: this.signal,
      onText: (text) => this.emit({ type: 'text-delta', step, text }),
      onRetry: () => this.emit({ type: 'text-delta', step, text: '', restart: true }),
    });
    // Kept out of the event, as a model's reasoning is not for all who may follow the run.
    if (echo) this.record(`reply ${step}`, echo);
    this.spend({ type: 'reply', step, ...reply });
    return { ...reply, echo };
  }

  /** The reply that the journal has for a step, if the model was asked before. */
  replyAt(step: number): FullReply | undefined {
    const reply = this.state?.steps.get(step)?.reply;
    return reply && { ...reply, echo: this.recorded(`reply ${step}`, echoSchema).at(-1) };
  }

  /** Emits an event that tells of tokens, and counts them in this run and those above it. */
  spend(body: Extract<AnyEventBody, { usage: Usage }>): void {
    for (const { usage } of this.#lineage) addUsage(usage, body.usage);
    this.emit(body);
  }

  emit(body: AnyEventBody): void {
    const time = Date.now();
    this.#inTurn(() => this.journal.emit(this.#origin, body, time));
  }

  /** Keeps JSON that a resumed run needs, and no listener does. It is committed with the next event. */
  record(name: string, value: unknown): void {
    this.write((writer) => writer.addRecord(this.id, name, value));
  }

  /** What has been committed under a name, oldest first. */
  recorded<Shape>(name: string, shape: z.ZodType<Shape>): Shape[] {
    return recordsIn(this.journal.reader, this.id, name, shape);
  }

  /** Commits what has been recorded, without waiting for an event. */
  commit(): void {
    this.write((writer) => writer.commit());
  }

  /** Adds to the store, if there is one, in order with the events. */
  write(action: (writer: RunWriter) => void): void {
    const { writer } = this.journal;
    if (writer) this.#inTurn(() => action(writer));
  }

  /**
   * Holds back all that the run emits and writes until `saving` has ended. So the model need not wait
   * while a cell's state is saved, and yet nobody hears of a cell that a kill would undo.
   */
  holdUntil(saving: Promise<void>): void {
    const heldBack: (() => void)[] = [];
    this.#heldBack = heldBack;
    this.#written = saving.then(() => {
      for (const action of heldBack) action();
      this.#heldBack = undefined;
    });
    this.#written.catch(() => {});
  }

  /** Settles once nothing is held back. If the saving failed it rejects, and no more is written. */
  get written(): Promise<void> {
    return this.#written;
  }

  #inTurn(action: () => void): void {
    if (this.#heldBack) this.#heldBack.push(action);
    else action();
  }
}
