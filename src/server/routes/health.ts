/** What a load balancer or Kubernetes asks. They need no token, and tell nothing of any run. */
import * as z from 'zod';
import { abortable } from '../../core/timing.js';
import type { AddRoute } from '../openapi.js';
import { Refusal } from '../refusal.js';
import type { RunDriver } from '../run-driver.js';

// Kubernetes waits for one second, unless it is told otherwise.
const STORE_MS = 900;

const ok = z.object({ status: z.literal('ok') });

/** The two routes. */
export function addHealthRoutes(route: AddRoute, { queue, storage }: RunDriver): void {
  let asking: Promise<unknown> | undefined;

  route('GET', '/health', {
    operationId: 'getHealth',
    summary: 'Whether the process is alive',
    isOpen: true,
    reply: ok,
    handle: () => ({ status: 'ok' as const }),
  });

  route('GET', '/ready', {
    operationId: 'getReadiness',
    summary: 'Whether it can take runs: its store answers, and it is not shutting down',
    isOpen: true,
    reply: ok,
    async handle() {
      if (queue.isClosed) throw new Refusal(503, 'closed', 'The server is shutting down.');
      // One question at a time, so that callers with no token cannot crowd the store.
      asking ??= storage.find('').finally(() => {
        asking = undefined;
      });
      await abortable(asking, AbortSignal.timeout(STORE_MS)).catch(() => {
        throw new Refusal(503, 'store-failed', 'The store does not answer.');
      });
      return { status: 'ok' as const };
    },
  });
}
