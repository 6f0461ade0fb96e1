/** Runs the host's git to read a repository, in such a way that the repository can run nothing. */
import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { devNull, homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { placesOnPath } from '../../core/paths.js';

// A partial clone would fetch what it lacks, with the programs that its settings name.
const INERT = ['core.fsmonitor=', `core.hooksPath=${devNull}`, 'protocol.allow=never'];
const INERT_VARIABLES = {
  GIT_ALLOW_PROTOCOL: '',
  GIT_NO_LAZY_FETCH: '1',
  GIT_NO_REPLACE_OBJECTS: '1',
  GIT_OPTIONAL_LOCKS: '0',
  LC_ALL: 'C',
};
// Git sets others, such as GIT_DIR, for a hook, from which this process may have been started.
const USERS_OWN = /^(?!GIT_)|^GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_|VALUE_)|EXEC_PATH)/;

/** Gives what a command prints. Text in and out has a character for each byte, as names may need. */
export async function git(folder: string, args: string[], input = ''): Promise<string> {
  const program = placesOnPath(process.platform === 'win32' ? 'git.exe' : 'git').find(existsSync);
  if (!program) throw new Error('git is not installed');
  const own = Object.entries(process.env).filter(([name]) => USERS_OWN.test(name));
  const child = spawn(program, [...INERT.flatMap((each) => ['-c', each]), ...args], {
    cwd: folder,
    env: { ...Object.fromEntries(own), ...INERT_VARIABLES },
    windowsHide: true,
  });
  const ended = new Promise((done, fail) => child.on('close', done).on('error', fail));
  child.stdin.on('error', () => {}).end(input, 'latin1');

  const [printed, complaint, code] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    ended,
  ]);
  if (code === 0) return printed.toString('latin1');
  throw new Error(`git said: ${complaint.trim().split('\n')[0]}`);
}

/** A name that {@link git} printed, as text. */
export function decodeName(bytes: string): string {
  return /^[ -~]*$/.test(bytes) ? bytes : Buffer.from(bytes, 'latin1').toString();
}

/** The file of the user's own rules for what to ignore everywhere. */
export async function globalRulesFor(folder: string): Promise<string> {
  const named = await git(folder, ['config', '--path', 'core.excludesFile']).catch(() => '');
  if (named.trim()) return resolve(folder, decodeName(named.replace(/\n$/, '')));
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git', 'ignore');
}
