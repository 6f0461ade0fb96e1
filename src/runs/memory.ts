import * as z from 'zod';
import type { Echo, NativeCall } from '../models/model.js';

const providerData = z.record(z.string(), z.record(z.string(), z.unknown())).optional();

/** Checks a {@link NativeCall}. */
export const nativeCall = z.object({ id: z.string(), name: z.string(), input: z.string() });

/** Checks an {@link Echo}. */
export const echoSchema: z.ZodType<Echo, Echo> = z.object({
  model: z.string(),
  parts: z.array(
    z.object({ type: z.enum(['text', 'reasoning', 'call']), text: z.string(), data: providerData }),
  ),
  data: providerData,
});

/** Checks a {@link TurnEntry}. */
export const turnEntry: z.ZodType<TurnEntry, TurnEntry> = z.object({
  kind: z.enum(['task', 'reply', 'observation', 'summary']),
  text: z.string(),
  native: z
    .object({
      text: z.string(),
      calls: z.array(nativeCall).optional(),
      echo: echoSchema.optional(),
    })
    .optional(),
  call: z.int().optional(),
  pictures: z.array(z.object({ name: z.string(), hash: z.string() })).optional(),
});

/** One thing that was said: by the user, by the model, or to the model about its code. */
export interface TurnEntry {
  /** A `summary` stands for all that came before it. */
  kind: 'task' | 'reply' | 'observation' | 'summary';
  text: string;
  /** A reply as its provider gave it. `text` has the same, with the calls' code in fences. */
  native?: { text: string; calls?: NativeCall[]; echo?: Echo };
  /** Which of the last reply's calls an observation is the result of, counting from 0. */
  call?: number;
  /** The files in the kernel that the model is shown with it. */
  pictures?: { name: string; hash: string }[];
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
