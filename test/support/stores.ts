import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import {
  type AgentEvent,
  openStore,
  type RunResult,
  type StoreOptions,
  tool,
} from '../../src/index.js';
import { scratchDatabase } from './postgres.js';
import { ON_POSTGRES } from './postgres-setting.js';
import { scratchFolder } from './scratch.js';

/** Where a new store can be made, of the kind that is being tested. */
export async function scratchPlace(): Promise<string> {
  return ON_POSTGRES ? scratchDatabase() : join(scratchFolder(), 'runs.db');
}

/** A store that is closed when the test ends. */
export async function scratchStore(place?: string, options?: StoreOptions) {
  const path = place ?? (await scratchPlace());
  const store = await openStore(path, options);
  onTestFinished(() => store.close());
  return Object.assign(store, { path });
}

/** `quote` gives n + 1 and `pay` needs approval. `made` lists their calls. */
export function shopTools() {
  const made: string[] = [];
  const logged = (name: string, needsApproval: boolean) => {
    const execute = vi.fn(({ n }: { n: number }, _context): unknown => {
      made.push(`${name} ${n}`);
      return n + 1;
    });
    return tool({
      name,
      description: '',
      input: z.object({ n: z.number() }),
      needsApproval,
      execute,
    });
  };
  const [quote, pay] = [logged('quote', false), logged('pay', true)];
  return { made, quote, pay, tools: [quote, pay] };
}

/** The options that decide all that a paused run waits for. */
export function deciding(
  paused: RunResult,
  decision: { approved: boolean; reason?: string } = { approved: true },
) {
  if (paused.status !== 'paused')
    throw new Error(`The run is not paused: ${JSON.stringify(paused)}`);
  return { approvals: Object.fromEntries(paused.approvals.map(({ id }) => [id, decision])) };
}

export async function collect(stream: AsyncIterable<AgentEvent>): Promise<AgentEvent[]> {
  const events: AgentEvent[] = [];
  for await (const event of stream) events.push(event);
  return events;
}

/** A tool that runs until the shop has made `pay(1)`, and fails if that is not soon. */
export function slowUntilPaid(made: string[]) {
  const execute = async () => {
    await expect.poll(() => made).toEqual(['pay 1']);
    return 'done';
  };
  return tool({ name: 'slow', description: '', execute });
}
