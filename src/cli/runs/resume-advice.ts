/** What the user is told of how to go on with a run. */
import { printable } from '../../core/text.js';
import type { ToolCall } from '../../kernel/mediator.js';
import type { AgentFlags } from '../flags.js';
import { argumentLines } from '../terminal/approval-prompt.js';
import type { Screen } from '../terminal/screen.js';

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
