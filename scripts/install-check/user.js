import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';

/** Root hides mistakes about permissions, so under root the user is `nobody`. */
const NOBODY = process.getuid?.() === 0 ? 65534 : undefined;

/** @typedef {ReturnType<typeof newUser>} User */

/**
 * Someone with an empty home folder, who works in `project`.
 * @param {{ home: string, project: string, env: NodeJS.ProcessEnv }} setting
 */
export function newUser({ home, project, env }) {
  mkdirSync(home);
  if (NOBODY) execFileSync('chown', ['-R', `${NOBODY}:${NOBODY}`, home, project]);
  const folders = [dirname(process.execPath), join(project, 'node_modules', '.bin'), '/usr/bin'];
  const PATH = [...folders, process.env.PATH].join(delimiter);

  /** @param {string[]} command */
  function start([program = '', ...args], input = '') {
    const running = promisify(execFile)(program, args, {
      cwd: project,
      env: { ...env, PATH, HOME: home, CODEWRIGHT_HOME: join(home, 'data') },
      uid: NOBODY,
      gid: NOBODY,
      timeout: 600_000,
    });
    running.child.stdin?.on('error', () => {}).end(input);
    return running;
  }

  return {
    start,
    /** Gives the command's stdout, or throws if it fails. @param {string[]} args */
    codewright: async (args, input = '') => (await start(['codewright', ...args], input)).stdout,
    /** @param {string} name @param {string} text */
    write: (name, text) => writeFileSync(join(project, name), text),
  };
}
