import { type Caller, Paused } from '../runs/caller.js';
import type { RunResult } from '../runs/events.js';
import type { Commission } from './brief.js';
import { ForgeRun } from './forge-run.js';
import type { ToolReport } from './report.js';
import type { Workshop } from './workshop.js';

/** What another run wants of the toolsmith. */
export interface Order {
  runId: string;
  agent: string;
  commission: Commission;
  /** Undefined if the report will not do as an answer. */
  answerOf(report: ToolReport): Promise<{ value: unknown } | undefined>;
}

/** Has a tool written inside another run, and ends as a nested agent's run would. */
export function forgeNested(
  workshop: Workshop,
  order: Order,
  caller: Caller,
  signal: AbortSignal,
): Promise<RunResult> {
  const { runId, agent, commission, answerOf } = order;
  return caller.journal.nest(runId, caller, async (): Promise<RunResult> => {
    const run = new ForgeRun(workshop, commission, {
      origin: { runId, parentId: caller.runId },
      caller,
      agent,
      signal,
    });
    const outcome = await run.perform().catch((error: unknown) => {
      if (error instanceof Paused) return error;
      throw error;
    });

    const common = { runId, steps: run.attempts, usage: run.usage, files: [] };
    if (outcome instanceof Paused) {
      return { ...common, status: 'paused', approvals: outcome.approvals };
    }
    if (outcome === 'budget') return { ...common, status: 'budget' };
    const answer = await answerOf(outcome);
    return answer
      ? { ...common, status: 'answered', answer: answer.value }
      : { ...common, status: 'step-limit' };
  });
}
