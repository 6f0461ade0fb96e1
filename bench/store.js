import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openStore } from 'codewright';
import { compare, race } from './measure.js';

const APPENDS = 100;

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchStore() {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  try {
    return await scaling(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** A store with this many short runs, and one under way. @param {string} path @param {number} count */
async function filled(path, count) {
  const store = await openStore(path);
  const archive = store.storage;
  const text = 'x'.repeat(200);
  const event = /** @type {const} */ ({ type: 'text-delta', runId: 'r', step: 1, time: 0, text });
  for (let number = 0; number < count; number += 1) {
    const writer = await archive.begin(crypto.randomUUID(), { task: `Task ${number}` });
    for (let seq = 1; seq <= 10; seq += 1) writer.addEvent({ ...event, seq });
    writer.commit();
    await writer.release('answered');
  }

  const writer = await archive.begin('open', { task: 'Open' });
  let seq = 0;
  const append = () => {
    for (let done = 0; done < APPENDS; done += 1) {
      writer.addEvent({ ...event, seq: ++seq });
      writer.commit();
    }
  };
  return { store, append, list: async () => void (await store.listRuns()) };
}

/** @param {string} folder */
async function scaling(folder) {
  const few = await filled(join(folder, 'few.db'), 1000);
  const many = await filled(join(folder, 'many.db'), 10_000);
  const times = await race(
    41,
    {
      listFew: few.list,
      listMany: many.list,
      appendFew: few.append,
      appendMany: many.append,
    },
    5,
  );
  await Promise.all([few.store.close(), many.store.close()]);

  const goal = { atMost: 1.25 };
  return [
    compare('Listing 50 runs of 10,000', times.listMany, ['of 1,000', times.listFew], goal),
    compare(
      'Appending an event, at 10,000 runs',
      times.appendMany / APPENDS,
      ['at 1,000', times.appendFew / APPENDS],
      goal,
    ),
  ];
}
