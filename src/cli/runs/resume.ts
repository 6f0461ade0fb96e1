import { RunState } from '../../runs/run-state.js';
import { archiveOf } from '../../runs/store.js';
import { follow, type TerminalAgent, withTerminalAgent } from '../agent/terminal-agent.js';
import { interruptible, UsageError } from '../exit.js';
import type { AgentFlags, DecisionFlags } from '../flags.js';
import { loadHome } from '../settings.js';
import { openCommandStore, relaunch, workflowFileOf } from './command-store.js';
import { checkDecisionFlags, commandLine, decisionsOf } from './resume-advice.js';

/** The flags of `codewright resume`. */
export interface ResumeFlags extends AgentFlags, DecisionFlags {}

const FOR_WORKFLOW_FILES = 'store config approve deny reason call verbose json'.split(' ');

/** `codewright resume` */
export async function resume(given: string, flags: ResumeFlags): Promise<number> {
  checkDecisionFlags(flags);
  await loadHome(flags);
  const store = await openCommandStore(flags, { ifThere: true });
  try {
    const archive = archiveOf(store);
    const runId = archive.complete(given);
    const launch = archive.launchOf(runId);
    if (archive.find(runId)?.workflow !== undefined) {
      return await resumeWorkflow(runId, launch, flags);
    }

    const approvals = await decisionsOf(flags, () =>
      new RunState(archive.read(runId).events()).undecided.map(({ id }) => id),
    );
    const goOn = (terminal: TerminalAgent) =>
      interruptible((signal) =>
        follow(terminal, terminal.agent.resumeStream(runId, { approvals, signal })),
      );
    return await withTerminalAgent(relaunch(launch, flags), goOn, { store });
  } finally {
    await store.close();
  }
}

async function resumeWorkflow(runId: string, launch: unknown, given: ResumeFlags): Promise<number> {
  const flags = relaunch(launch, given);
  if (flags.workflow)
    return (await import('../workflow/code-tool.js')).runCodeTool(flags, { runId });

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
