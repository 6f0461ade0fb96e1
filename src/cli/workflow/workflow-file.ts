/** Runs the workflow of a file on the engine that the flags ask for. */
import { resolve } from 'node:path';
import { archiveOf } from '../../runs/store.js';
import type { Workflow } from '../../workflow/workflow.js';
import { openCommandStore } from '../runs/command-store.js';
import { launchOf } from '../runs/launch.js';
import { commandLine } from '../runs/resume-advice.js';
import { printResults } from '../terminal/print-result.js';
import { Screen } from '../terminal/screen.js';
import { type Beginning, followWorkflow } from './follow-workflow.js';
import { temporalOptionsOf, temporalWordsOf, type WorkflowFlags } from './workflow-flags.js';

/** A loaded workflow, and the flags that it is run with. */
export interface WorkflowFile {
  path: string;
  flow: Workflow;
  flags: WorkflowFlags;
}

/** Gives the exit status. */
export async function runWorkflowFile(file: WorkflowFile, beginning: Beginning): Promise<number> {
  const { path, flow, flags } = file;
  const screen = new Screen();
  const resumeCommand = (runId: string) =>
    commandLine(['workflow', path, '--resume', runId, ...wordsToResume(flags)]);
  const terminal = { flow, flags, screen, resumeCommand, print: printResults };

  if (flags.engine === 'temporal') {
    const { temporalEngine } = await import('../../workflow/temporal/temporal-engine.js');
    const engine = temporalEngine(temporalOptionsOf(flags));
    const workerCommand = commandLine(['worker', path, ...temporalWordsOf(flags)]);
    return followWorkflow({ ...terminal, engine, workerCommand }, beginning);
  }

  const store = await openCommandStore(flags, { ifThere: 'runId' in beginning });
  try {
    const archive = archiveOf(store);
    archive.launch = { ...launchOf({ config: flags.config }), workflowFile: resolve(path) };
    const whole = 'runId' in beginning ? { runId: archive.complete(beginning.runId) } : beginning;
    return await followWorkflow({ ...terminal, store }, whole);
  } finally {
    await store.close();
  }
}

function wordsToResume(flags: WorkflowFlags): string[] {
  const { engine, store, config, interactive } = flags;
  return [
    ...(engine === 'temporal' ? ['--engine', engine, ...temporalWordsOf(flags)] : []),
    ...(store ? ['--store', store] : []),
    ...(config ? ['--config', config] : []),
    ...(config === false ? ['--no-config'] : []),
    ...(interactive ? ['--interactive'] : []),
  ];
}
