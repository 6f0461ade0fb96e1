import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { checkFrom } from '../agent/restore-point.js';
import { settingsOf } from '../backends/options.js';
import { CodewrightError } from '../core/errors.js';
import { printable, truncate } from '../core/text.js';
import { loadFiles } from '../kernel/files.js';
import { Exit, Interrupted } from './exit.js';
import type { AgentFlags } from './flags.js';
import { followAgent, openAgent } from './run.js';
import type { CommandStore, Session } from './session.js';
import type { Screen } from './terminal/screen.js';

/** Takes a line as a task or as `/rewind`, and gives an exit status. */
type TakeTurn = (line: string) => Promise<number>;

const REWIND = /^\s*\/rewind(?:\s+(.*?))?\s*$/;
const FAREWELL = /^\s*\/?(exit|quit)\s*$/;
const MAX_TASK_CHARS = 60;

/** `codewright chat`. Each line is a turn. */
export async function chat(session: Session, given: AgentFlags): Promise<number> {
  const { screen } = session;
  const { conversation = randomUUID() } = given;
  const flags = { ...given, conversation };
  const { agent, store, sandbox } = await openAgent(session, flags);
  // Before anyone has typed a task for nothing.
  let files = await loadFiles(flags.file ?? [], settingsOf(sandbox).limits.diskMb * 2 ** 20);

  const takeTurn: TakeTurn = (line) => {
    if (REWIND.test(line)) return rewind(line, { store, conversation, screen });
    return followAgent(session, flags, async function* (signal) {
      for await (const event of agent.stream(line, { conversation, files, signal })) {
        // A turn that is stopped before it starts leaves the files for the next.
        if (event.type === 'run-start') files = [];
        yield event;
      }
    });
  };
  return process.stdin.isTTY ? talk(takeTurn, screen, conversation) : takeTurns(takeTurn);
}

/** `/rewind` takes back the last turn, and `/rewind 3` the last three. */
async function rewind(
  line: string,
  { store, conversation, screen }: { store: CommandStore; conversation: string; screen: Screen },
): Promise<number> {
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
    if (last) await checkFrom(store.storage, last);
  } catch (error) {
    if (error instanceof CodewrightError) return refuse(error.message);
    throw error;
  }
  await store.memory.replace?.(conversation, kept);
  const task = last && (await store.getRun(last.runId))?.task;
  const place = task ? `after "${truncate(task.trim(), MAX_TASK_CHARS)}"` : 'at the start';
  screen.note(`Variables, files and history are as they were ${place}.`);
  return Exit.done;
}

/** With a person: Ctrl-C or a model's failure ends only the turn, so the variables are not lost. */
async function talk(takeTurn: TakeTurn, screen: Screen, conversation: string): Promise<number> {
  screen.note(
    'Variables last between turns. Ctrl-C stops a turn, /rewind takes one back, and Ctrl-D leaves.',
  );
  const history: string[] = [];

  for (let task = await ask(history); task !== undefined; task = await ask(history)) {
    if (!task) continue;
    try {
      await takeTurn(task);
    } catch (error) {
      if (error instanceof Interrupted && error.signal === 'SIGINT') screen.line('Stopped.');
      else if (error instanceof CodewrightError && error.code.startsWith('model-')) {
        screen.line(screen.colors.red(printable(error.message)));
      } else throw error;
    }
    screen.line();
  }
  if (history.length > 0)
    screen.note(`To come back: codewright chat --conversation ${conversation}`);
  return Exit.done;
}

/** From a pipe or a file. */
async function takeTurns(takeTurn: TakeTurn): Promise<number> {
  let exitCode: number = Exit.done;
  for await (const task of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    if (FAREWELL.test(task)) break;
    const turn = task.trim() ? await takeTurn(task) : Exit.done;
    exitCode ||= turn;
  }
  return exitCode;
}

/** Readline is open only at the prompt. At other times Ctrl-C must be a signal, not a key. */
function ask(history: string[]): Promise<string | undefined> {
  const reader = createInterface({ input: process.stdin, output: process.stderr, history });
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
      resolve(lines.length === 0 || FAREWELL.test(task) ? undefined : task);
    });
    reader.prompt();
  });
}
