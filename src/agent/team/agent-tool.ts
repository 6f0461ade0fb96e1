import { randomUUID } from 'node:crypto';
import { callerIn, NESTS, Paused } from '../../runs/caller.js';
import type { RunResult } from '../../runs/events.js';
import type { Tool } from '../../tools/tool.js';
import type { AgentCore } from '../agent-core.js';
import { type Audience, driveNew } from '../drive.js';
import type { AgentToolOptions } from '../options.js';

const TASK_INPUT = {
  type: 'object',
  properties: {
    task: {
      type: 'string',
      pattern: '\\S',
      description: 'All that it needs to know. It sees nothing else.',
    },
  },
  required: ['task'],
};

/** A tool whose every call is a run of this agent. */
export function agentTool(
  core: AgentCore,
  options: AgentToolOptions & { name: string },
): Tool<{ task: string }> {
  const { name, description = core.options.description, output, needsApproval } = options;
  const definition: Tool<{ task: string }> = {
    name,
    description: [`Gives a task to the agent ${name}, and returns its answer.`, description]
      .filter(Boolean)
      .join(' '),
    input: TASK_INPUT,
    output,
    needsApproval,
    // It has limits of its own, and may be waiting for a person.
    timeoutMs: Number.POSITIVE_INFINITY,

    async execute({ task }, context) {
      const caller = callerIn(context);
      const job = { task, output, runId: caller ? context.callId : randomUUID() };
      const result = caller
        ? await core.performNested(job, caller, context.signal)
        : await resultOf((push) => driveNew(core, job, { push, signal: context.signal }));

      if (result?.status === 'answered') return result.answer;
      if (result?.status === 'paused' && caller) throw new Paused(result.approvals);
      throw new Error(`${name} gave no answer: its run ${job.runId} ended as ${result?.status}`);
    },
  };
  return Object.assign(definition, { [NESTS]: true });
}

async function resultOf(drive: (push: Audience['push']) => Promise<void>) {
  let last: RunResult | undefined;
  await drive((event) => {
    if (event.type === 'run-end') last = event.result;
  });
  return last;
}
