/** The part of a walk that is inside one phase: retries, and the items of a fan-out. */
import type { Json } from '../../core/values.js';
import type { Approval, Effects, GraphNode, Outcome, Task, Upstream } from './graph.js';

/**
 * What an item sees. With its ancestors' results in each task, a fan-out's size would be squared.
 */
const NOTHING_UPSTREAM: Upstream = { names: () => [], get: () => undefined };

const FIRST_DELAY_MS = 200;
const LONGEST_DELAY_MS = 30_000;

/** Performs a task until it succeeds, pauses or has used its retries. */
export async function attempt(
  task: Omit<Task, 'attempt'>,
  { retries }: GraphNode,
  upstream: Upstream,
  effects: Effects,
  { remembers }: { remembers: boolean },
): Promise<Outcome> {
  const known = remembers ? effects.recall(task.key) : undefined;
  if (known !== undefined) return { value: known };

  // Attempts are numbered through the whole run, so that a paused one is taken up and a failed one is not.
  const failuresKey = `${task.key}#failures`;
  const failedBefore = Number(effects.recall(failuresKey) ?? 0);
  for (let retry = 0; ; retry += 1) {
    const number = failedBefore + retry + 1;
    const outcome = await effects.perform({ ...task, attempt: number }, upstream);
    if ('value' in outcome && remembers) effects.remember(task.key, outcome.value);
    if (!('error' in outcome)) return outcome;

    effects.remember(failuresKey, number);
    if (retry >= retries || outcome.isFinal) return outcome;
    effects.tell({
      type: 'phase-retry',
      phase: task.path.join('/'),
      attempt: number + 1,
      error: outcome.error,
    });
    await effects.sleep(Math.min(FIRST_DELAY_MS * 2 ** retry, LONGEST_DELAY_MS));
  }
}

/** Performs a task for each item, and gives their results in order. A failure starts no more. */
export async function fanOut(
  task: Omit<Task, 'attempt'>,
  items: Json[],
  node: GraphNode,
  effects: Effects,
): Promise<Outcome> {
  const phase = task.path.join('/');
  const queue = items.entries();
  const values: Json[] = items.map(() => null);
  const approvals: Approval[] = [];
  let failure: Outcome | undefined;
  let done = 0;

  async function work(): Promise<void> {
    for (const [index, value] of queue) {
      const own = { ...task, key: `${task.key}#${index}`, item: { value, index } };
      const isKnown = effects.recall(own.key) !== undefined;
      const outcome = await attempt(own, node, NOTHING_UPSTREAM, effects, { remembers: true });
      if ('error' in outcome) failure ??= { error: `item ${index}: ${outcome.error}` };
      if ('approvals' in outcome) approvals.push(...outcome.approvals);
      if ('value' in outcome) {
        values[index] = outcome.value;
        done += 1;
        if (!isKnown) effects.tell({ type: 'phase-progress', phase, done, total: items.length });
      }
      if (failure) return;
    }
  }

  const width = Math.min(node.concurrency ?? effects.fanOutWidth, items.length);
  const ended = await Promise.allSettled(Array.from({ length: width }, work));
  for (const each of ended) if (each.status === 'rejected') throw each.reason;
  return failure ?? (done < items.length ? { approvals } : { value: values });
}
