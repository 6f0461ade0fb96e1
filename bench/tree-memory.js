import { readdirSync, readFileSync } from 'node:fs';

/**
 * The memory of a process and all below it, with shared pages counted once.
 * @param {number | string} pid
 * @returns {{ bytes: number, processes: number }}
 */
export function treeMemory(pid) {
  const read = (/** @type {string} */ name) => readFileSync(`/proc/${pid}/${name}`, 'utf8');
  // One that has ended, and has not been collected yet, holds nothing.
  if (/^State:\s+Z/m.test(read('status'))) return { bytes: 0, processes: 0 };
  const own = /^Pss: +(\d+)/m.exec(read('smaps_rollup'))?.[1];
  const total = { bytes: Number(own ?? 0) * 1024, processes: 1 };
  const children = readdirSync(`/proc/${pid}/task`).flatMap((task) =>
    read(`task/${task}/children`).split(' ').filter(Boolean),
  );
  for (const { bytes, processes } of children.map(treeMemory)) {
    total.bytes += bytes;
    total.processes += processes;
  }
  return total;
}
