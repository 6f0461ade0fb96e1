/** Gives each agent's run a span, nested as the runs are. */
import type { Model } from '../../models/model.js';
import { apiKeyOf } from '../../models/open-model.js';
import { type AgentEvent, isAgentEvent, type RunEvent } from '../../runs/events.js';
import type { RunListener, Work } from '../../runs/journal.js';
import { type Delegate, type Job, modelsOf } from '../team.js';
import { modelAttributes } from './attributes.js';
import { harmless } from './provider.js';
import { noteApproval, RunSpans } from './run-spans.js';
import { currentTracing, outcomeOfThrow, Span, type Tracing } from './span.js';

/** Has an outermost run performed, with spans under the active one if there is a provider. */
export async function traceAgent(
  agent: Delegate,
  model: Model,
  { runId, conversation, signals }: Pick<Job, 'runId' | 'conversation' | 'signals'>,
  onEvent: (event: RunEvent) => void,
  perform: (listener: RunListener) => Promise<void>,
): Promise<void> {
  const tracing = currentTracing();
  if (!tracing) return perform({ onEvent });

  const runs = new TracedRuns(tracing, conversation);
  harmless(() => runs.meet(agent));
  // Not left to `run-start`, since a sandbox takes time to start before that, and may fail to.
  const root = runs.begin({ runId, agent: agent.name, model: model.name, time: Date.now() });

  const listener: RunListener = {
    onEvent(event) {
      if (isAgentEvent(event)) harmless(() => runs.add(event, root));
      onEvent(event);
    },
    around: (work, call) => runs.around(work, call),
  };
  try {
    await root.enter(() => perform(listener));
  } catch (error) {
    root.end(outcomeOfThrow(error, signals));
    throw error;
  }
}

/** The agents' runs in one outermost run. */
export class TracedRuns {
  /** Those that are under way, by id. */
  readonly open = new Map<string, RunSpans>();
  readonly #tracing: Tracing;
  readonly #conversation: string | undefined;
  readonly #baseUrls = new Map<string, string>();

  constructor(tracing: Tracing, conversation?: string) {
    this.#tracing = tracing;
    this.#conversation = conversation;
  }

  /** Takes note of an agent that is about to run, and of those that it can reach. */
  meet(agent: Delegate): void {
    const models = modelsOf(agent);
    this.#tracing.content?.hide(models.map(apiKeyOf));
    for (const model of models) {
      if (typeof model !== 'object' || 'specificationVersion' in model) continue;
      this.#baseUrls.set(model.name, model.baseUrl);
    }
  }

  /** Runs a tool with its call's span as the active one, so that its own spans go under that. */
  around<Result>(work: Work, perform: () => Result): Result {
    const span = work.kind === 'call' && this.open.get(work.runId)?.calls.get(work.id);
    return span ? span.enter(perform) : perform();
  }

  /** Begins a run's span: under `parent`, or else under the user's active one. */
  begin(
    start: { runId: string; parentId?: string; agent?: string; model: string; time: number },
    parent?: Span,
  ): Span {
    const { runId, parentId = '', agent, model: name, time } = start;
    const common = {
      'codewright.run.id': runId,
      ...(agent && { 'gen_ai.agent.name': agent }),
      ...(this.#conversation && { 'gen_ai.conversation.id': this.#conversation }),
    };
    const model = { ...common, ...modelAttributes(name, this.#baseUrls.get(name)) };
    const attributes = { ...model, 'gen_ai.operation.name': 'invoke_agent' };
    const opening = { name: agent ? `invoke_agent ${agent}` : 'invoke_agent', attributes, time };
    const span = parent?.child(opening) ?? new Span(this.#tracing, opening);

    const run = new RunSpans(span, { common, model }, this.open.get(parentId));
    if (span.isOpen) this.open.set(runId, run);
    span.onEnding = (outcome, endTime) => {
      this.open.delete(runId);
      run.finish(outcome, endTime);
    };
    return span;
  }

  /** `outer` takes a run that no agent's run is above, and decisions that come before a run does. */
  add(event: AgentEvent, outer: Span): void {
    if (event.type === 'run-start' && !this.open.has(event.runId)) {
      const above = this.open.get(event.parentId ?? '');
      // A nested run has the id of its call. That of a handoff has ended by now.
      this.begin(event, above?.calls.get(event.runId) ?? above?.span ?? outer);
    }

    const run = this.open.get(event.runId);
    if (run) run.add(event);
    else if (event.type === 'approval-result') noteApproval(outer, event);
  }
}
