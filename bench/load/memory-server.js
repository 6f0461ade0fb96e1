/** The server that memory.js drives. It answers each message with its memory, after a collection. */
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, openStore, tool } from 'codewright';
import { serve } from 'codewright/server';
import { scriptedModel } from 'codewright/testing';

const atOnce = Number(process.argv[2]);
/** @type {((value?: unknown) => void)[]} */
const gathered = [];

/** Waits for `atOnce` runs to get here, so that as many kernels are known to be open together. */
function gather() {
  return new Promise((resolve) => {
    if (gathered.push(resolve) === atOnce) for (const release of gathered.splice(0)) release();
  });
}

/** @param {{ role: string, content: string }[]} messages */
async function reply(messages) {
  const from = messages.findIndex(({ content }) => content.includes('Count to #'));
  const number = /#(\d+)#/.exec(messages[from]?.content ?? '')?.[1];
  const step = messages.slice(from).filter(({ role }) => role === 'assistant').length;
  if (step === 2) await gather();

  const count = `n = next_number(${step === 0 ? number : 'n'})\nprint("#${number}#", n)`;
  return `\`\`\`python\n${step < 4 ? count : 'final_answer(n)'}\n\`\`\``;
}

// A scripted model keeps its requests, so each call has a new one.
const model = {
  ...scriptedModel([]),
  doStream: (/** @type {never} */ call) => scriptedModel([reply]).doStream(call),
};
const nextNumber = tool({
  name: 'next_number',
  description: 'Adds one.',
  input: { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] },
  execute: ({ n }) => Number(n) + 1,
});

const folder = mkdtempSync(join(tmpdir(), 'codewright-load-'));
const store = await openStore(join(folder, 'runs.db'));
const agent = new Agent({ model, store, tools: [nextNumber], sandbox: { backend: 'native' } });
const server = await serve({ agent, port: 0, limits: { concurrentRuns: atOnce } });
process.send?.({ url: server.url, token: server.token });

process.on('message', async () => {
  // By then, the clients' idle connections have closed.
  await sleep(6000);
  globalThis.gc?.();
  const { heapUsed, external, rss } = process.memoryUsage();
  const descriptors = readdirSync('/proc/self/fd').length;
  process.send?.({ heapBytes: heapUsed + external, residentBytes: rss, descriptors });
});
process.on('disconnect', async () => {
  await server.close();
  await agent.close();
  await store.close();
  rmSync(folder, { recursive: true, force: true });
});
