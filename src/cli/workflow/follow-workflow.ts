import { printable } from '../../core/text.js';
import { abortable, after, whenAborted } from '../../core/timing.js';
import type { WorkflowResult } from '../../runs/events.js';
import type { BreakHandler, EngineOptions } from '../../workflow/engine.js';
import { localEngine } from '../../workflow/local-engine.js';
import { requestOf, type Workflow } from '../../workflow/workflow.js';
import { Exit, interruptible } from '../exit.js';
import { decisionsOf, printPause, sayHowToGoOn } from '../runs/resume-advice.js';
import { hanging, printJson } from '../terminal/print-result.js';
import type { Screen } from '../terminal/screen.js';
import { approvalPrompt } from '../terminal/screen.js';
import type { WorkflowFlags } from './workflow-flags.js';
import { WorkflowView } from './workflow-view.js';

const WORKER_HINT_MS = 3000;

/** A workflow, where it runs, and the screen that it reports to. */
export interface TerminalWorkflow extends Pick<EngineOptions, 'store' | 'engine'> {
  flow: Workflow;
  screen: Screen;
  flags: WorkflowFlags;
  /** The command that goes on with a run. */
  resumeCommand(runId: string): string;
  /** The command that starts a worker, if the engine needs one. */
  workerCommand?: string;
  /** Prints a completed run, unless `--json` does. */
  print(results: Record<string, unknown>): void;
}

/** A new run, or one to go on with. */
export type Beginning = { input: unknown } | { runId: string };

/** Runs a workflow, shows it as it goes, and prints what came of it. Gives the exit status. */
export async function followWorkflow(
  terminal: TerminalWorkflow,
  beginning: Beginning,
): Promise<number> {
  const { screen, flags, store, engine, workerCommand } = terminal;
  const view = new WorkflowView(screen, Boolean(flags.verbose));
  const note = (text: string) => screen.line(screen.colors.dim(text));
  const hint = after(workerCommand ? WORKER_HINT_MS : Number.POSITIVE_INFINITY, () =>
    note(`No news from a worker yet. If none is running: ${workerCommand}`),
  );
  let runId: string | undefined;

  const result = await interruptible((signal) => {
    whenAborted(signal, () => {
      hint.cancel();
      note('Stopping, once its resources are closed. Ctrl-C again leaves at once.');
    });
    return begin(terminal, beginning, {
      store,
      engine,
      signal,
      onApproval: approvalPrompt(screen),
      onBreak: flags.interactive ? breakPrompt(screen, signal) : undefined,
      onEvent(event) {
        if (event.parentId === undefined) runId = event.runId;
        if ('phase' in event) hint.cancel();
        view.show(event);
      },
    }).finally(() => {
      hint.cancel();
      screen.stopAsking();
      screen.clearStatus();
    });
  }).catch((error: unknown) => {
    if (runId) sayHowToGoOn(screen, terminal.resumeCommand(runId));
    throw error;
  });
  return conclude(terminal, result);
}

async function begin(
  { flow, flags, engine = localEngine }: TerminalWorkflow,
  beginning: Beginning,
  options: EngineOptions,
): Promise<WorkflowResult> {
  if ('input' in beginning) return flow.run(beginning.input, options);
  const { runId } = beginning;
  const approvals = await decisionsOf(flags, () => engine.waiting(requestOf(flow, runId, options)));
  return flow.resume(runId, { ...options, approvals });
}

function conclude(terminal: TerminalWorkflow, result: WorkflowResult): number {
  const { screen, flags } = terminal;
  if (flags.json) printJson(result);

  if (result.status === 'completed') {
    if (!flags.json) terminal.print(result.results);
    return Exit.done;
  }

  const command = terminal.resumeCommand(result.runId);
  if (result.status === 'paused') {
    if (result.approvals.length === 0) sayHowToGoOn(screen, command);
    else printPause(result.approvals, command);
    return Exit.paused;
  }

  const { phase, message, cause } = result.error;
  const detail = (flags.verbose && cause instanceof Error && cause.stack) || message;
  screen.line(hanging(`error: ${phase ? `The phase "${phase}" failed: ` : ''}${detail}`));
  sayHowToGoOn(screen, command);
  return Exit.failed;
}

/** Asks at each of a workflow's breaks. Once stdin has ended, the run goes on by itself. */
function breakPrompt(screen: Screen, signal: AbortSignal): BreakHandler {
  const { bold, yellow, dim } = screen.colors;

  return async ({ phase, iteration }) => {
    const next = printable(iteration ? `iteration ${iteration} of ${phase}` : phase);
    const choices = dim('[Enter goes on, q quits, or type a message for the agents]');
    const question = `${yellow('?')} Next is ${bold(next)}. ${choices} `;
    const answer = await abortable(screen.ask([question]), signal);
    return /^q(uit)?$/i.test(answer) ? { quit: true } : { message: answer || undefined };
  };
}
