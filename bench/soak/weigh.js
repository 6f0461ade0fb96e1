/** What this process and its descendants hold, from Linux's /proc. */
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapCodeStatistics } from 'node:v8';

// A closed kernel's processes are reaped, and the next one is made ready, in the background.
const SETTLE_MS = 1500;
const INIT_PATIENCE_MS = 10_000;

/** @param {string} pid @returns {{ pid: string, parent?: string, bytes: number, hasEnded: boolean }[]} */
function describe(pid) {
  try {
    const status = readFileSync(`/proc/${pid}/status`, 'utf8');
    const kb = Number(/^VmRSS:\s*(\d+)/m.exec(status)?.[1] ?? 0);
    const parent = /^PPid:\s*(\d+)/m.exec(status)?.[1];
    return [{ pid, parent, bytes: kb * 1024, hasEnded: /^State:\s*Z/m.test(status) }];
  } catch {
    // It has just ended.
    return [];
  }
}

/** @param {string} pid */
function countDescriptors(pid) {
  try {
    return readdirSync(`/proc/${pid}/fd`).length;
  } catch {
    // It has just ended, or shows them to root alone.
    return 0;
  }
}

/**
 * Bubblewrap leaves its last process for init to reap, which some do only every few seconds.
 * @param {string[]} pids
 */
async function letInitReap(pids) {
  const deadline = performance.now() + INIT_PATIENCE_MS;
  const isWaiting = () =>
    pids.flatMap(describe).some((each) => each.hasEnded && each.parent === '1');
  while (isWaiting() && performance.now() < deadline) await sleep(100);
}

/** The processes that this one has started, and theirs. @param {string[]} known Others to count. */
export function descendants(known = []) {
  const own = String(process.pid);
  const table = readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap(describe);
  const family = new Set(table.filter(({ pid, parent }) => parent === own || known.includes(pid)));
  // The set grows while it is walked.
  for (const { pid } of family) for (const each of table) if (each.parent === pid) family.add(each);
  return [...family];
}

/** @param {string[]} known Processes that count while they live, even if they were orphaned. */
export async function weigh(known = []) {
  await sleep(SETTLE_MS);
  await letInitReap(known);
  assert(globalThis.gc, 'start Node with --expose-gc, as `npm run soak` does');
  // Buffers that one collection frees are counted until the next.
  globalThis.gc();
  // SQLite's driver keeps a closed store's files until its statements have been finalised.
  await sleep(10);
  globalThis.gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  // V8 goes on compiling for thousands of cells, and that is no leak.
  const code = getHeapCodeStatistics();
  const codeBytes = code.code_and_metadata_size + code.bytecode_and_metadata_size;

  const family = descendants(known);
  const pids = family.map(({ pid }) => pid);
  return {
    heapBytes: heapUsed + external - codeBytes,
    residentBytes: rss,
    descriptors: countDescriptors(String(process.pid)),
    pids,
    theirBytes: family.reduce((sum, { bytes }) => sum + bytes, 0),
    theirDescriptors: pids.reduce((sum, pid) => sum + countDescriptors(pid), 0),
  };
}
