import { mkdir } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { lock } from 'proper-lockfile';
import { CodewrightError, systemCodeOf } from './errors.js';
import type { Job } from './progress.js';

const POLL_MS = 250;

const DISK_PROBLEMS: Record<string, string> = {
  ENOSPC: 'the disk is full',
  EDQUOT: 'the disk quota is used up',
  EROFS: 'the disk is read-only',
  EACCES: 'permission is denied',
  EPERM: 'permission is denied',
  ENOTDIR: 'part of that path is not a folder',
};

/**
 * Runs `write` as the only writer of a cache folder, among all processes. By then another may have
 * done the same work. A disk that can't be written to gives a `file-error`.
 */
export async function writeToCache<Result>(
  folder: string,
  job: Job,
  write: (job: Job) => Promise<Result>,
): Promise<Result> {
  const lockLost = new AbortController();
  try {
    await mkdir(folder, { recursive: true });
    const release = await waitForLock(folder, job, (error) => lockLost.abort(error));
    try {
      return await write({ ...job, signal: AbortSignal.any([job.signal, lockLost.signal]) });
    } finally {
      // A lock that is left behind goes stale in seconds, so this failure is not worth reporting.
      await release().catch(() => {});
    }
  } catch (cause) {
    const problem = DISK_PROBLEMS[systemCodeOf(cause) ?? ''];
    if (problem === undefined) throw cause;

    const message = `Can't write to ${folder}: ${problem}. Set CODEWRIGHT_CACHE to another folder.`;
    throw new CodewrightError('file-error', message, { cause });
  }
}

async function waitForLock(
  folder: string,
  { signal, onProgress }: Job,
  onCompromised: (error: Error) => void,
): Promise<() => Promise<void>> {
  for (let polls = 0; ; polls++) {
    try {
      return await lock(folder, { onCompromised });
    } catch (error) {
      if (systemCodeOf(error) !== 'ELOCKED') throw error;
    }

    if (polls === 0) {
      onProgress({ type: 'notice', message: `Waiting for another process to fill ${folder}.` });
    }
    await sleep(POLL_MS, undefined, { signal });
  }
}
