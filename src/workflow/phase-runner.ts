/** Calls a workflow's own functions, on whichever engine. */

import { inspect } from 'node:util';
import { messageOf } from '../core/errors.js';
import { truncate } from '../core/text.js';
import { abortable, Countdown, LinkedStop } from '../core/timing.js';
import { decodeValue, encodeValue, type Json } from '../core/values.js';
import type { ToolCall } from '../kernel/call-handler.js';
import type { Definition, PhaseDefinition } from './definition.js';
import type { Approval, Outcome, Task, Upstream } from './graph.js';
import { ChangedAsk, PhaseAgents, type Surroundings } from './phase-agents.js';
import { ResourcePool } from './resources.js';
import { packInput, unpackInput } from './workflow-input.js';

const MAX_ERROR_CHARS = 10_000;
const MAX_ITEMS = 100_000;

/** Calls a workflow's functions for one run, and holds its resources. Each engine has one. */
export class PhaseRunner {
  /** What the last failure of each phase threw, by its path. */
  readonly causes = new Map<string, unknown>();
  readonly #definition: Definition;
  readonly #scopes = new Map<string, Promise<{ copyInput(): unknown; pool: ResourcePool }>>();
  /**
   * The items of a fan-out share a copy, since the input may be the very list that they are from.
   */
  readonly #itemInputs = new Map<string, unknown>();

  constructor(definition: Definition) {
    this.#definition = definition;
  }

  /** Rejects only with the reason of `around.signal`. */
  async perform(task: Task, upstream: Upstream, around: Surroundings): Promise<Outcome> {
    const { phase } = this.#find(task.path);
    const stop = new LinkedStop(around.signal);
    const { timeoutMs = Number.POSITIVE_INFINITY } = phase;
    const limit = startTimeLimit(timeoutMs, around, () =>
      stop.abort(new Error(`It ran past its time limit of ${timeoutMs} ms.`)),
    );
    const within = { ...limit.surroundings, signal: stop.signal };
    const agents = new PhaseAgents(task, within);

    let outcome: Outcome;
    try {
      around.signal.throwIfAborted();
      outcome = { value: await abortable(this.#call(task, upstream, within, agents), stop.signal) };
    } catch (error) {
      this.causes.set(task.path.join('/'), error);
      outcome = {
        error: truncate(messageOf(error), MAX_ERROR_CHARS),
        isFinal: error instanceof ChangedAsk,
      };
      // Agents beside one that has paused come to their own pause or end. Those beside a failure are stopped.
      if (!agents.paused) stop.abort(error);
    }

    await agents.settle();
    limit.cancel();
    stop.unlink();
    if (around.signal.aborted && !('value' in outcome && !agents.paused)) {
      throw around.signal.reason;
    }
    if (!agents.paused) return outcome;
    return { approvals: agents.paused.map(encodeCall) };
  }

  /** Gives the first error. */
  async release(scope: string[], names?: string[]): Promise<string | undefined> {
    const opened = await this.#scopes.get(scope.join('/'))?.catch(() => undefined);
    return opened?.pool.release(names);
  }

  /** Closes whatever is still open. */
  async close(): Promise<void> {
    for (const scope of [...this.#scopes.keys()].reverse()) await this.release([scope]);
  }

  async #call(
    task: Task,
    upstream: Upstream,
    { runId, user, signal, messages = [], around }: Surroundings,
    { ask, discuss, channel }: PhaseAgents,
  ): Promise<Json> {
    const { owner, phase } = this.#find(task.path);
    const { copyInput, pool } = await this.#scopeOf(task, owner);
    const path = task.path.join('/');
    const input = (task.item && this.#itemInputs.get(path)) ?? copyInput();
    if (task.item) this.#itemInputs.set(path, input);
    const view = { input, results: resultsView(upstream) };
    if (task.kind === 'when') return Boolean(await phase.when?.(view));
    if (task.kind === 'over') return itemsOf(await phase.over?.(view));
    if (phase.workflow) {
      return packInput(phase.workflow, phase.input ? await phase.input(view) : input);
    }

    const resources = await pool.get(phase.uses, signal);
    signal.throwIfAborted();
    const subject = task.item
      ? { input, item: decodeValue(task.item.value), index: task.item.index }
      : view;
    const given = { ...subject, resources, signal, runId, user, attempt: task.attempt, messages };
    const run = () => phase.run?.({ ...given, ask, discuss, channel });
    const result = await (around ? around({ kind: 'phase', phase: path }, run) : run());
    try {
      return encodeValue(result);
    } catch (cause) {
      throw new Error(
        `Its result cannot be kept: ${messageOf(cause)}. Return data, and make the rest a resource.`,
        { cause },
      );
    }
  }

  #scopeOf({ path, input: packed }: Task, owner: Definition) {
    const key = path.slice(0, -1).join('/');
    const scope =
      this.#scopes.get(key) ??
      unpackInput(owner, packed).then((copyInput) => ({
        copyInput,
        pool: new ResourcePool(owner.resources, copyInput),
      }));
    this.#scopes.set(key, scope);
    return scope;
  }

  #find(path: string[]): { owner: Definition; phase: PhaseDefinition } {
    let owner: Definition | undefined = this.#definition;
    for (const name of path.slice(0, -1)) owner = owner?.phases.get(name)?.workflow;
    const phase = owner?.phases.get(path.at(-1) ?? '');
    if (!owner || !phase) throw new Error(`there is no phase ${path.join('/')}`);
    return { owner, phase };
  }
}

function itemsOf(given: unknown): Json {
  if (!Array.isArray(given)) throw new Error('`over` must give an array.');
  if (given.length > MAX_ITEMS) {
    throw new Error(`A fan-out may have ${MAX_ITEMS} items. Put several in each.`);
  }
  return encodeValue(given);
}

function encodeCall({ id, tool, input }: ToolCall): Approval {
  try {
    return { id, tool, input: encodeValue(input) };
  } catch {
    return { id, tool, input: '<not data>' };
  }
}

/**
 * Starts an attempt's time limit. It stands still while the surroundings that it gives wait for a
 * person.
 */
function startTimeLimit(limitMs: number, around: Surroundings, onExpiry: () => void) {
  const countdown = new Countdown(limitMs, onExpiry);
  let waits = 0;
  countdown.resume();

  function untimed<Given, Result>(ask: ((given: Given) => Result | Promise<Result>) | undefined) {
    if (!ask) return undefined;
    return async (given: Given): Promise<Result> => {
      waits += 1;
      countdown.pause();
      try {
        return await ask(given);
      } finally {
        if (--waits === 0) countdown.resume();
      }
    };
  }

  const surroundings: Surroundings = {
    ...around,
    onBreak: untimed(around.onBreak),
    onApproval: untimed(around.onApproval),
  };
  return { surroundings, cancel: () => countdown.finish() };
}

/**
 * The `results` of one task. Each is decoded when it is first read, so a long workflow stays cheap.
 */
function resultsView(upstream: Upstream): Record<string, unknown> {
  const decoded = new Map<string, unknown>();
  const has = (name: string | symbol): name is string =>
    typeof name === 'string' && upstream.get(name) !== undefined;
  const read = (name: string) => {
    if (!decoded.has(name)) decoded.set(name, decodeValue(upstream.get(name)));
    return decoded.get(name);
  };

  // `console.log` looks past the traps, at this.
  const shown = {
    [inspect.custom]: () => Object.fromEntries(upstream.names().map((name) => [name, read(name)])),
  };
  return new Proxy(shown, {
    get: (target, name) => (has(name) ? read(name) : Reflect.get(target, name)),
    has: (_, name) => has(name),
    ownKeys: () => upstream.names(),
    getOwnPropertyDescriptor: (_, name) =>
      has(name) ? { value: read(name), enumerable: true, configurable: true } : undefined,
  });
}
