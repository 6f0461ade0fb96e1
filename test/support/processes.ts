import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { onTestFinished } from 'vitest';
import { packageRoot } from '../../src/core/paths.js';
import { scratchFolder } from './scratch.js';

export const BUILT_ENTRY = pathToFileURL(join(packageRoot, 'dist', 'index.js')).href;
export const BUILT_COMMAND = join(packageRoot, 'dist', 'cli', 'main.js');

export interface Finished {
  code: number | null;
  stdout: string;
  stderr: string;
}

export interface Started {
  child: ChildProcess;
  /** Settles once stdout or stderr has shown `text`. */
  shows(text: string | RegExp): Promise<void>;
  finished: Promise<Finished>;
}

export interface StartOptions {
  cwd?: string;
  env?: Record<string, string>;
  /** `null` leaves stdin open. */
  input?: string | Uint8Array | null;
  program?: string;
  uid?: number;
}

/** What a test's command or script is given: no model keys, and no checkout to write to. */
export function environmentFor({ cwd, env }: StartOptions): NodeJS.ProcessEnv {
  const { PATH, HOME, CODEWRIGHT_CACHE, XDG_CACHE_HOME, DOCKER_HOST } = process.env;
  const CODEWRIGHT_HOME = cwd === undefined ? scratchFolder() : undefined;
  const all = {
    PATH,
    HOME,
    CODEWRIGHT_CACHE,
    XDG_CACHE_HOME,
    DOCKER_HOST,
    CODEWRIGHT_HOME,
    ...env,
  };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
}

/** Starts Node, or another program. It is killed when the test ends. */
export function start(args: string[], options: StartOptions = {}): Started {
  const { cwd, uid, input = '', program = process.execPath } = options;
  const child = spawn(program, args, { cwd, uid, gid: uid, env: environmentFor(options) });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin.on('error', () => {});
  if (input !== null) child.stdin.end(input);

  const seen = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      seen[name] += text;
      child.emit('shown');
    });
  }
  const finished = once(child, 'close').then(([code]) => ({ code, ...seen }));

  async function shows(text: string | RegExp) {
    const isIn = (all: string) => (typeof text === 'string' ? all.includes(text) : text.test(all));
    while (!isIn(seen.stdout + seen.stderr)) {
      const ended = await Promise.race([once(child, 'shown').then(() => undefined), finished]);
      if (ended) throw new Error(`It ended without showing "${text}": ${JSON.stringify(ended)}`);
    }
  }
  return { child, shows, finished };
}

/** Runs a module that has the built package as `api`. */
export function startScript(source: string, options?: StartOptions): Started {
  const module = `import * as api from ${JSON.stringify(BUILT_ENTRY)};\n${source}`;
  return start(['--input-type=module', '--eval', module], options);
}

/** Windows has no `ps`. This prints the same columns, less itself and the consoles' own processes. */
const WINDOWS_PS = `Get-CimInstance Win32_Process |
  Where-Object { $_.ProcessId -ne $PID -and $_.Name -ne 'conhost.exe' } |
  ForEach-Object { $_.ProcessId, $_.ParentProcessId, 'R', $_.Name -join ' ' }`;

function liveProcesses(): { pid: number; parent: number; command: string }[] {
  const table =
    process.platform === 'win32'
      ? execFileSync('powershell', ['-NoProfile', '-Command', WINDOWS_PS], { encoding: 'utf8' })
      : execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat=,comm='], { encoding: 'utf8' });
  return table
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , state, command]) => !state?.startsWith('Z') && command !== 'ps')
    .map(([pid, parent, , command = '']) => ({
      pid: Number(pid),
      parent: Number(parent),
      command,
    }));
}

function descendantsIn(
  table: ReturnType<typeof liveProcesses>,
  root: number | undefined,
): number[] {
  const found = [root];
  for (const each of found)
    found.push(...table.filter(({ parent }) => parent === each).map(({ pid }) => pid));
  return found.slice(1).map(Number);
}

export function descendantsOf(root: number | undefined, commandPrefix = ''): number[] {
  const table = liveProcesses();
  const named = table
    .filter(({ command }) => command.startsWith(commandPrefix))
    .map(({ pid }) => pid);
  return descendantsIn(table, root).filter((pid) => named.includes(pid));
}

/**
 * Gives a lister of the live processes that this one has started from now on, and of theirs. An
 * older sandbox's fork server may fork a spare at any time, which is not listed.
 */
export function watchDescendants(): () => number[] {
  const before = descendantsOf(process.pid);
  return () =>
    descendantsIn(
      liveProcesses().filter(({ pid }) => !before.includes(pid)),
      process.pid,
    );
}

export function stillAlive(pids: number[]): number[] {
  return liveProcesses()
    .map(({ pid }) => pid)
    .filter((pid) => pids.includes(pid));
}

/** The variables that a started process needs in order to reach a package index as this one does. */
export function networkSettings(): Record<string, string> {
  const isNeeded = (name: string) => /^(PIP|UV|SSL)_|_PROXY$|CA_(CERTS|BUNDLE)$/i.test(name);
  return Object.fromEntries(
    Object.entries(process.env).flatMap(([name, value]) =>
      value && isNeeded(name) ? [[name, value]] : [],
    ),
  );
}
