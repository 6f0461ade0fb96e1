/** `codewright run --workflow code-tool` */

import { chooseModel } from '../../config/choose-model.js';
import { codeToolWorkflow } from '../../workflow/code-tool.js';
import { UsageError } from '../exit.js';
import { type AgentFlags, modelOf } from '../flags.js';
import { launchOf, openCommandStore } from '../runs/command-store.js';
import { resumeCommand } from '../runs/follow.js';
import type { Session } from '../session.js';
import { loadConfig, sandboxUnder } from '../settings.js';
import { printAnswer } from '../terminal/print-result.js';
import { type Beginning, followWorkflow } from './follow-workflow.js';

const ONLY_FOR_AGENTS =
  'file tools out agent registry instructions language images calling skills'.split(' ');

/** Gives the exit status. `--max-steps` is how often the model may write the function. */
export async function runCodeTool(session: Session, flags: AgentFlags, beginning: Beginning) {
  for (const [name, value] of Object.entries(flags)) {
    if (!value || !ONLY_FOR_AGENTS.includes(name)) continue;
    throw new UsageError(
      `The code-tool workflow takes no --${name}. Leave that out, or --workflow.`,
    );
  }
  const config = await loadConfig(flags);
  const { model } = chooseModel(config, { place: [] }, modelOf(flags));
  const store = await openCommandStore(session, flags);
  store.storage.launch = launchOf(flags);

  const flow = codeToolWorkflow({
    model,
    sandbox: sandboxUnder(config, flags),
    memory: store.memory,
    maxAttempts: flags.maxSteps,
    onProgress: session.screen.onProgress,
  });
  const resume = (runId: string) => resumeCommand(runId, flags);
  const print = ({ answer }: Record<string, unknown>) => printAnswer(answer);
  return followWorkflow(session.screen, { flow, store, flags, resume, print }, beginning);
}
