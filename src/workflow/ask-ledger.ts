import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { digestOf } from '../agent/durable/call-ids.js';
import type { Journal } from '../agent/durable/journal.js';

/** An ask's `place` is who was asked, and which answers the attempt had by then. */
const asks = z.array(z.object({ id: z.string(), place: z.string() })).default([]);

// Asks that are made side by side have one place, and may come back in another order.
const STRAGGLER_MS = 2000;
const CHECK_MS = 20;

/** A retry would only ask something else again. */
export class ChangedAsk extends Error {}

/**
 * What one attempt has asked of its agents. An ask is known by its text, so one whose text changes
 * when the attempt is taken up again would start anew, losing its approvals and repeating its calls.
 */
export class AskLedger {
  readonly #journal: Journal;
  readonly #key: string;
  readonly #all: z.infer<typeof asks>;
  /** The places of those from before that have yet to be asked again, by id. */
  readonly #awaited: Map<string, string>;
  readonly #answered: string[] = [];

  constructor(journal: Journal, attemptKey: string) {
    this.#journal = journal;
    this.#key = `asks ${attemptKey}`;
    this.#all = asks.parse(journal.recall(this.#key));
    this.#awaited = new Map(this.#all.map(({ id, place }) => [id, place]));
  }

  /** Throws if this ask has taken the place of an earlier one. */
  async enter(agent: string, id: string, signal: AbortSignal): Promise<void> {
    if (this.#awaited.delete(id)) return;
    const place = digestOf([agent, ...this.#answered.toSorted()]);
    for (let waitedMs = 0; [...this.#awaited.values()].includes(place); waitedMs += CHECK_MS) {
      if (waitedMs >= STRAGGLER_MS) {
        throw new ChangedAsk(
          `It asked ${agent ? `"${agent}"` : 'an agent'} something other than before it stopped, so that work cannot be taken up. Keep a task's text the same: work out times and ids in an earlier phase. Resuming starts the phase anew.`,
        );
      }
      await sleep(CHECK_MS, undefined, { signal });
    }
    this.#all.push({ id, place });
    this.#journal.remember(this.#key, this.#all);
  }

  noteAnswer(id: string): void {
    this.#answered.push(id);
  }
}
