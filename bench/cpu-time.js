/**
 * The CPU time of this process and all that it has started, the dead included.
 *
 * Adding up /proc would miss every `native` kernel that has ended: the fork server ignores SIGCHLD,
 * and Linux then credits a child's time to nobody. So this takes the control group's total, less
 * the time of the processes that are not ours.
 */
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { compare, race } from './measure.js';

/** @typedef {{ ms: number, cpuMs: number }} Cost */

const TICK_MS = 10;

/**
 * The mean CPU time of a job in ms, or NaN off Linux. Other processes' times are known only to
 * 10 ms, so a batch should use some hundreds, on a machine that is otherwise quiet.
 * @param {number} count How often to do the job, in a row.
 * @param {() => unknown} job
 * @param {number} idleMs How long to go on counting, for the work that it leaves behind.
 */
export async function cpuTime(count, job, idleMs = 200) {
  await sleep(idleMs);
  const before = usedMs();
  for (let done = 0; done < count; done += 1) await job();
  await sleep(idleMs);
  return (usedMs() - before) / count;
}

/**
 * Like `race`, and then each job's CPU time over `counted` runs in a row.
 * @template {string} Name
 * @param {number} rounds
 * @param {Record<Name, () => unknown>} jobs
 * @returns {Promise<Record<Name, Cost>>}
 */
export async function raceWithCpu(rounds, jobs, { batch = 1, counted = rounds } = {}) {
  const costs = Object({});
  for (const [name, ms] of Object.entries(await race(rounds, jobs, batch))) {
    costs[name] = { ms, cpuMs: await cpuTime(counted, Object(jobs)[name]) };
  }
  return costs;
}

/**
 * Like `compare`, with a second row for the CPU time.
 * @param {string} work
 * @param {Cost} ours
 * @param {[name: string, cost: Cost]} rival
 * @param {Parameters<typeof compare>[3]} [goal]
 */
export function compareWithCpu(work, ours, [name, rival], goal) {
  const row = compare(work, ours.ms, [name, rival.ms], goal);
  if (Number.isNaN(ours.cpuMs)) return [row];
  return [row, compare('Its CPU time', ours.cpuMs, [name, rival.cpuMs])];
}

function usedMs() {
  if (process.platform !== 'linux') return Number.NaN;
  const groups = read('/proc/self/cgroup');
  const [, oldGroup] = /cpuacct[^:]*:(.*)/.exec(groups) ?? [];
  const [, group = ''] = /^0::(.*)/m.exec(groups) ?? [];
  const isInGroup = (/** @type {string} */ pid) =>
    read(`/proc/${pid}/cgroup`).includes(oldGroup ? `cpuacct:${oldGroup}` : `0::${group}`);

  const processes = new Map(readdirSync('/proc').flatMap(statusOf));
  /** @param {string | undefined} pid @returns {boolean} */
  const isOurs = (pid) =>
    pid !== undefined && (pid === String(process.pid) || isOurs(processes.get(pid)?.parent));
  let othersMs = 0;
  for (const [pid, { ms }] of processes) if (!isOurs(pid) && isInGroup(pid)) othersMs += ms;

  const totalMs = oldGroup
    ? Number.parseInt(read(`/sys/fs/cgroup/cpuacct${oldGroup}/cpuacct.usage`), 10) / 1e6
    : Number(/usage_usec (\d+)/.exec(read(`/sys/fs/cgroup${group}/cpu.stat`))?.[1]) / 1e3;
  return totalMs - othersMs;
}

/**
 * A process's parent, and its time with that of the children that it has waited for.
 * @param {string} pid
 * @returns {[string, { parent: string | undefined, ms: number }][]}
 */
function statusOf(pid) {
  const line = /^\d+$/.test(pid) ? read(`/proc/${pid}/stat`) : '';
  if (!line) return [];
  const fields = line.slice(line.lastIndexOf(')') + 2).split(' ');
  // The first process waits for orphans, such as the worker of a host that has exited.
  const ticks = fields
    .slice(11, pid === '1' ? 13 : 15)
    .reduce((sum, field) => sum + Number(field), 0);
  return [[pid, { parent: fields[1], ms: ticks * TICK_MS }]];
}

/** A process may end at any moment. @param {string} path */
function read(path) {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}
