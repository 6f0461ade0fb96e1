/** Following a run of any kind, and how the user goes on with one that has stopped short. */
import { printable } from '../../core/text.js';
import type { Decision, ToolCall } from '../../kernel/call-handler.js';
import type { RunEvent } from '../../runs/events.js';
import { isPostgresUrl } from '../../runs/store.js';
import { interruptible, UsageError } from '../exit.js';
import type { AgentFlags, DecisionFlags } from '../flags.js';
import { say } from '../terminal/print-result.js';
import { RunView } from '../terminal/run-view.js';
import { argumentLines, type Screen } from '../terminal/screen.js';

/**
 * Draws the events that `work` shows, until it ends or Ctrl-C stops it. If it throws once its run
 * has begun, the user is told the command that `resume` gives.
 */
export async function follow<Result>(
  screen: Screen,
  { verbose, resume }: { verbose?: boolean; resume(runId: string): string },
  work: (signal: AbortSignal, show: (event: RunEvent) => void) => Promise<Result>,
): Promise<Result> {
  const view = new RunView(screen, verbose);
  try {
    return await interruptible((signal) => work(signal, view.show)).finally(() => screen.settle());
  } catch (error) {
    if (view.runId) sayHowToGoOn(screen, resume(view.runId));
    throw error;
  }
}

/** The flag that sets a value: `--task-queue` for `taskQueue`, and `--no-config` for `false`. */
export function flagFor(name: string, value?: unknown): string {
  return `--${value === false ? 'no-' : ''}${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`;
}

/** A command that can be pasted into a shell, with those of the flags that have a value. */
export function commandLine(
  words: string[],
  flags: Record<string, string | boolean | undefined> = {},
): string {
  const given = Object.entries(flags).flatMap(([name, value]) => {
    if (value === undefined) return [];
    return typeof value === 'string'
      ? [flagFor(name), withoutPassword(value)]
      : flagFor(name, value);
  });
  const quoted = (word: string) =>
    /^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return printable(['codewright', ...words, ...given].map(quoted).join(' '));
}

/** A command that is printed often ends up in a log. */
function withoutPassword(value: string): string {
  if (!isPostgresUrl(value)) return value;
  // Not by `URL`, which refuses the form that names a socket.
  return value.replace(/^(\w+:\/\/[^:/@]*):.*@/, '$1@').replace(/(?<=[?&])password=[^&]*&?/, '');
}

/** `codewright resume`, for a run in that store. */
export function resumeCommand(runId: string, { store, config }: AgentFlags): string {
  // `.env` may name another home, and with it another store.
  return commandLine(['resume', runId], !store && config === false ? { config } : { store });
}

/** Lists the calls that wait, and how `command` decides them. */
export function printPause(approvals: ToolCall[], command: string): void {
  say('The run is paused until these calls are decided:');
  for (const call of approvals) say(`  ${call.tool} (${call.id})`, ...argumentLines(call));
  say(`${command} --approve`, `${command} --deny`);
}

/** For a run that was stopped or failed, and that `command` takes up again. */
export function sayHowToGoOn(screen: Screen, command: string): void {
  screen.note(`To go on with this run: ${command}`);
}

/** Throws if the flags qualify a decision, and make none. */
export function checkDecisionFlags({ approve, deny, reason, call }: DecisionFlags): void {
  if ((reason || call) && !approve && !deny) {
    throw new UsageError('--reason and --call go with --approve or --deny.');
  }
}

/** For the calls that wait now, and for no later one. */
export async function decisionsOf(
  { approve = false, deny, reason, call }: DecisionFlags,
  findWaiting: () => string[] | Promise<string[]>,
): Promise<Record<string, Decision>> {
  if (!approve && !deny) return {};
  const waiting = await findWaiting();
  if (waiting.length === 0) {
    throw new UsageError(
      'No call of that run is waiting, so nothing was decided. To go on with it, leave out --approve and --deny.',
    );
  }
  const decision = { approved: approve, reason: reason ?? (deny ? 'the user said no' : undefined) };
  return Object.fromEntries((call ?? waiting).map((id) => [id, decision]));
}
