/** Which of a kernel's edits are never applied to the host's folder, and why. */
import { existsSync, realpathSync } from 'node:fs';
import { join, posix, relative, sep } from 'node:path';
import ignore from 'ignore';
import type { Baseline } from './baseline.js';
import type { Edit } from './edits.js';
import { MoveFinder } from './moves.js';
import { WITHHELD } from './repository.js';
import { CACHES } from './rules.js';
import {
  foldersOf,
  gitModeOf,
  isInGit,
  isWritableName,
  Mode,
  SET_ASIDE,
  type Version,
} from './version.js';

const caches = ignore({ allowRelativePaths: true }).add(CACHES);
const STAND_IN = Buffer.from(WITHHELD);

/** Why an edit is no change to the host's folder: empty if that needs no saying. Undefined if it is one. */
export function whyLeftOut(
  { name, mode, target = '' }: Edit,
  baseline: Baseline,
  root: string,
): string | undefined {
  const kind = gitModeOf(mode);
  const isNew = !baseline.files.has(name);
  if (isInGit(name) || (isNew && kind === Mode.folder)) return '';
  if (!isWritableName(name)) return 'the host cannot have a file of that name';
  if (name.startsWith(SET_ASIDE))
    return 'it was set aside, as the file had changed on the host too';
  if (isNew && baseline.rules.isKeptOut(name)) {
    const isNotable = kind !== Mode.gone && !caches.test(name).ignored;
    return isNotable ? 'its name is kept out of the workspace' : '';
  }
  if (kind === Mode.link && !(leadsInside(name, target) && staysIn(root, name, target)))
    return 'it is a link that is absolute, or leads out of the workspace';
  return undefined;
}

/** Tells why a change would lose what the code meant to keep. `staying` are the edits that are left out. */
export function lossFinder(staying: Edit[], read: (edit: Edit) => Promise<Version | undefined>) {
  const moves = new MoveFinder(staying, read);

  return async (name: string, { data }: Version, to: Version): Promise<string | undefined> => {
    if (to.data.equals(STAND_IN)) return 'it holds the stand-in for a file that is kept out';
    const movedTo = to.mode === Mode.gone ? await moves.find(name, data) : undefined;
    return movedTo && `it was moved to ${JSON.stringify(movedTo)}, which is left out`;
  };
}

/** After a name, `..` could climb from wherever another link has led. So it may only come first. */
function leadsInside(name: string, target: string): boolean {
  const [, up = '', rest = ''] = /^((?:\.\.(?:\/|$))*)(.*)$/s.exec(target) ?? [];
  const down = rest.split('/').filter((part, index) => part !== '.' && (part || index === 0));
  const isPlain = rest === '' ? up !== '' : down.every(isWritableName);
  return isPlain && Math.ceil(up.length / 3) <= foldersOf(name).length;
}

/** The host's folder may have links of its own on the way. */
function staysIn(root: string, name: string, target: string): boolean {
  const way = posix.join(posix.dirname(name), Buffer.from(target, 'latin1').toString(), '/');
  const reached = foldersOf(way)
    .map((each) => join(root, each))
    .findLast(existsSync);
  const real = relative(root, realpathSync(reached ?? root)).replaceAll(sep, '/');
  return real === '' || isWritableName(real);
}
