import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { type AgentOptions, type RunOptions, tool } from '../../src/index.js';
import { python, scriptedAgents } from './agents.js';
import { scratchStore, shopTools } from './stores.js';

export const wait = tool({
  name: 'wait',
  description: '',
  input: z.object({ ms: z.int() }),
  execute: ({ ms }) => sleep(ms, ms),
});

/** Each test file needs its own, as the sandbox is closed with the file that made it. */
export async function pausingAgents() {
  const scripted = await scriptedAgents({ limits: { timeoutMs: 2000 } });
  return { scripted, pause: pause.bind(undefined, scripted) };
}

/** Runs cells until they pause. `again` gives a new agent on the same file, as after a restart. */
async function pause(
  scripted: Awaited<ReturnType<typeof scriptedAgents>>,
  cells: string[],
  options: AgentOptions = {},
  runOptions: RunOptions = {},
) {
  const shop = shopTools();
  const store = await scratchStore();
  const fence =
    options.language === 'typescript' ? (code: string) => `\`\`\`ts\n${code}\n\`\`\`` : python;
  const common = { tools: shop.tools, ...options };
  const { agent: same } = scripted(cells.map(fence), { ...common, store });
  const paused = await same.run('Go.', {
    runId: 'r',
    ...runOptions,
  });
  const again = async (more: string[] = [], changed: AgentOptions = {}) =>
    scripted(more.map(fence), { ...common, store: await scratchStore(store.path), ...changed });
  return { ...shop, store, paused, same, again };
}
