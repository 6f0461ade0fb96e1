import { onTestFinished } from 'vitest';
import { type ServerReply, startModelServer } from './model-server.js';
import { BUILT_COMMAND, type StartOptions, start } from './processes.js';

/** Starts the built command. */
export const codewright = (args: string[], options?: StartOptions) =>
  start([BUILT_COMMAND, ...args], options);

/** The flags that reach a scripted server, which is closed when the test ends. */
export async function modelFlags(replies: ServerReply[]): Promise<string[]> {
  const { model, close } = await startModelServer(replies);
  onTestFinished(close);
  return ['--model', model.name, '--base-url', model.baseUrl];
}

// Node cannot make a terminal, so Python's `pty` stands between the test and the command.
const IN_TERMINAL =
  'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';

/** Starts the built command on a terminal. What is written to its stdin is typed. */
export function codewrightOnTerminal(args: string[]) {
  const options = { program: 'python3', input: null, env: { TERM: 'xterm' } };
  return start(['-c', IN_TERMINAL, process.execPath, BUILT_COMMAND, ...args], options);
}
