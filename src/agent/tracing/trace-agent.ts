import type { Model } from '../../models/model.js';
import { isAgentEvent, type RunEvent } from '../../runs/events.js';
import type { RunListener } from '../../runs/journal.js';
import type { Delegate, Job } from '../team.js';
import { harmless } from './provider.js';
import { RunSpans } from './run-spans.js';
import { currentTracing, outcomeOfThrow, Span } from './span.js';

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

  const runs = new RunSpans(tracing.content, conversation);
  harmless(() => runs.meet(agent));
  // Not left to `run-start`, since a sandbox takes time to start before that, and may fail to.
  const heading = { runId, agent: agent.name, model: model.name, time: Date.now() };
  const root = runs.begin(heading, (opening) => new Span(tracing, opening));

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
