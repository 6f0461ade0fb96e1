import { archiveOf } from '../../runs/store.js';
import type { AgentCore } from '../agent-core.js';
import type { Audience } from '../drive.js';
import { outcomeOfThrow } from './outcome.js';
import { harmless } from './provider.js';
import { RunSpans } from './run-spans.js';
import { currentTracing, Span } from './span.js';

/** Performs an outermost run. */
export type Drive = (audience: Audience) => Promise<void>;

/** Which run that is. One that `isStored` has its conversation in the store. */
export interface TracedRun {
  runId: string;
  conversation?: string | undefined;
  isStored?: boolean;
}

/** `drive`, with spans under the one that is active now. With no provider it is `drive` itself. */
export function traceAgent(core: AgentCore, run: TracedRun, drive: Drive): Drive {
  const tracing = currentTracing();
  if (!tracing) return drive;

  return async ({ push, signal }) => {
    const { runId } = run;
    const runs = new RunSpans(tracing.content, conversationOf(core, run));
    harmless(() => runs.meet(core));
    // Not left to `run-start`, since a sandbox takes time to start before that, and may fail to.
    const heading = { runId, agent: core.name, model: core.model.name, time: Date.now() };
    const root = runs.begin(heading, (opening) => new Span(tracing, opening));

    const audience: Audience = {
      signal,
      push(event) {
        harmless(() => runs.add(event, root));
        push(event);
      },
    };
    try {
      await root.enter(() => drive(audience));
    } catch (error) {
      root.end(outcomeOfThrow(error, signal));
      throw error;
    }
  };
}

function conversationOf({ options: { store } }: AgentCore, run: TracedRun): string | undefined {
  if (!run.isStored || !store) return run.conversation;
  return harmless(() => archiveOf(store).find(run.runId)?.conversation);
}
