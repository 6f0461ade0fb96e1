/** `codewright run`, and the agent that it shares with `chat`, `resume` and `serve`. */
import { registryFolder } from '../config/files.js';
import { openTeam } from '../config/team.js';
import type { AgentEvent, RunResult } from '../runs/events.js';
import { beside, reviewChanges } from './changes.js';
import { Exit } from './exit.js';
import { readSourceText, saveFiles, statusOfSaving } from './files.js';
import { type AgentFlags, agentOptionsOf } from './flags.js';
import { launchOf, openCommandStore } from './runs/command-store.js';
import { commandLine, follow, printPause, resumeCommand } from './runs/follow.js';
import type { Session } from './session.js';
import { loadSettings } from './settings.js';
import { printAnswer, printJson, say } from './terminal/print-result.js';
import { approvalPrompt, type Screen } from './terminal/screen.js';

const WHY_NO_ANSWER = {
  'step-limit':
    'There was no answer within the step limit. Raise --max-steps, or try a stronger --model.',
  budget: "There was no answer within the budget. Raise the agent's `budget`.",
};

/** `codewright run` */
export async function run(session: Session, words: string[], flags: AgentFlags): Promise<number> {
  const given = words.join(' ');
  const task = given === '-' ? await readSourceText('-') : given;
  const { file: files, conversation } = flags;
  if (flags.workflow) {
    const { runCodeTool } = await import('./workflow/code-tool.js');
    return runCodeTool(session, flags, { input: { task, conversation } });
  }

  const { agent } = await openAgent(session, flags);
  return followAgent(session, flags, (signal) =>
    agent.stream(task, { files, conversation, signal }),
  );
}

/**
 * Opens the agent that the flags and codewright.yaml describe. Unless it `asks` at the terminal, a
 * call that needs approval pauses its run.
 */
export async function openAgent(session: Session, flags: AgentFlags, { asks = true } = {}) {
  const { screen } = session;
  const { config, sandbox, tools } = await loadSettings(flags);
  // A config's own agents each say whether they have it.
  const registry = flags.registry ?? (config.agents ? undefined : registryFolder(config));
  const options = { ...agentOptionsOf(flags), agent: flags.agent, registry, tools };

  const store = await openCommandStore(session, flags);
  store.storage.launch = launchOf({ ...flags, registry });
  const onApproval = asks ? approvalPrompt(screen) : undefined;
  const { onProgress } = screen;
  const team = session.own(await openTeam(config, { ...options, store, onApproval, onProgress }));
  return { agent: team.agent, store, config, sandbox };
}

/** Shows an agent's run as it goes, and prints what came of it. Gives the exit status. */
export function followAgent(
  { screen }: Session,
  flags: AgentFlags,
  start: (signal: AbortSignal) => AsyncIterable<AgentEvent>,
): Promise<number> {
  const resume = (runId: string) => resumeCommand(runId, flags);
  return follow(screen, { verbose: flags.verbose, resume }, async (signal, show) => {
    for await (const event of start(signal)) {
      show(event);
      if (event.type === 'run-end' && !event.parentId)
        return conclude(event.result, flags, { screen, signal });
    }
    return Exit.failed;
  });
}

async function conclude(
  result: RunResult,
  flags: AgentFlags,
  terminal: { screen: Screen; signal: AbortSignal },
): Promise<number> {
  // A paused run's files are in the store, and may yet change.
  const files =
    result.status === 'paused' ? [] : await saveFiles(beside(result, flags), flags, result.runId);
  if (result.status === 'answered' && !flags.json) printAnswer(result.answer);
  const { changes, isRefused } = await reviewChanges(result.changes, flags, {
    ...terminal,
    isFinished: result.status === 'answered',
    later: commandLine(['runs', 'apply', result.runId], { store: flags.store }),
  });
  if (flags.json) printJson({ ...result, files, ...(changes && { changes }) });

  switch (result.status) {
    case 'answered':
      return isRefused ? Exit.failed : statusOfSaving(files);
    case 'paused':
      printPause(result.approvals, resumeCommand(result.runId, flags));
      return Exit.paused;
    default:
      say(WHY_NO_ANSWER[result.status]);
      return Exit.failed;
  }
}
