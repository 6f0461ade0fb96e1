import type { Specialist } from '../../agent/team/specialist.js';
import { outcomeOfThrow } from '../../agent/tracing/outcome.js';
import { harmless } from '../../agent/tracing/provider.js';
import { currentTracing } from '../../agent/tracing/span.js';
import { fieldOf } from '../../core/unknown-values.js';
import type { WorkflowResult } from '../../runs/events.js';
import type { Definition, PhaseDefinition } from '../definition.js';
import type { EngineRequest } from '../engine.js';
import { WorkflowSpans } from './workflow-spans.js';

/** The traced attempts of phases. Each has a signal of its own, which its agents are given too. */
const attempts = new WeakMap<AbortSignal, { spans: WorkflowSpans; phase: string }>();

/** Has an engine `perform` a request, with spans under the active one if there is a provider. */
export async function traceWorkflow(
  request: EngineRequest,
  perform: (request: EngineRequest) => Promise<WorkflowResult>,
): Promise<WorkflowResult> {
  const tracing = currentTracing();
  if (!tracing) return perform(request);

  const { runId, definition, signal } = request;
  const spans = new WorkflowSpans(tracing, { name: definition.name, runId });
  const traced: EngineRequest = {
    ...request,
    definition: insideSpans(definition, spans),
    onEvent(event) {
      harmless(() => spans.add(event));
      request.onEvent?.(event);
    },
  };
  try {
    const result = await spans.root.enter(() => perform(traced));
    spans.finish(result);
    return result;
  } catch (error) {
    spans.root.end(outcomeOfThrow(error, signal));
    throw error;
  }
}

/** Puts the run that `perform` begins under the phase whose attempt has this `signal`. */
export async function traceAsk<Result>(
  { runId, agent, signal }: { runId: string; agent: Specialist; signal: AbortSignal },
  perform: () => Promise<Result>,
): Promise<Result> {
  const attempt = attempts.get(signal);
  if (!attempt) return perform();

  const { spans, phase } = attempt;
  harmless(() => spans.beginAsk(runId, phase, agent));
  try {
    const result = await perform();
    spans.endAsk(runId);
    return result;
  } catch (error) {
    spans.endAsk(runId, outcomeOfThrow(error, signal));
    throw error;
  }
}

/** The same workflow, but that each `run` is called with its phase's span as the active one. */
function insideSpans(definition: Definition, spans: WorkflowSpans, prefix = ''): Definition {
  const wrap = (phase: PhaseDefinition): PhaseDefinition => {
    const path = prefix + phase.name;
    if (phase.workflow) {
      return { ...phase, workflow: insideSpans(phase.workflow, spans, `${path}/`) };
    }

    const run = (context: object) => {
      const signal = fieldOf(context, 'signal');
      if (signal instanceof AbortSignal) attempts.set(signal, { spans, phase: path });
      return (spans.phase(path) ?? spans.root).enter(() => phase.run?.(context));
    };
    return { ...phase, run };
  };
  const phases = [...definition.phases].map(([name, phase]) => [name, wrap(phase)] as const);
  return { ...definition, phases: new Map(phases) };
}
