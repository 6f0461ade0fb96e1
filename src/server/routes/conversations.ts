import * as z from 'zod';
import type { Memory } from '../../store/memory.js';
import { turnEntry } from '../../store/records.js';
import { type Route, route } from '../route.js';

/** The agent's memory. A run joins a conversation by naming it. */
export function conversationRoutes(memory: Memory): Route[] {
  const path = '/v1/conversations/:id';
  const turn = z.object({ runId: z.string(), entries: z.array(turnEntry) });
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
        summary: 'Forget a conversation. Its runs are kept',
      },
      ({ param }) => memory.clear(param('id')),
    ),
  ];
}
