import { MAX_TIMER_MS } from '../core/timing.js';
import type { AgentKernel } from './agent-kernel.js';
import type { RunLimits } from './options.js';

interface Idle {
  kernel: AgentKernel;
  conversation: string | undefined;
  timer: NodeJS.Timeout | undefined;
}

// For one that has run no cell, and so has not been weighed.
const LEAST_MB = 24;

/**
 * The kernels of an agent's conversations and paused runs, between their uses. Their states are
 * saved already, so closing one only frees it.
 */
export class IdleKernels {
  readonly #limits: RunLimits['sleep'];
  /** By the run that used each last. The least recently used is first. */
  readonly #idle = new Map<string, Idle>();
  readonly #closing = new Set<Promise<void>>();

  constructor(limits: RunLimits['sleep']) {
    this.#limits = limits;
  }

  /** The latest is kept whatever its size, since it is the likeliest to be wanted. */
  keep(runId: string, conversation: string | undefined, kernel: AgentKernel): void {
    const { afterMs, memoryMb } = this.#limits;
    this.#close(runId);
    kernel.freeze();
    const timer =
      afterMs > MAX_TIMER_MS ? undefined : setTimeout(() => this.#close(runId), afterMs).unref();
    this.#idle.set(runId, { kernel, conversation, timer });

    let totalMb = 0;
    for (const [id, idle] of [...this.#idle].reverse()) {
      totalMb += Math.max(LEAST_MB, idle.kernel.memoryMb);
      if (totalMb > memoryMb && id !== runId) this.#close(id);
    }
  }

  /** That which this run left in this conversation, if it is still there and `isFit`. */
  take(
    runId: string,
    conversation: string | undefined,
    isFit: (kernel: AgentKernel) => boolean,
  ): AgentKernel | undefined {
    const idle = this.#idle.get(runId);
    if (!idle || idle.conversation !== conversation || !isFit(idle.kernel)) return undefined;
    clearTimeout(idle.timer);
    this.#idle.delete(runId);
    return idle.kernel;
  }

  /** Closes that run's, or else all of them, and waits until none is closing. */
  async close(runId?: string): Promise<void> {
    for (const id of runId === undefined ? [...this.#idle.keys()] : [runId]) this.#close(id);
    await Promise.all(this.#closing);
  }

  #close(runId: string): void {
    const idle = this.#idle.get(runId);
    if (!idle) return;
    clearTimeout(idle.timer);
    this.#idle.delete(runId);
    const closing = idle.kernel.close().finally(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }
}
