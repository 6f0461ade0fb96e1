import { RunState } from '../../runs/run-state.js';
import { UsageError } from '../exit.js';
import type { AgentFlags, DecisionFlags } from '../flags.js';
import { followAgent, openAgent } from '../run.js';
import type { Session } from '../session.js';
import { completeId, openStoredRuns, relaunch, workflowFileOf } from './command-store.js';
import { checkDecisionFlags, commandLine, decisionsOf, flagFor } from './follow.js';

type ResumeFlags = AgentFlags & DecisionFlags;

const FOR_WORKFLOW_FILES = 'store config approve deny reason call verbose json'.split(' ');

/** `codewright resume` */
export async function resume(session: Session, id: string, given: ResumeFlags): Promise<number> {
  checkDecisionFlags(given);
  const storage = await openStoredRuns(session, given);
  const runId = await completeId(storage, id);
  const launch = await storage.launchOf(runId);
  const flags = relaunch(launch, given);

  if ((await storage.find(runId))?.workflow === undefined) {
    const approvals = await decisionsOf(given, async () =>
      new RunState(await (await storage.read(runId)).events()).undecided.map((call) => call.id),
    );
    const { agent } = await openAgent(session, flags);
    return followAgent(session, flags, (signal) =>
      agent.resumeStream(runId, { approvals, signal }),
    );
  }
  if (flags.workflow) {
    return (await import('../workflow/code-tool.js')).runCodeTool(session, flags, { runId });
  }

  const path = workflowFileOf(launch);
  if (path === undefined) {
    const command = commandLine(['workflow', 'FILE'], { resume: runId });
    const problem = "A program began that run, so its workflow's file is not known.";
    throw new UsageError(`${problem} Use: ${command}`);
  }
  for (const [name, value] of Object.entries(given)) {
    if (!value || FOR_WORKFLOW_FILES.includes(name)) continue;
    const problem = `That is a run of ${path}, which sets up its own agents.`;
    throw new UsageError(`${problem} Leave out ${flagFor(name)}.`);
  }
  const { loadWorkflow, runWorkflowFile } = await import('../workflow/workflow.js');
  const flow = await loadWorkflow(path, flags);
  return runWorkflowFile(session, { path, flow, flags }, { runId });
}
