/** Runs guest/probe.py. This imports little, so that a command can begin it while the rest loads. */
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { packageRoot } from '../../core/paths.js';

/** The Pythons to try when none is named, in order. */
export const DEFAULT_COMMANDS = ['python3', '/usr/bin/python3'] as const;

const TIMEOUT_MS = 30_000;

let ahead: { situation: string; printed: Promise<string> } | undefined;

/** What the probe prints under this Python. */
export function runProbe(command: string): Promise<string> {
  const begun = ahead;
  ahead = undefined;
  if (begun?.situation === situationOf(command)) return begun.printed;

  const args = ['-I', '-S', '-B', join(packageRoot, 'guest', 'probe.py')];
  return promisify(execFile)(command, args, { timeout: TIMEOUT_MS }).then(({ stdout }) => stdout);
}

/** Begins the probe that a sandbox with the default settings would wait for first. */
export function probeAhead(): void {
  if (process.platform !== 'linux') return;
  const [command] = DEFAULT_COMMANDS;
  ahead = { situation: situationOf(command), printed: runProbe(command) };
  ahead.printed.catch(() => {});
}

/** A version manager chooses a Python by the folder and the variables, which `.env` may add to. */
function situationOf(command: string): string {
  return JSON.stringify([command, process.cwd(), process.env]);
}
