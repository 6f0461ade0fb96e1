import { existsSync, realpathSync } from 'node:fs';
import { basename, posix, resolve } from 'node:path';
import { CodewrightError, messageOf, systemCodeOf } from '../core/errors.js';

/** A host file or folder that kernels can read at `target`. */
export interface Mount {
  source: string;
  target: string;
}

const KERNEL_OWN_FOLDER = /^\/(bin|dev|etc|home|lib\w*|opt|proc|run|sbin|sys|tmp|usr|work)?(\/|$)/;
// A mount at its own path may lie within any other of those.
const NEVER_A_TARGET = /^\/((proc|sys|dev(?!\/shm\/))(\/|$)|[^/]*$)/;

/** Models are trained to keep their files here, so it leads to the working folder where it can. */
export const FAMILIAR_FOLDER = '/mnt/data';

/** Whether no mount has taken the {@link FAMILIAR_FOLDER}. */
export function isFamiliarFolderFree(mounts: readonly Mount[]): boolean {
  return !mounts.some(
    ({ target }) => isWithin(target, FAMILIAR_FOLDER) || isWithin(FAMILIAR_FOLDER, target),
  );
}

/** Resolves each source, and checks that the targets are free. */
export function resolveMounts(given: readonly (string | Mount)[]): Mount[] {
  const mounts: Mount[] = [];
  for (const each of given) {
    const path = typeof each === 'string' ? each : each.source;
    const asked = typeof each === 'string' ? `/mnt/${basename(resolve(path))}` : each.target;
    const target = posix.normalize(asked).replace(/(?<=.)\/$/, '');
    const source = realSource(path);
    const isFree =
      !KERNEL_OWN_FOLDER.test(target) ||
      (isInPlace({ source, target }) && !NEVER_A_TARGET.test(target));

    if (!target.startsWith('/') || target.includes('\0') || !isFree) {
      const problem = `${JSON.stringify(asked)} is no place for it. Use a path such as /mnt/data`;
      throw refusal(path, problem);
    }
    const rival = mounts.find(
      (other) => isWithin(target, other.target) || isWithin(other.target, target),
    );
    if (rival) throw refusal(path, `${rival.target} is taken. Give it a target of its own`);
    mounts.push({ source, target });
  }
  return mounts;
}

/** Whether a mount's target leads to its source on the host too. Every jail can keep such a path. */
export function isInPlace({ source, target }: Mount): boolean {
  return existsSync(target) && realpathSync(target) === source;
}

/** Whether `path` is `folder` or lies under it. Both are absolute POSIX paths. */
export function isWithin(path: string, folder: string): boolean {
  return `${path}/`.startsWith(folder.endsWith('/') ? folder : `${folder}/`);
}

/** The error for a mount that a kernel's user cannot read. `why` says who that is. */
export function unreadableMount(path: string, why: string): CodewrightError {
  const message = `Kernels cannot read ${JSON.stringify(path)}. ${why}. Let others read it: chmod -R o+rX`;
  return new CodewrightError('mount-failed', message);
}

function realSource(path: string): string {
  // Node takes it for the current folder, which an unset variable must not lay open.
  if (path === '') throw refusal(path, 'the path is empty. For the current folder, use "."');
  try {
    return realpathSync(path);
  } catch (error) {
    const isMissing = systemCodeOf(error) === 'ENOENT';
    throw refusal(path, isMissing ? 'there is no such file or folder' : messageOf(error));
  }
}

function refusal(path: string, problem: string): CodewrightError {
  return new CodewrightError('mount-failed', `Cannot mount ${JSON.stringify(path)}: ${problem}.`);
}
