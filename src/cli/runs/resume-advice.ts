/** How to go on with a run: what the user is told, and what `--approve` and `--deny` decide. */
import { printable } from '../../core/text.js';
import type { Decision, ToolCall } from '../../kernel/call-handler.js';
import { UsageError } from '../exit.js';
import type { AgentFlags, DecisionFlags } from '../flags.js';
import type { Screen } from '../terminal/screen.js';
import { argumentLines } from '../terminal/screen.js';

/** A command that can be pasted into a shell. */
export function commandLine(words: string[]): string {
  const quoted = (word: string) =>
    /^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return printable(['codewright', ...words].map(quoted).join(' '));
}

/** `codewright resume`, for a run in that store. */
export function resumeCommand(runId: string, { store, config }: AgentFlags): string {
  if (store) return commandLine(['resume', runId, '--store', store]);
  // `.env` may name another home, and with it another store.
  return commandLine(['resume', runId, ...(config === false ? ['--no-config'] : [])]);
}

/** Lists the calls that wait, and how `command` decides them. */
export function printPause(approvals: ToolCall[], command: string): void {
  const lines = [
    'The run is paused until these calls are decided:',
    ...approvals.flatMap((call) => [
      printable(`  ${call.tool} (${call.id})`),
      ...argumentLines(call),
    ]),
    `${command} --approve`,
    `${command} --deny`,
  ];
  process.stderr.write(`${lines.join('\n')}\n`);
}

/** For a run that was stopped or failed, and that `command` takes up again. */
export function sayHowToGoOn(screen: Screen, command: string): void {
  screen.line(screen.colors.dim(`To go on with this run: ${command}`));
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
