/** What any store that has `values` must do with them. */
import { expect, test } from 'vitest';
import { scratchStore } from '../support/stores.js';

const [HIDDEN, REVEALED] = [{ revealKeys: false }, { revealKeys: true }];

async function storeWithSets(...sets: string[]) {
  const store = await scratchStore();
  const values = store.storage.values ?? expect.unreachable();
  for (const set of sets) await values.create(set, `run-${set}`);
  const left = async () => {
    const found = await Promise.all(sets.map((set) => values.has(set)));
    return sets.filter((_, index) => found[index]);
  };
  return { store, values, left };
}

test('a value comes back from its own set only, however often it is put', async () => {
  const { values } = await storeWithSets('a', 'b');
  const json = JSON.stringify(['é😀\0\ud800']);

  const name = await values.put('a', json);

  expect(await values.put('a', json)).toBe(name);
  expect(await values.get('a', name, REVEALED)).toBe(json);
  expect(await values.get('b', name, REVEALED)).toBeUndefined();
});

test('an API key is hidden in a value, and put back on request', async () => {
  const { store, values } = await storeWithSets('a');
  const key = 'sk-4f9a1c7e2b8d6035';
  store.storage.hideKeys([key]);

  const name = await values.put('a', JSON.stringify(key));

  expect(await values.get('a', name, HIDDEN)).toMatch(/^"\[API key \w+\]"$/);
  expect(await values.get('a', name, REVEALED)).toBe(JSON.stringify(key));
});

test('`prune` takes the sets that ended before its date, with their values', async () => {
  const { store, values, left } = await storeWithSets('open', 'ended', 'reopened');
  const name = await values.put('ended', '1');
  await values.mark('ended', 'ended');
  await values.mark('reopened', 'ended');
  await values.mark('reopened', 'open');

  expect((await store.prune()).runs).toBe(0);
  expect((await store.prune({ before: new Date('2000-01-01') })).runs).toBe(0);
  expect((await store.prune({ before: new Date('2200-01-01') })).runs).toBe(1);

  expect(await left()).toEqual(['open', 'reopened']);
  expect(await values.get('ended', name, HIDDEN)).toBeUndefined();
});

test("`deleteRun` erases a run's set, though it is open", async () => {
  const { store, left } = await storeWithSets('a', 'b');

  await store.deleteRun('run-a');

  expect(await left()).toEqual(['b']);
  await expect(store.deleteRun('run-a')).rejects.toMatchObject({ code: 'run-not-found' });
});
