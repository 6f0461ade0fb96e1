import { Agent } from '../agent/agent.js';
import type { RunResult } from '../agent/events.js';
import type { RunOptions } from '../agent/options.js';
import { Exit, interruptible } from './exit.js';
import { type AgentFlags, agentOptionsOf } from './flags.js';
import { loadTools } from './load-tools.js';
import { printAnswer, printJson } from './print-result.js';
import { RunView } from './run-view.js';
import { checkOutFolder, saveFiles } from './save-files.js';
import { Screen } from './screen.js';
import { readSourceText } from './source-text.js';

/** An agent made from flags, and the screen that it reports to. */
export interface TerminalAgent {
  agent: Agent;
  screen: Screen;
  flags: AgentFlags;
}

/** `codewright run` */
export async function run(given: string, flags: AgentFlags): Promise<number> {
  const task = given === '-' ? await readSourceText('-') : given;
  const terminal = await openTerminalAgent(flags);
  try {
    return await interruptible((signal) => solve(terminal, task, { files: flags.file, signal }));
  } finally {
    await terminal.agent.close();
  }
}

/** Checks the flags, and loads the tools that they name. */
export async function openTerminalAgent(flags: AgentFlags): Promise<TerminalAgent> {
  const screen = new Screen();
  const tools = await loadTools(flags.tools);
  const agent = new Agent({ ...agentOptionsOf(flags), tools, onProgress: screen.onProgress });
  await checkOutFolder(flags.out);
  return { agent, screen, flags };
}

/** Shows one task being solved, and prints what came of it. Gives the exit status. */
export async function solve(
  { agent, screen, flags }: TerminalAgent,
  task: string,
  options: RunOptions,
): Promise<number> {
  const view = new RunView(screen, Boolean(flags.verbose));
  try {
    for await (const event of agent.stream(task, options)) {
      view.show(event);
      if (event.type === 'run-end') return await conclude(event.result, flags);
    }
    return Exit.failed;
  } finally {
    screen.clearStatus();
  }
}

async function conclude(result: RunResult, flags: AgentFlags): Promise<number> {
  const files = await saveFiles(result.files, flags, result.runId);
  if (flags.json) printJson({ ...result, files });
  else if (result.status === 'answered') printAnswer(result.answer);

  if (result.status !== 'answered') {
    process.stderr.write(
      'There was no answer within the step limit. Raise --max-steps, or try a stronger --model.\n',
    );
  }
  return result.status === 'answered' && files.every((file) => 'path' in file)
    ? Exit.done
    : Exit.failed;
}
