import { readFile } from 'node:fs/promises';
import { availableParallelism, cpus } from 'node:os';

/** Long enough for the OS's coarse clock to say something. */
const WINDOW_MS = 500;

/** Under a half, which is what a busy process gets of a CPU that it shares with our thread. */
const TOLERATED_CPUS = 0.3;

/** The machine's CPUs at one moment. */
export interface CpuSample {
  atMs: number;
  count: number;
  /** The CPU time that other processes have had so far. */
  othersMs: number;
}

/**
 * Returns a function that says how many threads to use now: one for each CPU that other processes
 * leave free, up to `most`. llama.cpp's threads spin while they wait for each other, so one thread
 * without a CPU to itself makes the model about ten times slower.
 */
export function threadCounter(most: number, sample = sampleCpus): () => number {
  let last = sample();
  let threads = most;

  return () => {
    if (performance.now() - last.atMs < WINDOW_MS) return threads;

    const next = sample();
    const taken = (next.othersMs - last.othersMs) / (next.atMs - last.atMs);
    last = next;
    threads = Math.max(1, Math.min(most, Math.floor(next.count - taken + TOLERATED_CPUS)));
    return threads;
  };
}

/** How many CPUs this process may keep busy. Node 20's own count overlooks a container's quota. */
export async function usableCpus(quotaFile = '/sys/fs/cgroup/cpu.max'): Promise<number> {
  const [quota, period] = (await readFile(quotaFile, 'utf8').catch(() => 'max')).split(' ');
  const allowed = Math.max(1, Math.floor(Number(quota) / Number(period)));
  return Number.isNaN(allowed) ? availableParallelism() : Math.min(allowed, availableParallelism());
}

function sampleCpus(): CpuSample {
  const all = cpus();
  const busyMs = all.reduce((sum, { times }) => sum + times.user + times.sys, 0);
  const own = process.cpuUsage();

  return {
    atMs: performance.now(),
    count: all.length || availableParallelism(),
    othersMs: busyMs - (own.user + own.system) / 1000,
  };
}
