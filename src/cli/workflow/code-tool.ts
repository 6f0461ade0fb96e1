/** `codewright run --workflow code-tool` */

import { chooseModel } from '../../config/choose-model.js';
import { requireKey } from '../../config/mistakes.js';
import { codeToolWorkflow } from '../../workflow/code-tool.js';
import { Workflow } from '../../workflow/workflow.js';
import { UsageError } from '../exit.js';
import { type AgentFlags, agentOptionsOf } from '../flags.js';
import { launchOf, openCommandStore } from '../runs/command-store.js';
import { resumeCommand } from '../runs/resume-advice.js';
import { loadConfig, sandboxUnder } from '../settings.js';
import { printAnswer } from '../terminal/print-result.js';
import { Screen } from '../terminal/screen.js';
import { type Beginning, followWorkflow } from './follow-workflow.js';

const ONLY_FOR_AGENTS = [
  'file',
  'tools',
  'out',
  'agent',
  'registry',
  'instructions',
  'language',
  'images',
] as const;

/** Gives the exit status. `--max-steps` is how often the model may write the function. */
export async function runCodeTool(flags: AgentFlags, beginning: Beginning): Promise<number> {
  const unused = ONLY_FOR_AGENTS.find((name) => flags[name]);
  if (unused) {
    throw new UsageError(
      `The code-tool workflow takes no --${unused}. Leave that out, or --workflow.`,
    );
  }
  const screen = new Screen();
  const config = await loadConfig(flags);
  const chosen = chooseModel(config, { place: [], own: undefined }, agentOptionsOf(flags).model);
  for (const path of chosen.paths) requireKey(config, path);

  const store = await openCommandStore(flags);
  try {
    store.storage.launch = launchOf(flags);
    const flow = codeToolWorkflow({
      model: chosen.model,
      sandbox: sandboxUnder(config, flags),
      memory: store.memory,
      maxAttempts: flags.maxSteps,
      onProgress: screen.onProgress,
    });
    return await followWorkflow(
      {
        flow: new Workflow(flow.definition),
        store,
        screen,
        flags,
        resumeCommand: (runId) => resumeCommand(runId, flags),
        print: ({ answer }) => printAnswer(answer),
      },
      beginning,
    );
  } finally {
    await store.close();
  }
}
