import * as z from 'zod';

/** Checks a {@link TurnEntry}. */
export const turnEntry: z.ZodType<TurnEntry, TurnEntry> = z.object({
  kind: z.enum(['task', 'reply', 'observation']),
  text: z.string(),
});

/** One thing that was said: by the user, by the model, or to the model about its code. */
export interface TurnEntry {
  kind: 'task' | 'reply' | 'observation';
  text: string;
}

/** What one run added to its conversation. */
export interface Turn {
  runId: string;
  entries: TurnEntry[];
  /** Set if the conversation was rewound or branched to this step of the run. */
  step?: number;
}

/** Where conversations are kept between runs. */
export interface Memory {
  /** Oldest first, and empty for a new conversation. */
  load(conversation: string): Promise<Turn[]>;
  /** Adds a turn. A run that was resumed replaces the turn with its `runId`, in place. */
  save(conversation: string, turn: Turn): Promise<void>;
  clear(conversation: string): Promise<void>;
  /** Makes these its turns, in one go. Without it, a rewind clears them and saves each. */
  replace?(conversation: string, turns: Turn[]): Promise<void>;
}

/** A memory that lasts as long as the process. A store's `memory` lasts for good. */
export function createMemory(): Memory {
  const conversations = new Map<string, Map<string, Turn>>();
  return {
    load: async (id) => structuredClone([...(conversations.get(id)?.values() ?? [])]),
    async save(id, turn) {
      const turns = conversations.get(id) ?? new Map<string, Turn>();
      conversations.set(id, turns.set(turn.runId, structuredClone(turn)));
    },
    async clear(id) {
      conversations.delete(id);
    },
  };
}
