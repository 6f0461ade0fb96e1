import { afterAll, expect, test } from 'vitest';
import { digestOf } from '../../runs/call-ids.js';
import { Journal } from '../../runs/journal.js';
import { archiveOf, openStore } from '../../runs/store.js';
import { AskLedger, ChangedAsk } from './ask-ledger.js';

const store = await openStore(':memory:');
const archive = archiveOf(store);
afterAll(() => store.close());

const { signal } = new AbortController();

/** Gives a function that takes up the same attempt anew at each call. */
function attemptIn(runId: string): () => AskLedger {
  const writer = archive.begin(runId, { task: '' });
  writer.commit();
  const journal = new Journal(() => {}, { archive, writer, runId, isResumed: true });
  return () => new AskLedger(journal, 'phase#1');
}

async function askInTurn(ledger: AskLedger, tasks: string[]): Promise<void> {
  for (const id of tasks.map(digestOf)) {
    await ledger.enter('helper', id, signal);
    ledger.noteAnswer(id);
  }
}

test('answers may come back in another order, but the ask after them may not change', async () => {
  const takeUp = attemptIn('order');
  await askInTurn(takeUp(), ['a', 'b', 'c']);
  await askInTurn(takeUp(), ['b', 'a', 'c', 'd']);
  await expect(askInTurn(takeUp(), ['b', 'a', 'c', 'changed'])).rejects.toThrow(ChangedAsk);
});

test('an ask writes only its own record, however many came before', async () => {
  const tasks = Array.from({ length: 100 }, (_, index) => `task ${index}`);
  await askInTurn(attemptIn('many')(), tasks);
  const sizes = archive
    .read('many')
    .copy()
    .checkpoints.map(({ body }) => body.length);
  expect(sizes).toHaveLength(100);
  expect(new Set(sizes).size).toBe(1);
});
