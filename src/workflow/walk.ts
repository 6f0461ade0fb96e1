/** The order of a workflow's phases. Both engines run this, so it must be deterministic. */
import { truncate } from '../core/text.js';
import type { Json } from '../core/values.js';
import type { PhaseStatus } from '../runs/events.js';
import type { Approval, Effects, Graph, GraphNode, Outcome, Task, Upstream } from './graph.js';

/** Where a walk ended. A later one with the same memory repeats nothing that this one finished. */
export interface Walked {
  status: 'completed' | 'failed' | 'paused';
  /** Encoded. */
  results: Record<string, Json>;
  /** By path. One that was not reached is absent. */
  phases: Record<string, PhaseStatus>;
  error?: { phase?: string; message: string };
  approvals: Approval[];
}

interface Step {
  node: GraphNode;
  /** One bit for each phase before it. */
  ancestors: bigint;
  followers: Step[];
  waitingFor: number;
  status: PhaseStatus;
  result?: Json;
}

/**
 * Runs each phase once those that it follows have ended. After a failure or a pause, none begins.
 */
export function walk(graph: Graph, input: Json, effects: Effects): Promise<Walked> {
  return new Walk(graph, input, effects).run();
}

class Walk {
  readonly #graph: Graph;
  readonly #input: Json;
  readonly #effects: Effects;
  readonly #scope: string[];
  readonly #outer: Walk | undefined;
  readonly #steps: Step[] = [];
  readonly #indices = new Map<string, number>();
  /** How many phases have yet to finish with each resource. */
  readonly #users = new Map<string, number>();
  readonly #inUse = new Set<string>();
  readonly #walked: Walked = { status: 'completed', results: {}, phases: {}, approvals: [] };

  constructor(graph: Graph, input: Json, effects: Effects, scope: string[] = [], outer?: Walk) {
    this.#graph = graph;
    this.#input = input;
    this.#effects = effects;
    this.#scope = scope;
    this.#outer = outer;

    for (const node of graph.nodes) {
      const step: Step = {
        node,
        ancestors: 0n,
        followers: [],
        waitingFor: node.after.length,
        status: 'pending',
      };
      for (const index of node.after) {
        step.ancestors |= (this.#steps[index]?.ancestors ?? 0n) | (1n << BigInt(index));
        this.#steps[index]?.followers.push(step);
      }
      for (const name of node.uses) this.#users.set(name, (this.#users.get(name) ?? 0) + 1);
      this.#indices.set(node.name, this.#steps.push(step) - 1);
    }
  }

  async run(): Promise<Walked> {
    const ready = this.#steps.filter(({ waitingFor }) => waitingFor === 0);
    const running = new Set<Promise<void>>();
    const stops: unknown[] = [];
    let next = 0;

    for (;;) {
      while (running.size < this.#graph.concurrency && next < ready.length && stops.length === 0) {
        const step = ready[next++];
        if (!step) continue;
        // What an earlier walk finished is taken in whatever has happened since.
        if (this.#isHalted && this.#recall(step) === undefined) {
          if (this.#walked.status === 'completed') this.#walked.status = 'paused';
          continue;
        }
        const done: Promise<void> = this.#take(step, ready)
          .catch((stop: unknown) => void stops.push(stop))
          .finally(() => running.delete(done));
        running.add(done);
      }
      if (running.size === 0) break;
      await Promise.race(running);
    }

    if (this.#inUse.size > 0) await this.#release();
    if (stops.length > 0) throw stops[0];
    return this.#walked;
  }

  async #take(step: Step, ready: Step[]): Promise<void> {
    const known = this.#recall(step);
    const outcome = known === undefined ? await this.#begin(step) : { value: known };
    const phase = this.#pathOf(step).join('/');
    const walked = this.#walked;

    if (outcome === 'skipped') step.status = 'skipped';
    else if ('approvals' in outcome) {
      walked.approvals.push(...outcome.approvals);
      if (walked.status === 'completed') walked.status = 'paused';
    } else if ('error' in outcome) {
      step.status = 'failed';
      this.#fail({ phase, message: outcome.error });
    } else {
      step.status = 'completed';
      step.result = outcome.value;
      walked.results[step.node.name] = outcome.value;
      if (known === undefined) this.#effects.remember(phase, outcome.value);
    }

    const { status } = step;
    walked.phases[phase] = status;
    if (status === 'pending' || status === 'working') return;
    const error = outcome !== 'skipped' && 'error' in outcome ? { error: outcome.error } : {};
    if (known === undefined) this.#effects.tell({ type: 'phase-end', phase, status, ...error });
    else if (step.node.graph) this.#recallInner(step.node.graph, phase);
    if (status === 'failed') return;

    await this.#finishWith(step.node.uses);
    for (const follower of step.followers) if (--follower.waitingFor === 0) ready.push(follower);
  }

  async #begin(step: Step): Promise<Outcome | 'skipped'> {
    const effects = this.#effects;
    const { node } = step;
    const path = this.#pathOf(step);
    const phase = path.join('/');
    const upstream = this.#upstreamOf(step);
    const taskOf = (kind: Task['kind']) => ({
      kind,
      path,
      key: `${phase}#${kind}`,
      input: this.#input,
    });
    const once = (kind: Task['kind']) =>
      attempt(taskOf(kind), node, upstream, effects, { remembers: true });

    const isCutOff =
      node.after.length > 0 &&
      node.after.every((index) => this.#steps[index]?.status === 'skipped');
    if (isCutOff) return 'skipped';
    const wanted = node.hasWhen ? await once('when') : { value: true };
    if (!('value' in wanted)) return wanted;
    if (!wanted.value) return 'skipped';
    if (effects.mayBegin && !(await effects.mayBegin(phase))) return { approvals: [] };

    step.status = 'working';
    effects.tell({ type: 'phase-start', phase });
    for (const name of node.uses) this.#inUse.add(name);
    if (!node.graph && !node.isFanOut) {
      return attempt(taskOf('run'), node, upstream, effects, { remembers: false });
    }

    const given = await once(node.graph ? 'input' : 'over');
    if (!('value' in given)) return given;
    if (!node.graph) return fanOut(taskOf('run'), [given.value].flat(), node, effects);

    const inner = await new Walk(node.graph, given.value, effects, path, this).run();
    Object.assign(this.#walked.phases, inner.phases);
    if (inner.error) return { error: inner.error.message };
    return inner.status === 'paused' ? { approvals: inner.approvals } : { value: inner.results };
  }

  get #isHalted(): boolean {
    if (this.#walked.status !== 'completed') return true;
    return this.#outer ? this.#outer.#isHalted : false;
  }

  #pathOf({ node }: Step): string[] {
    return [...this.#scope, node.name];
  }

  #recall(step: Step): Json | undefined {
    return this.#effects.recall(this.#pathOf(step).join('/'));
  }

  /** In a workflow that completed, whatever has no result was skipped. */
  #recallInner({ nodes }: Graph, prefix: string): void {
    for (const { name, graph } of nodes) {
      const phase = `${prefix}/${name}`;
      const isDone = this.#effects.recall(phase) !== undefined;
      this.#walked.phases[phase] = isDone ? 'completed' : 'skipped';
      if (graph && isDone) this.#recallInner(graph, phase);
    }
  }

  #upstreamOf({ ancestors }: Step): Upstream {
    const get = (name: string) => {
      const index = this.#indices.get(name);
      const isBefore = index !== undefined && (ancestors >> BigInt(index)) % 2n === 1n;
      return isBefore ? this.#steps[index]?.result : undefined;
    };
    return {
      get,
      names: () => [...this.#indices.keys()].filter((name) => get(name) !== undefined),
    };
  }

  async #finishWith(uses: string[]): Promise<void> {
    for (const name of uses) this.#users.set(name, (this.#users.get(name) ?? 0) - 1);
    const unneeded = uses.filter((name) => this.#users.get(name) === 0 && this.#inUse.delete(name));
    if (unneeded.length > 0) await this.#release(unneeded);
  }

  async #release(names?: string[]): Promise<void> {
    const message = await this.#effects.release(this.#scope, names);
    if (message !== undefined) this.#fail({ message });
  }

  #fail(error: NonNullable<Walked['error']>): void {
    this.#walked.status = 'failed';
    this.#walked.error ??= error;
    if (this.#outer) this.#outer.#fail(error);
  }
}

/**
 * What an item sees. With its ancestors' results in each task, a fan-out's size would be squared.
 */
const NOTHING_UPSTREAM: Upstream = { names: () => [], get: () => undefined };

const FIRST_DELAY_MS = 200;
const LONGEST_DELAY_MS = 30_000;
const MAX_ITEM_CHARS = 80;

/** Performs a task until it succeeds, pauses or has used its retries. */
async function attempt(
  task: Omit<Task, 'attempt'>,
  { retries }: GraphNode,
  upstream: Upstream,
  effects: Effects,
  { remembers }: { remembers: boolean },
): Promise<Outcome> {
  if (effects.giveWay) await effects.giveWay();
  const known = remembers ? effects.recall(task.key) : undefined;
  if (known !== undefined) return { value: known };

  // Attempts are numbered through the whole run, so that a paused one is taken up and a failed one is not.
  const failuresKey = `${task.key}#failures`;
  const failedBefore = Number(effects.recall(failuresKey) ?? 0);
  for (let retry = 0; ; retry += 1) {
    const number = failedBefore + retry + 1;
    const outcome = await effects.perform({ ...task, attempt: number }, upstream);
    if ('value' in outcome && remembers) effects.remember(task.key, outcome.value);
    if (!('error' in outcome) || outcome.wasCutOff) return outcome;

    effects.remember(failuresKey, number);
    if (retry >= retries || outcome.isFinal) return outcome;
    effects.tell({
      type: 'phase-retry',
      phase: task.path.join('/'),
      attempt: number + 1,
      error: naming(task, outcome.error),
    });
    await effects.sleep(Math.min(FIRST_DELAY_MS * 2 ** retry, LONGEST_DELAY_MS));
  }
}

/** A task's error, with the item that it was for, if any. */
function naming({ item }: Pick<Task, 'item'>, error: string): string {
  if (!item) return error;
  const value = truncate(JSON.stringify(item.value), MAX_ITEM_CHARS);
  return `the item ${value}, at index ${item.index}: ${error}`;
}

/** Performs a task for each item, and gives their results in order. A failure starts no more. */
async function fanOut(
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
      if ('error' in outcome) failure ??= { error: naming(own, outcome.error) };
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
