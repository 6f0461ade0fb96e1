import { afterAll, expect, test } from 'vitest';
import { digestOf } from '../runs/call-ids.js';
import { Journal } from '../runs/journal.js';
import { Run } from '../runs/run.js';
import { openStore } from '../runs/store.js';
import { ChangedAsk, RecordedAsks } from './phase-agents.js';

const store = await openStore(':memory:');
afterAll(() => store.close());

const { signal } = new AbortController();

/** Gives a function that takes up the same attempt anew at each call. */
async function attemptIn(runId: string): Promise<() => RecordedAsks> {
  const writer = await store.storage.begin(runId, { task: '' });
  writer.commit();
  const run = new Run(new Journal(undefined, { writer }), { runId, signals: [] });
  return () => new RecordedAsks(run, 'phase#1');
}

async function askInTurn(asks: RecordedAsks, tasks: string[]): Promise<void> {
  for (const id of tasks.map(digestOf)) {
    await asks.enter('helper', id, signal);
    asks.noteAnswer(id);
  }
}

test('answers may come back in another order, but the ask after them may not change', async () => {
  const takeUp = await attemptIn('order');
  await askInTurn(takeUp(), ['a', 'b', 'c']);
  await askInTurn(takeUp(), ['b', 'a', 'c', 'd']);
  await expect(askInTurn(takeUp(), ['b', 'a', 'c', 'changed'])).rejects.toThrow(ChangedAsk);
});

test('an ask writes only its own record, however many came before', async () => {
  const tasks = Array.from({ length: 100 }, (_, index) => `task ${index}`);
  await askInTurn((await attemptIn('many'))(), tasks);
  const sizes = (await store.storage.read('many'))
    .records('many', 'ask phase#1')
    .map((record) => JSON.stringify(record).length);
  expect(sizes).toHaveLength(100);
  expect(new Set(sizes).size).toBe(1);
});
