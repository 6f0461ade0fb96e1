import { readFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';

/** How many CPUs this process may keep busy. Node 20's own count overlooks a container's quota. */
export async function usableCpus(quotaFile = '/sys/fs/cgroup/cpu.max'): Promise<number> {
  const [quota, period] = (await readFile(quotaFile, 'utf8').catch(() => 'max')).split(' ');
  const allowed = Math.max(1, Math.floor(Number(quota) / Number(period)));
  return Number.isNaN(allowed) ? availableParallelism() : Math.min(allowed, availableParallelism());
}
