import type { Command } from 'commander';
import {
  type AgentFlags,
  addBehaviourFlags,
  addKeepingFlags,
  collect,
  countingNumber,
  SHOWS_STACK,
  wholeNumber,
} from '../flags.js';

/** The flags of `codewright serve`. */
export interface ServeFlags extends Omit<AgentFlags, 'workflow' | 'out'> {
  port?: number;
  host?: string;
  token?: string;
  allowHost?: string[];
  allowOrigin?: string[];
  workflow?: string[];
  concurrency?: number;
  queue?: number;
  upload?: number;
  drain?: number;
}

/** Declares `codewright serve`. It succeeds or throws. */
export function addServeCommand(command: Command): void {
  command
    .description('serve an HTTP API and a web console, until stopped')
    .option('--port <number>', 'by default 7411; 0 takes any that is free', wholeNumber)
    .option('--host <address>', 'where to listen; by default 127.0.0.1')
    .option('--token <text>', 'what clients must send; by default CODEWRIGHT_TOKEN, or a new one')
    .option('--allow-host <name>', 'also answer to this name; repeatable', collect)
    .option('--allow-origin <url>', "let this site's pages call the API; repeatable", collect)
    .option('--workflow <file>', 'also serve the workflow of this file; repeatable', collect)
    .option('--concurrency <count>', 'how many runs at once; by default 8', countingNumber)
    .option('--queue <count>', 'how many more may wait; by default 100', wholeNumber)
    .option('--upload <mb>', "the limit on a task's files; by default 25", countingNumber)
    .option('--drain <seconds>', 'how long runs get to end at shutdown; by default 10', wholeNumber)
    .option('--json', 'print { url, token } as one line of JSON, once it listens');
  addBehaviourFlags(addKeepingFlags(command), SHOWS_STACK).action(async (flags) =>
    (await import('./serve.js')).serve(flags),
  );
}
