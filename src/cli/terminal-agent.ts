import type { Agent } from '../agent/agent.js';
import type { SandboxOptions } from '../backends/options.js';
import type { Config } from '../config/config.js';
import { registryFolder } from '../config/files.js';
import { openTeam } from '../config/team.js';
import type { AgentEvent, RunResult } from '../runs/events.js';
import { Exit } from './exit.js';
import { checkOutFolder, saveFiles } from './files.js';
import { type AgentFlags, agentOptionsOf } from './flags.js';
import type { CommandStore } from './runs/command-store.js';
import { launchOf, openCommandStore } from './runs/command-store.js';
import { printPause, resumeCommand, sayHowToGoOn } from './runs/resume-advice.js';
import { loadConfig, loadTools, sandboxUnder } from './settings.js';
import { printAnswer, printJson } from './terminal/print-result.js';
import { TeamView } from './terminal/run-view.js';
import { approvalPrompt, Screen } from './terminal/screen.js';

/** The agent that the flags and codewright.yaml describe, and the screen that it reports to. */
export interface TerminalAgent {
  agent: Agent;
  store: CommandStore;
  screen: Screen;
  flags: AgentFlags;
  config: Config;
  sandbox: SandboxOptions;
}

const WHY_NO_ANSWER = {
  'step-limit':
    'There was no answer within the step limit. Raise --max-steps, or try a stronger --model.',
  budget: "There was no answer within the budget. Raise the agent's `budget`.",
};

/**
 * Opens that agent for as long as `work` takes. It records its runs in `store`, or the usual one.
 * Unless it `asks` at the terminal, a call that needs approval pauses its run.
 */
export async function withTerminalAgent(
  flags: AgentFlags,
  work: (terminal: TerminalAgent) => Promise<number>,
  { store: given, asks = true }: { store?: CommandStore; asks?: boolean } = {},
): Promise<number> {
  const screen = new Screen();
  const config = await loadConfig(flags);
  // A config's own agents each say whether they have it.
  const registry =
    flags.registry ?? (config.agents ? undefined : registryFolder(config, undefined));
  const overrides = {
    ...agentOptionsOf(flags),
    agent: flags.agent,
    registry,
    tools: await loadTools(flags.tools),
  };
  await checkOutFolder(flags.out);

  const store = given ?? (await openCommandStore(flags));
  try {
    store.storage.launch = launchOf({ ...flags, registry });
    const listeners = {
      onApproval: asks ? approvalPrompt(screen) : undefined,
      onProgress: screen.onProgress,
    };
    const team = await openTeam(config, { ...overrides, ...listeners, store });
    const terminal = {
      agent: team.agent,
      store,
      screen,
      flags,
      config,
      sandbox: sandboxUnder(config, flags),
    };
    return await work(terminal).finally(() => team.close());
  } finally {
    if (!given) await store.close();
  }
}

/** Shows a run as it goes, and prints what came of it. Gives the exit status. */
export async function follow(
  { screen, flags }: TerminalAgent,
  events: AsyncIterable<AgentEvent>,
): Promise<number> {
  const view = new TeamView(screen, Boolean(flags.verbose));
  let runId: string | undefined;
  try {
    for await (const event of events) {
      view.show(event);
      if (event.parentId !== undefined) continue;
      runId = event.runId;
      if (event.type === 'run-end') return await conclude(event.result, flags);
    }
    return Exit.failed;
  } catch (error) {
    screen.stopAsking();
    if (runId) sayHowToGoOn(screen, resumeCommand(runId, flags));
    throw error;
  } finally {
    screen.stopAsking();
    screen.clearStatus();
  }
}

async function conclude(result: RunResult, flags: AgentFlags): Promise<number> {
  const isPaused = result.status === 'paused';
  // A paused run's files are in the store, and may yet change.
  const files = isPaused ? [] : await saveFiles(result.files, flags, result.runId);
  if (flags.json) printJson({ ...result, files });

  if (result.status === 'answered') {
    if (!flags.json) printAnswer(result.answer);
    return files.every((file) => 'path' in file) ? Exit.done : Exit.failed;
  }
  if (result.status !== 'paused') {
    process.stderr.write(`${WHY_NO_ANSWER[result.status]}\n`);
    return Exit.failed;
  }

  printPause(result.approvals, resumeCommand(result.runId, flags));
  return Exit.paused;
}
