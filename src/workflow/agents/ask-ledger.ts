import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { digestOf } from '../../runs/call-ids.js';
import type { Journal } from '../../runs/journal.js';

/** An ask's `place` is who was asked, and which answers the attempt had by then. */
const ask = z.object({ id: z.string(), place: z.string() }).optional();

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
  readonly #attemptKey: string;
  /** The places of those from before that have yet to be asked again, by id. */
  readonly #awaited = new Map<string, string>();
  #count = 0;
  /** The sum of their ids, which is the same in whatever order they came. */
  #answered = 0n;

  constructor(journal: Journal, attemptKey: string) {
    this.#journal = journal;
    this.#attemptKey = attemptKey;
    for (; ; this.#count += 1) {
      const earlier = ask.parse(journal.recall(this.#nextKey));
      if (!earlier) break;
      this.#awaited.set(earlier.id, earlier.place);
    }
  }

  /** Throws if this ask has taken the place of an earlier one. */
  async enter(agent: string, id: string, signal: AbortSignal): Promise<void> {
    if (this.#awaited.delete(id)) return;
    const place = digestOf([agent, String(this.#answered)]);
    for (let waitedMs = 0; [...this.#awaited.values()].includes(place); waitedMs += CHECK_MS) {
      if (waitedMs >= STRAGGLER_MS) {
        throw new ChangedAsk(
          `It asked ${agent ? `"${agent}"` : 'an agent'} something other than before it stopped, so that work cannot be taken up. Keep a task's text the same: work out times and ids in an earlier phase. Resuming starts the phase anew.`,
        );
      }
      await sleep(CHECK_MS, undefined, { signal });
    }
    this.#journal.remember(this.#nextKey, { id, place });
    this.#count += 1;
  }

  /** `id` is a digest, in hexadecimal. */
  noteAnswer(id: string): void {
    this.#answered += BigInt(`0x${id}`);
  }

  get #nextKey(): string {
    return `ask ${this.#count} ${this.#attemptKey}`;
  }
}
