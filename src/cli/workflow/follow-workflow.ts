import { printable } from '../../core/text.js';
import { abortable, after, whenAborted } from '../../core/timing.js';
import type { BreakHandler, EngineOptions } from '../../workflow/engine.js';
import { localEngine } from '../../workflow/local-engine.js';
import { type AnyWorkflow, requestOf } from '../../workflow/workflow.js';
import { Exit } from '../exit.js';
import { decisionsOf, follow, printPause, sayHowToGoOn } from '../runs/follow.js';
import { hanging, printJson } from '../terminal/print-result.js';
import { approvalPrompt, type Screen } from '../terminal/screen.js';
import type { WorkflowFlags } from './workflow-flags.js';

const WORKER_HINT_MS = 3000;

/** A workflow, where it runs, and what the user is told of it. */
interface TerminalWorkflow extends Pick<EngineOptions, 'store' | 'engine'> {
  flow: AnyWorkflow;
  flags: WorkflowFlags;
  /** The command that goes on with a run. */
  resume(runId: string): string;
  /** The command that starts a worker, if the engine needs one. */
  workerCommand?: string;
  /** Prints a completed run, unless `--json` does. */
  print(results: Record<string, unknown>): void;
}

/** A new run, or one to go on with. */
export type Beginning = { input: unknown } | { runId: string };

/** Runs a workflow, shows it as it goes, and prints what came of it. Gives the exit status. */
export async function followWorkflow(
  screen: Screen,
  { flow, flags, store, engine = localEngine, resume, workerCommand, print }: TerminalWorkflow,
  beginning: Beginning,
): Promise<number> {
  const hint = after(workerCommand ? WORKER_HINT_MS : Infinity, () =>
    screen.note(`No news from a worker yet. If none is running: ${workerCommand}`),
  );

  const result = await follow(screen, { verbose: flags.verbose, resume }, async (signal, show) => {
    whenAborted(signal, () => {
      hint.cancel();
      screen.note('Stopping, once its resources are closed. Ctrl-C again leaves at once.');
    });
    const options: EngineOptions = {
      store,
      engine,
      signal,
      onApproval: approvalPrompt(screen),
      onBreak: flags.interactive ? breakPrompt(screen, signal) : undefined,
      onEvent(event) {
        if ('phase' in event) hint.cancel();
        show(event);
      },
    };
    if ('input' in beginning) return flow.run(beginning.input, options);

    const { runId } = beginning;
    const approvals = await decisionsOf(flags, () =>
      engine.waiting(requestOf(flow, runId, options)),
    );
    return flow.resume(runId, { ...options, approvals });
  }).finally(hint.cancel);

  if (flags.json) printJson(result);
  if (result.status === 'completed') {
    if (!flags.json) print(result.results);
    return Exit.done;
  }

  const command = resume(result.runId);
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
