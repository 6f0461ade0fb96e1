/** What a release stored must open in every later one. The fixtures are never written again. */
import { copyFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from '@temporalio/worker';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { type Agent, workflow } from '../../src/index.js';
import { Journal } from '../../src/runs/journal.js';
import { Run } from '../../src/runs/run.js';
import { TaskJournal } from '../../src/workflow/temporal/task-journal.js';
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

test('the journal of the task that paused in that history goes on', async () => {
  const history = readFileSync('test/fixtures/temporal-history-1.json', 'utf8');
  const payloads = [...history.matchAll(/"data": ?"([^"]*)"/g)].map(([, data = '']) => atob(data));
  const paused = payloads.find(
    (text) => text.includes('"approvals"') && text.includes('"journal"'),
  );
  const { journal: packed, approvals } = JSON.parse(paused ?? '');
  const { tools, made } = shopTools();
  const { agent } = agentWith([], { tools });

  let copy = packed;
  const append = async (lines: string) => {
    // The first lines take the place of the old format, which has none.
    copy = copy.slice(0, copy.lastIndexOf('\n') + 1) + lines;
  };
  const open = () => {
    const writer = new TaskJournal(
      { append, hideKeys() {}, withRoom: (send) => send(true) },
      copy,
      'r',
    );
    return new Journal(undefined, { writer, events: writer.earlier });
  };
  const journal = open();
  journal.decide({ [approvals[0].id]: { approved: true } });
  const runId = journal.state.calls.get(approvals[0].id)?.origin.runId ?? '';
  const parent = new Run(journal, { runId: 'r', signals: [] });
  const { answer } = await agent.performIn(parent, { runId, task: 'Pay.', signals: [] });

  expect([answer, made]).toEqual([3, ['pay 2']]);
  await journal.writer?.flush?.();
  expect((await open().resultOf(runId))?.answer).toBe(3);
});
