import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Agent, createSandbox, openStore, tool } from 'codewright';
import { scriptedModel } from 'codewright/testing';
import { compare, race } from './measure.js';

const APPENDS = 100;

/** @returns {Promise<import('./measure.js').Row[]>} */
export async function benchStore() {
  const folder = mkdtempSync(join(tmpdir(), 'codewright-bench-'));
  try {
    return [...(await scaling(folder)), ...(await onPostgres(folder))];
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

/** In a server of its own, with the settings that Debian's has. @param {string} folder */
async function onPostgres(folder) {
  if (!existsSync('/usr/lib/postgresql')) {
    console.error("Left out: the rows on PostgreSQL, which need Debian's postgresql.");
    return [];
  }
  chmodSync(folder, 0o711);
  const script = fileURLToPath(new URL('../.ci/postgres', import.meta.url));
  const server = (/** @type {string} */ action) =>
    execFileSync(script, [action, join(folder, 'postgres')], { encoding: 'utf8' });
  const url = /postgres:\S+/.exec(server('start'))?.[0] ?? '';

  try {
    const sandbox = await createSandbox();
    const [sqlite, postgres] = [await openStore(join(folder, 'runs.db')), await openStore(url)];
    const tools = [tool({ name: 'one', description: 'Gives 1.', execute: () => 1 })];
    const tenSteps =
      (/** @type {import('codewright').Store} */ store, step = '') =>
      async () => {
        const cells = ['n = 0', ...Array(8).fill(`n += ${step}\nprint(n)`), 'final_answer(n)'];
        const model = scriptedModel(cells.map((code) => `\`\`\`python\n${code}\n\`\`\``));
        const agent = new Agent({ model, sandbox, store, tools });
        const { answer } = await agent.run('Count.').finally(() => agent.close());
        if (answer !== 8) throw new Error(`The run gave ${answer}.`);
      };

    const rows = [];
    for (const [title, step] of Object.entries({ '': '1', ', with eight tool calls': 'one()' })) {
      const times = await race(
        21,
        { ours: tenSteps(postgres, step), sqlite: tenSteps(sqlite, step) },
        5,
      );
      const work = `A ten-step run on PostgreSQL${title}`;
      rows.push(compare(work, times.ours, ['on SQLite', times.sqlite], { atMost: 2 }));
    }
    await Promise.all([sandbox.close(), sqlite.close(), postgres.close()]);
    return rows;
  } finally {
    server('stop');
  }
}
