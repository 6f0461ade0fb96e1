import { randomBytes } from 'node:crypto';
import { mkdirSync, realpathSync } from 'node:fs';
import { CodewrightError, messageOf } from '../../core/errors.js';

/** Makes the host folder that `workDir` names, if it is missing, and gives its real path. */
export function makeWorkDir(path: string): string {
  try {
    mkdirSync(path, { recursive: true });
    return realpathSync(path);
  } catch (cause) {
    const message = `workDir must be a folder: ${messageOf(cause)}.`;
    throw new CodewrightError('invalid-option', message, { cause });
  }
}

/** Names a kernel's own folders, as guest/codewright_guest/supervisor/scratch.py expects. */
export function newScratchId(): string {
  return randomBytes(6).toString('hex');
}
