import { RunState } from '../../runs/run-state.js';
import { interruptible, UsageError } from '../exit.js';
import type { AgentFlags, DecisionFlags } from '../flags.js';
import { follow, type TerminalAgent, withTerminalAgent } from '../terminal-agent.js';
import { relaunch, withStoredRuns, workflowFileOf } from './command-store.js';
import { checkDecisionFlags, commandLine, decisionsOf } from './resume-advice.js';

/** The flags of `codewright resume`. */
export interface ResumeFlags extends AgentFlags, DecisionFlags {}

const FOR_WORKFLOW_FILES = 'store config approve deny reason call verbose json'.split(' ');

/** `codewright resume` */
export async function resume(given: string, flags: ResumeFlags): Promise<number> {
  checkDecisionFlags(flags);
  return withStoredRuns(flags, async (store) => {
    const { storage } = store;
    const runId = storage.complete(given);
    const launch = storage.launchOf(runId);
    if (storage.find(runId)?.workflow !== undefined) {
      return resumeWorkflow(runId, launch, flags);
    }

    const approvals = await decisionsOf(flags, () =>
      new RunState(storage.read(runId).events()).undecided.map(({ id }) => id),
    );
    const goOn = (terminal: TerminalAgent) =>
      interruptible((signal) =>
        follow(terminal, terminal.agent.resumeStream(runId, { approvals, signal })),
      );
    return withTerminalAgent(relaunch(launch, flags), goOn, { store });
  });
}

async function resumeWorkflow(runId: string, launch: unknown, given: ResumeFlags): Promise<number> {
  const flags = relaunch(launch, given);
  if (flags.workflow) {
    return (await import('../workflow/code-tool.js')).runCodeTool(flags, { runId });
  }

  const path = workflowFileOf(launch);
  if (path === undefined) {
    const command = commandLine(['workflow', 'FILE', '--resume', runId]);
    throw new UsageError(
      `A program began that run, so its workflow's file is not known. Use: ${command}`,
    );
  }
  const unused = Object.entries(given).find(
    ([name, value]) => value && !FOR_WORKFLOW_FILES.includes(name),
  );
  if (unused) {
    const flag = unused[0].replace(/[A-Z]/g, '-$&').toLowerCase();
    throw new UsageError(
      `That is a run of ${path}, which sets up its own agents. Leave out --${flag}.`,
    );
  }
  const { loadWorkflow, runWorkflowFile } = await import('../workflow/workflow.js');
  return runWorkflowFile({ path, flow: await loadWorkflow(path, flags), flags }, { runId });
}
