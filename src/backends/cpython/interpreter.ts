import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as z from 'zod';
import { CodewrightError, messageOf, systemCodeOf } from '../../core/errors.js';
import { packageRoot } from '../../core/paths.js';

const single = z.tuple([z.string()]).transform(([value]) => value);

const facts = z.object({
  version: single,
  implementation: single,
  /** Tells apart interpreters that cannot share compiled packages. */
  tag: single,
  /** The base interpreter, even if a virtual environment's was named. */
  executable: single,
  libraryFolders: z.array(z.string()),
  /** The environment's own packages. */
  siteFolders: z.array(z.string()),
  baseSiteFolders: z.array(z.string()),
});

/** A CPython on this machine, as guest/probe.py describes it. */
export type Interpreter = z.infer<typeof facts>;

const DEFAULT_COMMANDS = ['python3', '/usr/bin/python3'];
const OLDEST_MINOR = 10;
const PROBE_TIMEOUT_MS = 30_000;

/** The Python that was named, by its path, command or environment folder, or the first that fits. */
export async function findInterpreter(named: string | undefined): Promise<Interpreter> {
  const problems: string[] = [];
  for (const command of named === undefined ? DEFAULT_COMMANDS : [executableIn(named)]) {
    try {
      return await probe(command);
    } catch (error) {
      problems.push(
        `${command} ${systemCodeOf(error) === 'ENOENT' ? 'was not found' : messageOf(error)}`,
      );
    }
  }

  const advice = `Install CPython 3.${OLDEST_MINOR} or newer, or name one with the \`python\` option (--python).`;
  const code = named === undefined ? 'backend-unavailable' : 'invalid-option';
  throw new CodewrightError(code, `No usable Python: ${problems.join('; ')}. ${advice}`);
}

function executableIn(path: string): string {
  const inside = join(path, 'bin', 'python');
  return existsSync(inside) ? inside : path;
}

async function probe(command: string): Promise<Interpreter> {
  const args = ['-I', '-S', '-B', join(packageRoot, 'guest', 'probe.py')];
  const { stdout } = await promisify(execFile)(command, args, { timeout: PROBE_TIMEOUT_MS }).catch(
    (error) => {
      if (systemCodeOf(error) === 'ENOENT') throw error;
      throw new Error(`failed (${messageOf(error).trim().split('\n').at(-1)})`);
    },
  );

  const rows = stdout.split('\n').map((line) => line.split('\0'));
  const printed = Object.fromEntries(rows.map(([name, ...values]) => [name, values]));
  const found = facts.safeParse(printed).data;
  if (!found) throw new Error('is not Python');
  if (found.implementation !== 'cpython' || Number(found.version.split('.')[1]) < OLDEST_MINOR) {
    throw new Error(`is ${found.implementation} ${found.version}`);
  }
  return found;
}
