/** The spans of a workflow's run, its phases and their agents. */
import { isDelegate } from '../agent/team.js';
import { harmless } from '../agent/tracing/provider.js';
import {
  currentTracing,
  errorTypeOf,
  OTHER,
  outcomeOfThrow,
  Span,
  type Tracing,
} from '../agent/tracing/span.js';
import { TracedRuns } from '../agent/tracing/trace-agent.js';
import {
  isAgentEvent,
  type PhaseEvent,
  type RunEvent,
  type WorkflowResult,
} from '../runs/events.js';
import type { RunListener, Work } from '../runs/journal.js';
import type { EngineRequest } from './engine.js';

/** Has an engine `perform` a request, with spans under the active one if there is a provider. */
export async function traceWorkflow(
  request: EngineRequest,
  perform: (request: EngineRequest) => Promise<WorkflowResult>,
): Promise<WorkflowResult> {
  const tracing = currentTracing();
  if (!tracing) return perform(request);

  const { runId, definition, signal } = request;
  const spans = new WorkflowSpans(tracing, { name: definition.name, runId });
  const listener: RunListener = {
    onEvent(event) {
      harmless(() => spans.add(event));
      request.listener?.onEvent(event);
    },
    around: (work, call) => spans.around(work, call),
  };
  try {
    const result = await spans.root.enter(() => perform({ ...request, listener }));
    spans.finish(result);
    return result;
  } catch (error) {
    spans.root.end(outcomeOfThrow(error, [signal]));
    throw error;
  }
}

const PAUSED = { status: 'paused' };

/** Makes the spans from the run's events. */
class WorkflowSpans {
  readonly root: Span;
  readonly #common: { 'gen_ai.workflow.name': string; 'codewright.run.id': string };
  readonly #runs: TracedRuns;
  /** Those that are open, by path. */
  readonly #phases = new Map<string, Span>();
  /** The phase that asked for each run under way. An agent's events do not say. */
  readonly #askers = new Map<string, string>();
  #task = '';

  constructor(tracing: Tracing, { name, runId }: { name: string; runId: string }) {
    this.#common = { 'gen_ai.workflow.name': name, 'codewright.run.id': runId };
    this.#runs = new TracedRuns(tracing);
    this.root = new Span(tracing, {
      name: `invoke_workflow ${name}`,
      attributes: { ...this.#common, 'gen_ai.operation.name': 'invoke_workflow' },
      time: Date.now(),
    });
    // Only by then are the keys of all its agents known.
    this.root.onEnding = () => {
      if (this.#task) {
        this.root.quote((content) => ({ 'gen_ai.input.messages': content.messages(this.#task) }));
      }
    };
  }

  /** Makes a phase's span or a call's the active one, and puts an agent's run under its phase. */
  around<Result>(work: Work, perform: () => Result): Result {
    if (work.kind === 'call') return this.#runs.around(work, perform);
    if (work.kind === 'phase') return (this.#phases.get(work.phase) ?? this.root).enter(perform);

    const { runId, phase, agent, signal } = work;
    this.#askers.set(runId, phase);
    if (isDelegate(agent)) harmless(() => this.#runs.meet(agent));
    const result = perform();
    // If it throws, the phase may yet catch that and go on.
    Promise.resolve(result)
      .catch((error: unknown) =>
        this.#runs.open.get(runId)?.span.end(outcomeOfThrow(error, [signal])),
      )
      .finally(() => this.#askers.delete(runId));
    return result;
  }

  add(event: RunEvent): void {
    if (isAgentEvent(event)) {
      this.#runs.add(event, this.#phases.get(this.#askers.get(event.runId) ?? '') ?? this.root);
    } else if (event.type === 'run-start') {
      this.#task = event.task;
      this.root.set({ 'codewright.run.resumed': event.resumed });
    } else if (event.type !== 'run-end' && event.type !== 'channel') {
      this.#addToPhase(event, event.time);
    }
  }

  /** Not left to `run-end`, which Temporal does not give for a run that had completed already. */
  finish({ status, results, error }: WorkflowResult): void {
    // Even beside a failure, a phase that has not ended is one that waits.
    for (const span of this.#phases.values()) span.end(PAUSED);
    if (status === 'completed') this.root.quoteOutput(results);
    const errorType = error && errorTypeOf(error.cause);
    this.root.end({ status, errorType, message: error?.message });
  }

  #addToPhase(event: PhaseEvent, time: number): void {
    const path = event.phase;
    // On Temporal, a phase that waited for approval starts again within the same call.
    if (event.type === 'phase-start') this.#phases.get(path)?.end(PAUSED, time);
    // A phase that is skipped never starts, and nor does one whose `when` throws.
    const span = this.#phases.get(path) ?? this.#begin(path, time);

    if (event.type === 'phase-progress') span.set({ 'codewright.phase.items': event.total });
    if (event.type === 'phase-retry') {
      const about = {
        'codewright.phase.attempt': event.attempt,
        'error.type': span.thrown ?? OTHER,
      };
      span.addEvent('codewright.retry', about, time);
      span.thrown = undefined;
    }
    if (event.type !== 'phase-end') return;

    const errorType = event.status === 'failed' ? (span.thrown ?? OTHER) : undefined;
    const outer = this.#outerOf(path);
    if (outer && errorType) outer.thrown ??= errorType;
    for (const [other, inner] of this.#phases) {
      if (other.startsWith(`${path}/`)) inner.end(PAUSED, time);
    }
    span.end({ status: event.status, errorType, message: event.error }, time);
  }

  #begin(path: string, time: number): Span {
    const attributes = { ...this.#common, 'codewright.phase.name': path };
    const parent = this.#outerOf(path) ?? this.root;
    const span = parent.child({ name: `phase ${path}`, attributes, time });
    this.#phases.set(path, span);
    span.onEnding = () => this.#phases.delete(path);
    return span;
  }

  /** The phase whose workflow this phase is in. */
  #outerOf(path: string): Span | undefined {
    return this.#phases.get(path.split('/').slice(0, -1).join('/'));
  }
}
