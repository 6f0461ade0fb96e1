import { spawn } from 'node:child_process';
import { whenAborted } from '../../../core/timing.js';

/** A program to run, with no shell. `env` is added to the host's own. */
export interface Command {
  program: string;
  args: string[];
  env?: NodeJS.ProcessEnv;
}

/** How a program ended. `output` is the end of its stdout and stderr together. */
export interface Outcome {
  succeeded: boolean;
  output: string;
}

const MAX_OUTPUT_CHARS = 65_536;

/** Runs a command to its end. An abort kills it, and is thrown once it can write no more. */
export function runCommand({ program, args, env }: Command, signal: AbortSignal): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, {
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
      windowsHide: true,
    });

    let output = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text: string) => {
        output = (output + text).slice(-MAX_OUTPUT_CHARS);
      });
    }

    const listener = whenAborted(signal, () => {
      child.kill('SIGKILL');
      // Its own children may hold the pipes open.
      child.stdout.destroy();
      child.stderr.destroy();
    });
    child.on('error', (cause) => {
      reject(new Error(`${program} did not start (${cause.message}).`, { cause }));
    });
    child.on('close', (code) => {
      listener.cancel();
      if (signal.aborted) reject(signal.reason);
      else resolve({ succeeded: code === 0, output });
    });
  });
}
