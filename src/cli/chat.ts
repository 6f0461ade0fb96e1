import { createInterface } from 'node:readline';
import { CodewrightError } from '../core/errors.js';
import { printable } from '../core/terminal-text.js';
import { loadFiles } from '../sandbox/kernel-files.js';
import { settingsOf } from '../sandbox/options.js';
import { Exit, Interrupted, interruptible } from './exit.js';
import { type AgentFlags, sandboxOptionsOf } from './flags.js';
import { openTerminalAgent, solve, type TerminalAgent } from './run.js';

/** `codewright chat`. Each line is a turn. */
export async function chat(flags: AgentFlags): Promise<number> {
  const terminal = await openTerminalAgent(flags);
  try {
    // Before anyone has typed a task for nothing.
    await loadFiles(flags.file ?? [], settingsOf(sandboxOptionsOf(flags)).limits.diskMb * 2 ** 20);
    return await (process.stdin.isTTY ? talk(terminal) : takeTurns(terminal));
  } finally {
    await terminal.agent.close();
  }
}

/** With a person: Ctrl-C or a model's failure ends only the turn, so the variables are not lost. */
async function talk(terminal: TerminalAgent): Promise<number> {
  const { screen, flags } = terminal;
  screen.line(
    screen.colors.dim('Variables last between turns. Ctrl-C stops a turn; Ctrl-D leaves.'),
  );
  const history: string[] = [];
  let files = flags.file;

  for (let task = await ask(history); task !== undefined; task = await ask(history)) {
    if (!task.trim()) continue;
    const options = { conversation: 'chat', files };
    try {
      await interruptible((signal) => solve(terminal, task, { ...options, signal }));
    } catch (error) {
      if (error instanceof Interrupted && error.signal === 'SIGINT') screen.line('Stopped.');
      else if (error instanceof CodewrightError && error.code.startsWith('model-')) {
        screen.line(screen.colors.red(printable(error.message)));
      } else throw error;
    }
    files = undefined;
    screen.line();
  }
  return Exit.done;
}

/** From a pipe or a file. */
async function takeTurns(terminal: TerminalAgent): Promise<number> {
  let files = terminal.flags.file;
  let exitCode: number = Exit.done;
  for await (const task of createInterface({
    input: process.stdin,
    crlfDelay: Number.POSITIVE_INFINITY,
  })) {
    if (!task.trim()) continue;
    if (isFarewell(task)) break;
    const options = { conversation: 'chat', files };
    const turn = await interruptible((signal) => solve(terminal, task, { ...options, signal }));
    exitCode ||= turn;
    files = undefined;
  }
  return exitCode;
}

/** Readline is open only at the prompt. At other times Ctrl-C must be a signal, not a key. */
function ask(history: string[]): Promise<string | undefined> {
  const reader = createInterface({
    input: process.stdin,
    output: process.stderr,
    history,
    prompt: '> ',
  });
  // Lines that arrive together were pasted, and are one task.
  const lines: string[] = [];
  return new Promise((resolve) => {
    reader.on('line', (line) => {
      if (lines.push(line) > 1) return;
      setImmediate(() => {
        lines.push(reader.line);
        reader.close();
      });
    });
    reader.on('SIGINT', () => {
      if (reader.line === '') process.stderr.write('\nCtrl-D leaves.\n');
      reader.write(null, { ctrl: true, name: 'e' });
      reader.write(null, { ctrl: true, name: 'u' });
    });
    reader.on('close', () => {
      const task = lines.join('\n').trim();
      if (lines.length === 0) process.stderr.write('\n');
      resolve(lines.length === 0 || isFarewell(task) ? undefined : task);
    });
    reader.prompt();
  });
}

function isFarewell(line: string): boolean {
  return /^\/?(exit|quit)$/.test(line.trim());
}
