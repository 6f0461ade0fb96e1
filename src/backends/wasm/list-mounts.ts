import { readdir } from 'node:fs/promises';
import type { Mount } from '../mounts.js';
import type { ListedMount } from './worker/mounted-files.js';

/**
 * The top of each mount, as JSON for a worker. Node's permission model would not let that list a
 * folder such as `data` if it may also read `data2`, though it can read all that is inside both.
 */
export async function listMounts(mounts: readonly Mount[]): Promise<Buffer> {
  const list = async (mount: Mount): Promise<ListedMount> => ({
    ...mount,
    names: await readdir(mount.source).catch(() => undefined),
  });
  return Buffer.from(JSON.stringify(await Promise.all(mounts.map(list))));
}
