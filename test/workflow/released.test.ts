/** What a release stored must open in every later one. The fixtures are never written again. */
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { type Agent, workflow } from '../../src/index.js';
import { python, scriptedAgents } from '../support/agents.js';
import '../support/engines.js';
import { workflowBundle } from '../../src/workflow/temporal/worker.js';
import { scratchFolder } from '../support/scratch.js';
import { deciding, scratchStore, shopTools } from '../support/stores.js';

const agentWith = await scriptedAgents({ backend: 'wasm' });

const order = (agent: Agent, priced: number[]) =>
  workflow({ name: 'order', input: z.object({ due: z.date() }) })
    .phase('price', { over: () => [1, 2], run: ({ item }) => priced.push(item) && item * 10 })
    .phase('gift', { when: () => false, run: () => 1 })
    .phase('pay', {
      after: ['price'],
      run: async ({ input, results, ask }) => [
        input.due.getUTCFullYear(),
        results.price,
        (await ask(agent, 'Pay.')).answer,
      ],
    });

test('a paused workflow and a queued run of format 1 go on', async () => {
  const path = join(scratchFolder(), 'runs.db');
  copyFileSync('test/fixtures/store-1-workflow.db', path);
  const store = await scratchStore(path);
  const [{ tools, made }, priced] = [shopTools(), []];
  const replies = ['final_answer(7)', 'final_answer(open("a.txt").read())'].map(python);
  const { agent } = agentWith(replies, { tools, store });

  const flow = order(agent, priced);
  const paused = await flow.resume('paused', { store });
  const { results } = await flow.resume('paused', { store, ...deciding(Object(paused)) });
  expect([results.pay, made, priced]).toEqual([[2030, [10, 20], 3], ['pay 2'], []]);
  expect(await agent.resume('queued')).toMatchObject({ answer: 'kept', steps: 2 });
});

test('a Temporal history of that workflow replays', async () => {
  const history = JSON.parse(readFileSync('test/fixtures/temporal-history-1.json', 'utf8'));
  const options = { workflowBundle: await workflowBundle() };
  await expect(Worker.runReplayHistory(options, history)).resolves.toBeUndefined();
});
