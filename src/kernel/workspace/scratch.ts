/** The private folder that holds a workspace's baselines, and that does not outlive its process. */
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdtempSync, readdirSync, readlinkSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { Socket } from 'node:net';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { systemCodeOf } from '../../core/errors.js';

const SCRATCH_PREFIX = 'codewright-workspace-';

/** Matches any process's, as a pattern of `.gitignore`. */
export const SCRATCH_PATTERN = `${SCRATCH_PREFIX}${'[0-9a-f]'.repeat(8)}-[0-9]*/`;

const PROCESSES = '/proc/self/ns/pid';

/** A folder that only this user can enter. */
export interface Scratch {
  path: string;
  remove(): Promise<void>;
}

/** Makes one, and removes any whose process is gone. */
export async function makeScratch(): Promise<Scratch> {
  const parent = realpathSync(tmpdir());
  // Containers may share the folder, and not their process ids.
  const place = hostname() + (existsSync(PROCESSES) ? readlinkSync(PROCESSES) : '');
  const prefix = `${SCRATCH_PREFIX}${createHash('sha256').update(place).digest('hex').slice(0, 8)}-`;
  const path = mkdtempSync(join(parent, `${prefix}${process.pid}-`));
  const dismissJanitor = startJanitor(path);

  for (const name of readdirSync(parent).filter((each) => each.startsWith(prefix))) {
    const isLeft = hasEnded(Number.parseInt(name.slice(prefix.length), 10));
    if (isLeft) await removeFolder(join(parent, name)).catch(() => {});
  }
  return { path, remove: () => dismissJanitor().then(() => removeFolder(path)) };
}

/** Removes a folder and all that is in it, if it is there. */
export function removeFolder(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 2 });
}

/**
 * A shell that removes the folder when its input ends: as this process does, however that happens,
 * or by the function that is returned.
 */
function startJanitor(path: string): () => Promise<unknown> {
  if (process.platform === 'win32') return async () => {};
  const janitor = spawn('/bin/sh', ['-c', 'read -r _; exec rm -rf -- "$0"', path], {
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { PATH: '/usr/bin:/bin' },
    cwd: '/',
    detached: true,
  });
  const ended = new Promise((resolve) => janitor.on('exit', resolve).on('error', resolve));
  janitor.unref();
  if (janitor.stdin instanceof Socket) janitor.stdin.unref();
  return () => {
    janitor.ref();
    janitor.stdin?.destroy();
    return ended;
  };
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return systemCodeOf(error) === 'ESRCH';
  }
}
