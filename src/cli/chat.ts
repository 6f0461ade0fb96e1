import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { checkFrom } from '../agent/restore-point.js';
import { settingsOf } from '../backends/options.js';
import { CodewrightError } from '../core/errors.js';
import { printable, truncate } from '../core/text.js';
import { type LoadedFile, loadFiles } from '../kernel/files.js';
import { Exit, Interrupted, interruptible } from './exit.js';
import type { AgentFlags } from './flags.js';
import { follow, type TerminalAgent, withTerminalAgent } from './terminal-agent.js';

const REWIND = /^\s*\/rewind(?:\s+(.*?))?\s*$/;
const MAX_TASK_CHARS = 60;

/** `codewright chat`. Each line is a turn. */
export function chat(given: AgentFlags): Promise<number> {
  const flags = { ...given, conversation: given.conversation ?? randomUUID() };
  return withTerminalAgent(flags, async (terminal) => {
    // Before anyone has typed a task for nothing.
    const files = await loadFiles(
      flags.file ?? [],
      settingsOf(terminal.sandbox).limits.diskMb * 2 ** 20,
    );
    return process.stdin.isTTY ? talk(terminal, files) : takeTurns(terminal, files);
  });
}

/** `/rewind` takes back the last turn, and `/rewind 3` the last three. Gives an exit status. */
async function rewind({ store, screen, flags }: TerminalAgent, line: string): Promise<number> {
  const { conversation = '' } = flags;
  const turns = await store.memory.load(conversation);
  const count = Number(REWIND.exec(line)?.[1] || 1);
  const refuse = (problem: string) => {
    screen.line(screen.colors.red(printable(problem)));
    return Exit.failed;
  };
  if (turns.length === 0) return refuse('There is no turn to take back.');
  if (!Number.isInteger(count) || count < 1 || count > turns.length) {
    return refuse(`Give /rewind how many turns to take back, from 1 to ${turns.length}.`);
  }

  const kept = turns.slice(0, -count);
  const last = kept.at(-1);
  try {
    if (last) checkFrom(store.storage, last);
  } catch (error) {
    if (error instanceof CodewrightError) return refuse(error.message);
    throw error;
  }
  await store.memory.replace?.(conversation, kept);
  const task = last && (await store.getRun(last.runId))?.task;
  const place = task ? `after "${truncate(task.trim(), MAX_TASK_CHARS)}"` : 'at the start';
  screen.line(
    screen.colors.dim(printable(`Variables, files and history are as they were ${place}.`)),
  );
  return Exit.done;
}

/** Empties `files` once a run has them. A turn may be stopped before that. */
function takeTurn(terminal: TerminalAgent, task: string, files: LoadedFile[]) {
  if (REWIND.test(task)) return rewind(terminal, task);
  const { agent, flags } = terminal;
  const options = { conversation: flags.conversation, files: [...files] };

  async function* events(signal: AbortSignal) {
    for await (const event of agent.stream(task, { ...options, signal })) {
      if (event.type === 'run-start') files.length = 0;
      yield event;
    }
  }
  return interruptible((signal) => follow(terminal, events(signal)));
}

/** With a person: Ctrl-C or a model's failure ends only the turn, so the variables are not lost. */
async function talk(terminal: TerminalAgent, files: LoadedFile[]): Promise<number> {
  const { screen, flags } = terminal;
  screen.line(
    screen.colors.dim(
      'Variables last between turns. Ctrl-C stops a turn, /rewind takes one back, and Ctrl-D leaves.',
    ),
  );
  const history: string[] = [];

  for (let task = await ask(history); task !== undefined; task = await ask(history)) {
    if (!task.trim()) continue;
    try {
      await takeTurn(terminal, task, files);
    } catch (error) {
      if (error instanceof Interrupted && error.signal === 'SIGINT') screen.line('Stopped.');
      else if (error instanceof CodewrightError && error.code.startsWith('model-')) {
        screen.line(screen.colors.red(printable(error.message)));
      } else throw error;
    }
    screen.line();
  }
  if (history.length > 0) {
    screen.line(
      screen.colors.dim(
        printable(`To come back: codewright chat --conversation ${flags.conversation}`),
      ),
    );
  }
  return Exit.done;
}

/** From a pipe or a file. */
async function takeTurns(terminal: TerminalAgent, files: LoadedFile[]): Promise<number> {
  let exitCode: number = Exit.done;
  for await (const task of createInterface({
    input: process.stdin,
    crlfDelay: Number.POSITIVE_INFINITY,
  })) {
    if (!task.trim()) continue;
    if (isFarewell(task)) break;
    const turn = await takeTurn(terminal, task, files);
    exitCode ||= turn;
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
