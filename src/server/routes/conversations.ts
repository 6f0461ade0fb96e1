import * as z from 'zod';
import type { Memory } from '../../runs/memory.js';
import { turnEntry } from '../../runs/records.js';
import { type Route, route } from '../route.js';
import type { Runs } from '../runs.js';

/** The agent's memory. A run joins a conversation by naming it. */
export function conversationRoutes(runs: Runs, memory: Memory): Route[] {
  const path = '/v1/conversations/:id';
  const turn = z.object({
    runId: z.string(),
    entries: z.array(turnEntry),
    step: z.int().optional(),
  });
  return [
    route(
      {
        id: 'getConversation',
        method: 'get',
        path,
        summary: "A conversation's turns, oldest first",
        reply: z.object({ turns: z.array(turn) }),
      },
      async ({ param }) => ({ turns: await memory.load(param('id')) }),
    ),
    route(
      {
        id: 'clearConversation',
        method: 'delete',
        path,
        summary: 'Erase a conversation and all of its runs',
      },
      async ({ param }) => {
        await runs.deleteConversation(param('id'));
        return memory.clear(param('id'));
      },
    ),
  ];
}
