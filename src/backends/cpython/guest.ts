/** What the backends that start our guest on a real CPython share. */
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { CodewrightError, messageOf } from '../../core/errors.js';
import { packageRoot } from '../../core/paths.js';
import { GUEST_VARIABLES } from './interpreter.js';

const GUEST = join(packageRoot, 'guest');
const PACKAGE = 'codewright_guest';

/** The command that runs one of the guest's modules. */
export function guestCommand(python: string, module: string, settings: object): string[] {
  const bootstrap = readFileSync(join(GUEST, 'bootstrap.py'), 'utf8');
  return [python, '-c', bootstrap, module, JSON.stringify(settings)];
}

/** What that command first reads: a NUL, a 32-bit length, and each file's text by name, as JSON. */
export function guestSource({ withTimeZones }: { withTimeZones: boolean }): Buffer {
  const files: Record<string, string> = {};
  for (const name of readdirSync(join(GUEST, PACKAGE), { recursive: true, encoding: 'utf8' })) {
    if (!name.endsWith('.py')) continue;
    const text = readFileSync(join(GUEST, PACKAGE, name), 'utf8');
    files[`${PACKAGE}/${name.replaceAll('\\', '/')}`] = text;
  }
  if (withTimeZones) {
    const archive = readFileSync(join(GUEST, 'data', 'tzdata.zip'), 'base64');
    files[`${PACKAGE}/time_zones.py`] = `ARCHIVE = "${archive}"`;
  }

  const body = Buffer.from(JSON.stringify(files));
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(body.length, 1);
  return Buffer.concat([prefix, body]);
}

/** What lets `git commit` work for a user who has no settings. */
export function gitSettings(): string {
  return readFileSync(join(GUEST, 'data', 'etc', 'gitconfig'), 'utf8');
}

/** The variables to add to a container's own. Those win, but for the hash seed. */
export function variablesBeside(own: readonly string[] | null | undefined): string[] {
  const taken = new Set(own?.map((pair) => pair.split('=')[0]));
  taken.delete('PYTHONHASHSEED');
  return Object.entries(GUEST_VARIABLES)
    .filter(([name]) => !taken.has(name))
    .map(([name, value]) => `${name}=${value}`);
}

/** Makes the host folder that `workDir` names, if it is missing, and gives its real path. */
export function makeWorkDir(path: string): string {
  try {
    mkdirSync(path, { recursive: true });
    return realpathSync(path);
  } catch (cause) {
    const message = `workDir must be a folder: ${messageOf(cause)}.`;
    throw new CodewrightError('mount-failed', message, { cause });
  }
}

/** Names a kernel's own folders, as guest/codewright_guest/supervisor/scratch.py expects. */
export function newScratchId(): string {
  return randomBytes(6).toString('hex');
}
