import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import type { Journal } from '../agent/durable/journal.js';

const asks = z.array(z.object({ agent: z.string(), id: z.string() })).default([]);

// Asks that are made side by side may come back in another order.
const STRAGGLER_MS = 5000;
const CHECK_MS = 20;

/**
 * What one attempt has asked of its agents. An ask is known by its text, so one whose text changes
 * when the attempt is taken up again would start anew, losing its approvals and repeating its calls.
 */
export class AskLedger {
  readonly #journal: Journal;
  readonly #key: string;
  readonly #all: z.infer<typeof asks>;
  /** The agents of those from before that have yet to be asked again, by id. */
  readonly #awaited: Map<string, string>;

  constructor(journal: Journal, attemptKey: string) {
    this.#journal = journal;
    this.#key = `asks ${attemptKey}`;
    this.#all = asks.parse(journal.recall(this.#key));
    this.#awaited = new Map(this.#all.map(({ id, agent }) => [id, agent]));
  }

  /** Throws if this ask seems to have taken the place of an earlier one. */
  async enter(agent: string, id: string, signal: AbortSignal): Promise<void> {
    if (this.#awaited.delete(id)) return;
    for (let waitedMs = 0; [...this.#awaited.values()].includes(agent); waitedMs += CHECK_MS) {
      if (waitedMs >= STRAGGLER_MS) {
        throw new Error(
          `It asked ${agent || 'an agent'} something other than before it stopped, so that work cannot be taken up. Keep a task's text the same: work out times and ids in an earlier phase. Another attempt starts the phase anew.`,
        );
      }
      await sleep(CHECK_MS, undefined, { signal });
    }
    this.#all.push({ agent, id });
    this.#journal.remember(this.#key, this.#all);
  }
}
